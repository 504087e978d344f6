"""A network's outputs as users ask for them: probabilities, logarithms or logits, and less the priors."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.components.network import Network
from tnet.components.softmax import LogSoftmax
from tnet.corpus.labelled import check_features
from tnet.inference.predictor import Predictor
from tnet.speech.features import check_same
from tnet.speech.frames import FrameBatch
from tnet.speech.stream import Part, UtteranceStream

log = logging.getLogger(__name__)

_FLOOR = 1e-20
# As in Kaldi, a class with a prior below 1e-10 gets a score that no decoder will choose.
_RAREST, _DISABLED = 1e-10, float(np.finfo(np.float32).max) ** 0.5


class ForwardPass:
    """A predictor that checks its input and its outputs, and gives those in the form that was asked for.

    Priors are subtracted in the log domain, so they imply it. `blank` is the predictor's.
    """

    def __init__(
        self,
        ops: Ops,
        network: Network,
        logarithm: bool = False,
        softmax: bool = True,
        priors: NDArray[np.float64] | None = None,
        blank: list[int] | None = None,
    ) -> None:
        if logarithm and not softmax:
            raise TnetError("--log and --no-softmax exclude each other; logits are in the log domain already")
        if priors is not None and len(priors) != network.output_width:
            raise TnetError(
                f"there are {len(priors)} priors for {network.output_width} outputs; give one for each"
            )
        self._network, self._priors = network, priors
        self._takes_logarithm = logarithm or (priors is not None and softmax)
        if network.softmax and (self._takes_logarithm or not softmax):
            top = [LogSoftmax(network.softmax)] if softmax else []
            network = Network([*network.layers[:-1], *top], audio=network.audio)
            self._takes_logarithm = False
        elif not softmax:
            log.warning("the network does not end in a softmax, so --no-softmax changes nothing")
        self._predictor = Predictor.on(ops, network, blank)

    def _checked(self, batch: FrameBatch) -> FrameBatch:
        """Refuse features that the network was not made for."""
        with located(batch.source):
            check_same(batch.audio, self._network.audio, "the network")
        check_features(batch, self._network)
        return batch

    def _finished(self, batch: FrameBatch) -> FrameBatch:
        outputs = batch.features
        if outputs.size and not np.isfinite([outputs.min(), outputs.max()]).all():
            batch.refuse(~np.isfinite(outputs), "features", "the network gives {}; check the features' scale")
        if self._takes_logarithm:
            batch.refuse(
                outputs < 0, "features", "the output {} has no logarithm; leave out --log and --priors"
            )
            np.log(outputs + _FLOOR, out=outputs)
        if self._priors is not None:
            outputs -= np.where(self._priors < _RAREST, _DISABLED, np.log(self._priors + _FLOOR))
        return batch

    def __call__(self, parts: Iterable[Part], whole: bool = False) -> UtteranceStream:
        """Give the outputs as features. With `whole`, no utterance is run in pieces."""
        return self._predictor(UtteranceStream(parts).map(self._checked), whole).map(self._finished)


def forward_batches(
    ops: Ops, network: Network, parts: Iterable[Part], **options: Any
) -> Iterator[FrameBatch]:
    """Run every utterance whole, as the old programs do. The options are those of `ForwardPass`."""
    return ForwardPass(ops, network, **options)(parts, whole=True).batches()
