"""Random numbers as a hash of where and when they are needed; kernels/common.cuh has the same hash."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import UNJOINED, Cursor, Joining
from tnet.backends.cpu.tasks import Matrix, Task, kernel, or_absent
from tnet.backends.cpu.vectors import ZERO, add, assign, multiply, shift_and_scale
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part

_GOLDEN = 0x9E3779B9


@compiled
def _mix(value: Any) -> Any:
    """MurmurHash3's finaliser, of a number in a kernel or of an array outside. Casts keep it to 32 bits."""
    word = np.uint32(value)
    word = np.uint32(np.uint32(word ^ word >> 16) * 0x85EBCA6B)
    word = np.uint32(np.uint32(word ^ word >> 13) * 0xC2B2AE35)
    return np.uint32(word ^ word >> 16)


@compiled
def _row_key(key: Any, step: Any, salt: Any, row: Any) -> Any:
    return _mix(_mix(_mix(_mix(key + _GOLDEN) + step + _GOLDEN) + salt + _GOLDEN) + row + _GOLDEN)


def random_words(cursor: Cursor, salt: int, shape: tuple[int, ...], part: int = 0) -> NDArray[np.uint32]:
    keys = _row_key(cursor.key, cursor.step, np.array([salt]), part * shape[0] + np.arange(shape[0]))
    return np.asarray(_mix(keys[:, None] ^ _mix(np.arange(shape[1]))))


@kernel
def _dropout(
    first: int,
    end: int,
    x: Matrix,
    key: Matrix,
    step: Matrix,
    salt: int,
    rank: int,
    columns: Matrix,
    rate: float,
    bias: Matrix,
    scale: float,
    skip: Matrix,
    bypass: float,
    out: Matrix,
) -> None:
    threshold, gain = np.uint32(rate * 2.0**32), np.float32(scale / (1 - rate))
    for row in range(first, end):
        y, own = line(out, row), _row_key(key[0], step[0], salt, rank * len(x) + row)
        assign(y, line(x, row))
        shift_and_scale(y, bias, part(bias, 0, 0))
        if rate:
            for at in range(len(y)):
                y[at] *= gain if _mix(own ^ columns[at]) >= threshold else ZERO
        else:
            multiply(y, gain)
        if len(skip):
            add(y, line(skip, row), np.float32(bypass))


@cache
def _mixed_columns(width: int) -> Matrix:
    return np.asarray(_mix(np.arange(width)))


def dropout(
    x: Matrix, cursor: Cursor, salt: int, rate: float, out: Matrix, joining: Joining = UNJOINED
) -> Task:
    drawn = (cursor.key, cursor.step, salt, cursor.part, _mixed_columns(x.shape[1]), float(rate))
    bias, scale, skip, bypass = joining
    joined = (or_absent(bias), float(scale), x[:0] if skip is None else skip, float(bypass))
    return _dropout(len(x), 2 * x.shape[1], x, *drawn, *joined, out).by_rows(x, skip, out)


def draw_noise(cursor: Cursor, gaussian: bool, out: Matrix) -> None:
    def uniform(salt: int) -> Matrix:
        words = random_words(cursor, salt, out.shape, cursor.part)
        return ((words >> 9).astype(np.float32) + 0.5) / 2**23

    out[...] = (
        np.sqrt(-2 * np.log(uniform(-2))) * np.cos(2 * np.pi * uniform(-3)) if gaussian else uniform(-2)
    )
