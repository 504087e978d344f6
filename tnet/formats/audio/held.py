"""A recording's features between computing and use: in memory or, if they are long, on disk."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from tnet.base.spill import Spill

Matrix = NDArray[np.float32]
_LEAST_VARIANCE = 1e-6  # digital silence has none
_PIECES_IN_MEMORY = 64  # some minutes


class LongFeatures:
    """They are normalised as they are read back."""

    def __init__(self, pieces: Iterator[Matrix]) -> None:
        self._pieces, self._frames = Spill[int, Matrix](), 0
        self.norm: NDArray[np.float64] | None = None
        for piece in filter(len, pieces):
            self._pieces[self._frames] = piece
            self._frames += len(piece)

    def __len__(self) -> int:
        return self._frames

    def pieces(self) -> Iterator[Matrix]:
        for piece in self._pieces.values():
            if self.norm is not None:
                normalize(piece, self.norm)
            yield piece


class LazyFeatures(LongFeatures):
    """Too slow to compute for anyone to wait for all of them. They are never normalised."""

    def __init__(self, frames: int, compute: Callable[[], Iterator[Matrix]]) -> None:
        self._frames, self._compute = frames, compute

    def pieces(self) -> Iterator[Matrix]:
        return self._compute()


Held = Matrix | LongFeatures


def pieces_of(features: Held) -> Iterator[Matrix]:
    return features.pieces() if isinstance(features, LongFeatures) else iter([features])


def hold(pieces: Iterator[Matrix], on_disk: bool) -> Held:
    first = list(islice(pieces, _PIECES_IN_MEMORY if on_disk else None))
    if on_disk and len(first) == _PIECES_IN_MEMORY:
        return LongFeatures(chain(first, pieces))
    return np.concatenate(first)


def sums_of(features: Held) -> NDArray[np.float64]:
    if isinstance(features, LongFeatures):
        return np.asarray(sum(map(sums_of, features.pieces())))
    squares = np.einsum("ij,ij->j", features, features, dtype=np.float64)
    return np.stack([np.full(len(squares), len(features)), features.sum(0, np.float64), squares])


def normalize(features: Held, sums: NDArray[np.float64]) -> None:
    if isinstance(features, LongFeatures):
        features.norm = sums
        return
    mean, square = sums[1:] / sums[0]
    features -= mean
    features /= np.sqrt(np.maximum(square - mean**2, _LEAST_VARIANCE))
