"""Smoothing a network's frame-by-frame answers into segments, by a Viterbi pass."""

import re
from array import array
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.native.code import native
from tnet.components.network import Network
from tnet.inference.decoding.decoder import DecodedTiers, Decoder
from tnet.speech.types import Interval

#: The log probability that a change of class costs; benchmarks/README.md has the measurements behind it.
PENALTY = 10.0
_PAUSE_NAME = re.compile(
    r"\W*(sil|sp$|pau|quiet|nois|background|bg$|other|unvoiced|garbage|ns$|no$|none|no[nt]?[-_ ]|non|nospeech"
    r"|neg|false|0$)",
    re.IGNORECASE,
)


@native
def _advance(
    first: int, end: int, scores: Any, penalty: float, before: int, totals: Any, entered: Any, best: Any
) -> None:
    """Extend the best paths by some frames, which follow `before` others.

    `totals` are each class's best path, less the best of all; `entered` is where that took the class.
    Any change costs the same, so a path that changes comes from the best class. Its last segment, kept in
    `best` for each frame, is therefore all that the way back needs.
    """
    for frame in range(first, end):
        winner = 0
        for label in range(len(totals)):
            if totals[label] < -penalty:
                totals[label], entered[label] = -penalty, before + frame
            totals[label] += scores[frame, label]
            winner = label if totals[label] > totals[winner] else winner
        highest = totals[winner]
        for label in range(len(totals)):
            totals[label] -= highest
        best[frame, 0], best[frame, 1] = winner, entered[winner]


class Viterbi:
    """Finds the best classes for one utterance's log probabilities, which may come in pieces."""

    def __init__(self, classes: int, penalty: float) -> None:
        self._penalty, self._frames = float(penalty), 0
        self._totals, self._entered = np.zeros(classes), np.zeros(classes, np.int64)
        self._best: list[NDArray[np.int64]] = []

    def feed(self, scores: NDArray[np.float32]) -> None:
        self._best.append(np.empty((len(scores), 2), np.int64))
        _advance(
            len(scores), scores, self._penalty, self._frames, self._totals, self._entered, self._best[-1]
        )
        self._frames += len(scores)

    def last_segment(self) -> tuple[int, int]:
        """Give the class in which the best path ends, and for how many frames it has been there."""
        label = int(self._totals.argmax())
        return label, self._frames - int(self._entered[label])

    def segments(self) -> NDArray[np.int64]:
        """Give a row for each segment: its class, its first frame and its end."""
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


def is_pause(name: str) -> bool:
    """Tell whether a class is named for the absence of what is looked for, as `sil` and `noise` are."""
    return bool(_PAUSE_NAME.match(name))


class Smoother(Decoder):
    """Joins frames into segments, with a tier for each softmax block: `classes`, `classes2`, and so on."""

    def __init__(self, network: Network, penalty: float) -> None:
        self._blocks, self._names, self._penalty = block_ranges(network), class_names(network), penalty
        self.reset()

    def reset(self) -> None:
        self.passes = [Viterbi(end - first, self._penalty) for first, end in self._blocks]

    def feed(self, scores: NDArray[np.float32]) -> None:
        for viterbi, (first, end) in zip(self.passes, self._blocks, strict=True):
            viterbi.feed(scores[:, first:end])

    def partial(self) -> DecodedTiers:
        return {
            f"classes{number}" if number > 1 else "classes": [
                Interval(start, end, self._names[first + label])
                for label, start, end in viterbi.segments().tolist()
            ]
            for number, (viterbi, (first, _)) in enumerate(zip(self.passes, self._blocks, strict=True), 1)
        }

    @property
    def silence(self) -> int:
        label, length = self.passes[0].last_segment()
        return length if is_pause(self._names[label]) else 0
