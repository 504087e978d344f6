"""Smoothing a network's frame-by-frame answers into segments, by a Viterbi pass."""

import logging
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.jit import compiled_when_worthwhile
from tnet.components.network import Network
from tnet.formats.annotations.textgrid import Interval
from tnet.formats.annotations.writing import Segmented
from tnet.inference.decoding.selection import Selection
from tnet.speech import features as audio_settings
from tnet.speech.frames import FrameBatch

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
    groups: Iterable[FrameBatch], blocks: list[tuple[int, int]], penalty: float
) -> Iterator[tuple[FrameBatch, list[list[NDArray[np.int64]]]]]:
    """Each group of log probabilities, and each block's segments for the utterances that end in it."""
    for group in groups:
        ended = []
        for _, scores in group.each():
            if not group.skipped:
                passes = [Viterbi(end - first, penalty) for first, end in blocks]
            for each, (first, end) in zip(passes, blocks, strict=True):
                each.feed(scores[:, first:end])
            if not group.remaining:
                ended.append([each.segments() for each in passes])
        yield group, ended


def assumed_shift(network: Network, source: object) -> float:
    """For features that do not record theirs."""
    if network.audio:
        return audio_settings.from_json(network.audio).seconds_a_frame
    log.warning("%s: the frame shift is not recorded, so it is taken as 10 ms", source)
    return _USUAL_SHIFT


def lead_of(network: Network) -> int:
    """As in Kaldi and HTK, times count frames. Only a window of three shifts or more moves them."""
    return math.floor(audio_settings.from_json(network.audio).lead) if network.audio else 0


def intervals(
    segments: NDArray[np.int64], names: Sequence[str], shift: float, lead: int = 0
) -> Iterator[Interval]:
    for label, start, end in map(np.ndarray.tolist, segments):
        yield (start and start + lead) * shift, (end + lead) * shift, names[label]


def segmented(
    network: Network, groups: Iterable[FrameBatch], penalty: float, selection: Selection
) -> Iterator[Segmented]:
    blocks, names, shift, lead = block_ranges(network), class_names(network), 0.0, lead_of(network)
    block_names = [names[first:end] for first, end in blocks]
    for group, ended in decoded(groups, blocks, penalty):
        shift = group.frame_shift or shift or assumed_shift(network, group.source)
        for name, tiers in zip(group.names, ended, strict=False):
            duration = (int(tiers[0][-1, 2]) + lead) * shift if len(tiers[0]) else 0
            chosen = [
                selection.of(intervals(segments, own, shift, lead), duration)
                for segments, own in zip(tiers, block_names, strict=True)
            ]
            yield Segmented(name, duration, chosen)
