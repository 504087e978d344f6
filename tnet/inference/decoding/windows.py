"""Running a recogniser over a recording of any length, in windows that overlap."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.inference.decoding.search import Scores

_PAUSE_OUTPUTS = 5


@dataclass(frozen=True)
class Overlapping:
    """`length` and `overlap` count input frames, and are multiples of `stride`."""

    length: int
    overlap: int
    stride: int
    blank: int

    def _windows(self, pieces: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        held = None
        for piece in pieces:
            held = piece if held is None else np.concatenate([held, piece])
            while len(held) > self.length:
                yield held[: self.length]
                held = held[self.length - self.overlap :]
        if held is not None:
            yield held

    def _cut(self, earlier: Scores, later: Scores) -> int:
        """Two windows may put a unit a frame or two apart, so a cut beside one would lose it or double it.

        This is the place, in the middle half of their overlap, where both are surest of a run of blanks.
        """
        quiet = np.convolve(earlier[:, self.blank] + later[:, self.blank], np.ones(_PAUSE_OUTPUTS), "same")
        margin = len(earlier) // 4
        return margin + int(quiet[margin : len(earlier) - margin].argmax())

    def scores(
        self, pieces: Iterable[NDArray[Any]], run: Callable[[NDArray[Any]], Scores]
    ) -> Iterator[Scores]:
        """From pieces of one utterance's features to pieces of its scores."""
        shared, tail = self.overlap // self.stride, None
        for scores in map(run, self._windows(pieces)):
            if tail is not None:
                cut = self._cut(tail, scores[:shared])
                scores = np.concatenate([tail[:cut], scores[cut:]])
            yield scores[:-shared]
            tail = scores[-shared:]
        if tail is not None:
            yield tail
