"""The time that a detector misses, and the time that it claims wrongly."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tnet.components.network import Network
from tnet.inference.decoding.segments import class_names, is_pause
from tnet.inference.decoding.selection import Selection
from tnet.speech.types import Interval


def _sought(names: list[str]) -> str:
    """Choose between two classes: `speech`, or the one not named for a pause, or else the second."""
    return max(reversed(names), key=lambda name: (name.lower() == "speech", not is_pause(name)))


class Detection:
    """Adds up, over the frames that have a label, how the chosen segments meet the sought classes."""

    def __init__(self, network: Network, selection: Selection, shift: float) -> None:
        self._names, self._shift = class_names(network), shift
        self.classes = sorted(selection.keep or [_sought(self._names)])
        self._selection = replace(selection, keep=frozenset(self.classes))
        self._wanted = np.isin(self._names, self.classes)
        self._frames = np.zeros((2, 2), np.int64)  # by whether they are wanted, and whether found

    def add(self, labels: NDArray[np.int64], segments: NDArray[np.int64]) -> None:
        found, shift = np.zeros(len(labels), np.int64), self._shift
        timed = (
            Interval(first * shift, end * shift, self._names[label])
            for label, first, end in segments.tolist()
        )
        for start, end, *_ in self._selection.of(timed, len(labels) * shift):
            found[round(start / shift) : round(end / shift)] = 1
        outcomes = (2 * self._wanted[labels] + found)[labels >= 0]
        self._frames += np.bincount(outcomes, minlength=4).reshape(2, 2)

    def figures(self) -> dict[str, float | None]:
        """Give the times and the rates. A rate is a share of the time in which that error is possible."""
        (rest, false), (missed, hit) = self._frames.tolist()
        return {
            "missed_seconds": round(missed * self._shift, 6),
            "false_alarm_seconds": round(false * self._shift, 6),
            "missed_rate": missed / (missed + hit) if missed + hit else None,
            "false_alarm_rate": false / (false + rest) if false + rest else None,
        }
