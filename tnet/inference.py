"""Running a network over utterances of any length, in windows of bounded size."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops, Program
from tnet.components.softmax import LogSoftmax
from tnet.corpus.frames import reach_of
from tnet.engine.plan import Frames, Plan, total_reach
from tnet.engine.weights import Weights
from tnet.errors import TnetError, located
from tnet.formats.utterances import Utterances
from tnet.network import Network

log = logging.getLogger(__name__)

WINDOW = 2048
_FLOOR = 1e-20
# As in Kaldi, a class with a prior below 1e-10 gets a score that no decoder will choose.
_RAREST, _DISABLED = 1e-10, float(np.finfo(np.float32).max) ** 0.5


def window_for(frames: int) -> int:
    """Few distinct sizes, so that few plans are made."""
    return min(WINDOW, 1 << (frames - 1).bit_length())


class Forwarder:
    def __init__(self, network: Network, weights: Weights) -> None:
        self._network, self._weights, self._ops = network, weights, weights.ops
        self._reach = total_reach(network.layers)
        self._plans: dict[int, tuple[Frames, Plan, Program]] = {}

    def _plan(self, window: int) -> tuple[Frames, Plan, Program]:
        if window not in self._plans:
            ops, rows = self._ops, window + sum(self._reach)
            features = ops.zeros((rows, self._network.input_width), ops.master_dtype)
            frames = Frames(features, ops.zeros((rows, 2), np.int32))
            plan = Plan(self._network, self._weights, frames, (1, window), steps=1)
            self._plans[window] = frames, plan, ops.record(plan.forward)
        return self._plans[window]

    def __call__(self, features: Any, offsets: NDArray[np.int64]) -> Any:
        """One output row for each row of `features`, in an array of the same kind."""
        ops, total, (left, right) = self._ops, len(features), self._reach
        result = np.empty_like(features, np.float32, "C", shape=(total, self._network.output_width))
        for start in range(0, total, WINDOW):
            end = min(start + WINDOW, total)
            first, last = max(0, start - left), min(total, end + right)
            frames, plan, run = self._plan(window_for(end - start))
            inner = offsets[np.searchsorted(offsets, first, "right") : np.searchsorted(offsets, last)]
            ops.write(features[first:last], frames.features[: last - first])
            ops.write(
                reach_of(np.concatenate([[first], inner, [last]]) - first), frames.reach[: last - first]
            )
            plan.rewind(np.array([start - first]))
            run()
            result[start:end] = ops.read(plan.output[: end - start], like=features)
        return result


def forward_groups(
    ops: Ops,
    network: Network,
    groups: Iterable[Utterances],
    *,
    logarithm: bool = False,
    softmax: bool = True,
    priors: NDArray[np.float64] | None = None,
) -> Iterator[Utterances]:
    """The network's outputs as features. Priors are subtracted in the log domain, so they imply it."""
    if logarithm and not softmax:
        raise TnetError("--log and --no-softmax exclude each other; logits are in the log domain already")
    if priors is not None and len(priors) != network.output_width:
        raise TnetError(
            f"there are {len(priors)} priors for {network.output_width} outputs; give one for each"
        )
    logarithm = logarithm or (priors is not None and softmax)
    if network.softmax and (logarithm or not softmax):
        network = Network(network.layers[:-1] + ([LogSoftmax(network.softmax)] if softmax else []))
        logarithm = False
    elif not softmax:
        log.warning("the network does not end in a softmax, so --no-softmax changes nothing")
    network = network.for_inference()
    forwarder = Forwarder(network, Weights(ops, network))
    for group in groups:
        with located(group.source):
            network.check_input(group.features.shape[1])
        outputs = forwarder(group.features, group.offsets)
        # Targets travel along, so that bottleneck features are ready to be trained on.
        result = replace(group, columns=group.columns | {"features": outputs})
        result.refuse(~np.isfinite(outputs), "features", "the network gives {}; check the features' scale")
        if logarithm:
            result.refuse(
                outputs < 0, "features", "the output {} has no logarithm; leave out --log and --priors"
            )
            np.log(outputs + _FLOOR, out=outputs)
        if priors is not None:
            outputs -= np.where(priors < _RAREST, _DISABLED, np.log(priors + _FLOOR))
        yield result
