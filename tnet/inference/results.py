"""From utterances' features to their words and times."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.softmax import LogSoftmax
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder
from tnet.inference.decoding.search import Scores, Search
from tnet.inference.decoding.segments import assumed_shift, lead_of
from tnet.inference.decoding.windows import Overlapping
from tnet.inference.forward import checked_for
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.speech.stream import Part, UtteranceStream, head_of, split
from tnet.speech.types import Interval, Utterance
from tnet.speech.units import Units

WINDOW_SECONDS, OVERLAP_SECONDS = 20.0, 4.0


def units_of(network: Network) -> Units:
    if not (network.units and network.softmax):
        raise TnetError(
            "this network is no recogniser, so it gives no words; train one with 'tnet-train recognizer' "
            "and use its final.h5, or use tnet-forward"
        )
    return network.units


class Recognizer:
    def __init__(self, ops: Ops, network: Network) -> None:
        self._network, self._units = network, units_of(network)
        assert network.softmax
        scoring = Network([*network.layers[:-1], LogSoftmax(network.softmax)]).for_inference()
        self._forwarder = Forwarder(scoring, Weights.frozen(ops, scoring))
        self._stride, self._lead, self._last_shift = network.timing.stride, lead_of(network), 0.0

    def _shift(self, group: FrameBatch) -> float:
        self._last_shift = group.frame_shift or self._last_shift or assumed_shift(self._network, group.source)
        return self._last_shift

    def _windows(self, shift: float) -> Overlapping:
        """A network whose context is bounded gets all of it, and so answers as it would without cuts."""
        context = max(self._network.timing.context) if self._network.memory is Memory.NONE else 0
        overlap = max(round(OVERLAP_SECONDS / shift / self._stride), 4 * (context // self._stride + 2))
        length = max(round(WINDOW_SECONDS / shift / self._stride), 2 * overlap)
        return Overlapping(length * self._stride, overlap * self._stride, self._stride, self._units.blank)

    def _run(self, source: str, features: NDArray[Any], offsets: NDArray[np.int64] | None = None) -> Scores:
        scores: Scores = self._forwarder(
            features, offsets_of([len(features)]) if offsets is None else offsets
        )
        if not np.isfinite(scores).all():
            raise TnetError(f"{source}: the network's outputs are not finite; check the features' scale")
        return scores

    def _parts(self, stream: UtteranceStream) -> Iterator[Part]:
        """Give batches, and alone each utterance that is longer than a window."""
        for part in stream.map(partial(checked_for, self._network)).batched():
            length = self._windows(self._shift(head_of(part))).length
            is_short = isinstance(part, FrameBatch) and np.diff(part.offsets).max() <= length
            yield from [part] if is_short else split(part, length)

    def _scores(self, stream: UtteranceStream) -> Iterator[tuple[Utterance, float, Iterable[Scores]]]:
        """Give each utterance with its number of frames, if that is known, and the blocks of its scores."""
        for part in self._parts(stream):
            if isinstance(part, FrameBatch):
                lengths, scores = np.diff(part.offsets), self._run(part.source, part.features, part.offsets)
                spans = pairwise(offsets_of(-(-lengths // self._stride)))
                for utterance, frames, (first, end) in zip(
                    part.utterances, lengths.tolist(), spans, strict=True
                ):
                    yield utterance, frames, [scores[first:end]]
            else:
                utterance, blocks = part
                run, windows = partial(self._run, blocks.head.source), self._windows(self._last_shift)
                yield utterance, blocks.length or np.inf, windows.scores(blocks, run)

    def recognize(self, stream: UtteranceStream, search: Search) -> Iterator[Utterance]:
        """Give each utterance the tier `words`. Its `text` is left as it was, to be scored against."""
        for utterance, frames, scores in self._scores(stream):
            shift, stride, lead, start = self._last_shift, self._stride, self._lead, utterance.start
            words = [
                Interval(
                    start + (first * stride + lead) * shift,
                    start + (min(end * stride, frames) + lead) * shift,
                    word,
                    score,
                )
                for word, first, end, score in search(scores)
            ]
            yield replace(utterance, tiers={"words": words})


def hypothesis(utterance: Utterance) -> str:
    """Join the words that were recognised."""
    return " ".join(word.label for word in utterance.tiers["words"])
