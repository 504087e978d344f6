"""Random numbers as a hash of where and when they are needed; kernels/common.cuh has the same hash."""

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Cursor
from tnet.backends.cpu.elementwise import Matrix, slices


def _mix(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """MurmurHash3's finaliser, in place."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words ^= words >> shift
        words *= factor
    words ^= words >> 16
    return words


def row_keys(cursor: Cursor, salt: int, rows: int, part: int = 0) -> NDArray[np.uint32]:
    keys = np.zeros(1, np.uint32)
    for word in (cursor.key, cursor.step, np.array([salt]), part * rows + np.arange(rows)):
        keys = _mix(keys + word.astype(np.uint32) + 0x9E3779B9)
    return keys


def random_words(keys: NDArray[np.uint32], columns: int) -> NDArray[np.uint32]:
    return _mix(keys[:, None] ^ _mix(np.arange(columns, dtype=np.uint32)))


def dropout(x: Matrix, cursor: Cursor, salt: int, rate: float, out: Matrix) -> None:
    for source, keys, y in slices(x, row_keys(cursor, salt, len(x), cursor.part), out):
        np.multiply(source, random_words(keys, x.shape[1]) >= int(rate * 2**32), out=y)
        y *= 1 / (1 - rate)


def draw_noise(cursor: Cursor, gaussian: bool, out: Matrix) -> None:
    def uniform(salt: int) -> Matrix:
        words = random_words(row_keys(cursor, salt, len(out), cursor.part), out.shape[1])
        return ((words >> 9).astype(np.float32) + 0.5) / 2**23

    out[...] = (
        np.sqrt(-2 * np.log(uniform(-2))) * np.cos(2 * np.pi * uniform(-3)) if gaussian else uniform(-2)
    )
