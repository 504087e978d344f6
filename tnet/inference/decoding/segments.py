"""Smoothing a network's frame-by-frame answers into segments, by a Viterbi pass."""

import logging
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.jit import compiled_when_worthwhile
from tnet.components.network import Network
from tnet.inference.decoding.selection import Selection
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Interval, Utterance

log = logging.getLogger(__name__)

#: The log probability that a change of class costs; docs/audio.md has the measurements behind it.
PENALTY = 10.0
_USUAL_SHIFT = 0.01


@compiled_when_worthwhile
def _advance(scores: Any, penalty: float, first: int, totals: Any, entered: Any, best: Any) -> None:
    """`totals` are each class's best path, less the best of all; `entered` is where that took the class.

    Any change costs the same, so a path that changes comes from the best class. Its last segment, kept in
    `best` for each frame, is therefore all that the way back needs.
    """
    for frame in range(len(scores)):
        entered[totals < -penalty] = first + frame
        np.maximum(totals, -penalty, totals)
        totals += scores[frame]
        winner = totals.argmax()
        totals -= totals[winner]
        best[frame, 0], best[frame, 1] = winner, entered[winner]


class Viterbi:
    """Takes one utterance's log probabilities, in any number of pieces."""

    def __init__(self, classes: int, penalty: float) -> None:
        self._penalty, self._frames = float(penalty), 0
        self._totals, self._entered = np.zeros(classes), np.zeros(classes, np.int64)
        self._best: list[NDArray[np.int64]] = []

    def feed(self, scores: NDArray[np.float32]) -> None:
        self._best.append(np.empty((len(scores), 2), np.int64))
        scores = np.ascontiguousarray(scores)
        _advance(scores, self._penalty, self._frames, self._totals, self._entered, self._best[-1])
        self._frames += len(scores)

    def segments(self) -> NDArray[np.int64]:
        """A row for each: its class, its first frame and its end."""
        end, first, found = self._frames, self._frames, array("q")
        for best in reversed(self._best):
            first -= len(best)
            while end > first:
                label, start = best[end - 1 - first].tolist()
                found.extend((label, start, end))
                end = start
        return np.array(found, np.int64).reshape(-1, 3)[::-1]


def block_ranges(network: Network) -> list[tuple[int, int]]:
    sizes = network.softmax.blocks if network.softmax else [network.output_width]
    return list(pairwise(accumulate(sizes, initial=0)))


def class_name(network: Network, index: int) -> str:
    return network.classes[index] if network.classes else str(index)


def class_names(network: Network) -> list[str]:
    return [class_name(network, index) for index in range(network.output_width)]


def decoded(
    scores: Iterable[NDArray[np.float32]], blocks: list[tuple[int, int]], penalty: float
) -> list[NDArray[np.int64]]:
    """Find the segments of each softmax block in one utterance's log probabilities."""
    passes = [Viterbi(end - first, penalty) for first, end in blocks]
    for rows in scores:
        for viterbi, (first, end) in zip(passes, blocks, strict=True):
            viterbi.feed(rows[:, first:end])
    return [viterbi.segments() for viterbi in passes]


def assumed_shift(network: Network, source: object) -> float:
    """For features that do not record theirs."""
    if network.audio:
        return network.audio.frame_shift
    log.warning("%s: the frame shift is not recorded, so it is taken as 10 ms", source)
    return _USUAL_SHIFT


def lead_of(network: Network) -> int:
    """As in Kaldi and HTK, times count frames. Only a window of three shifts or more moves them."""
    return math.floor(network.audio.lead) if network.audio else 0


def intervals(
    segments: NDArray[np.int64], names: Sequence[str], shift: float, lead: int = 0
) -> Iterator[Interval]:
    for label, start, end in map(np.ndarray.tolist, segments):
        yield Interval((start and start + lead) * shift, (end + lead) * shift, names[label])


def segmented(
    network: Network, scores: UtteranceStream, penalty: float, selection: Selection
) -> Iterator[Utterance]:
    """Give each utterance a tier for each softmax block: `classes`, `classes2`, ..."""
    ranges, names, shift, lead = block_ranges(network), class_names(network), 0.0, lead_of(network)
    for utterance, blocks in scores:
        shift = blocks.head.frame_shift or shift or assumed_shift(network, blocks.head.source)
        found, tiers = decoded(blocks, ranges, penalty), {}
        duration = (int(found[0][-1, 2]) + lead) * shift if len(found[0]) else 0
        for number, (segments, (first, end)) in enumerate(zip(found, ranges, strict=True), 1):
            chosen = selection.of(intervals(segments, names[first:end], shift, lead), duration)
            tiers[f"classes{number if number > 1 else ''}"] = [
                item.shifted(utterance.start) for item in chosen
            ]
        yield replace(utterance, end=utterance.start + duration, tiers=tiers)
