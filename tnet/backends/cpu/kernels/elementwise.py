"""Runs the element-wise and row-wise ops."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Program
from tnet.backends.cpu import vectors
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import (
    ONE,
    assign,
    exponentiate,
    maximum,
    partition,
)
from tnet.backends.ops.elementwise import check_alike
from tnet.base.native.intrinsics import line, part
from tnet.base.native.lanes import address, broadcast, load, store
from tnet.base.native.simd import WIDTH

# NumPy makes one pass for each operator. Slices of this many elements stay in the cache between passes.
_SLICE = 1 << 16
_RUN = 4096  # elements of a long row that one thread takes at a time


def slices(*arrays: Matrix) -> Iterator[list[Matrix]]:
    """Yield matching rows of the arrays, a few at a time so that they stay in the cache."""
    rows = len(arrays[0])
    step = max(1, _SLICE * rows // arrays[0].size)
    for first in range(0, rows, step):
        yield [array[first : first + step] for array in arrays]


def blocks(sizes: Sequence[int]) -> list[slice]:
    """Return the columns of consecutive blocks of these sizes."""
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]


@kernel
def _copy(first: int, end: int, x: Matrix, out: Matrix) -> None:
    for item in range(first, end):
        source, target = divmod(item, x.shape[1]), divmod(item, out.shape[1])
        assign(line(out[target[0]], target[1]), line(x[source[0]], source[1]))


def copy(x: Matrix, out: Matrix) -> Task | Program:
    """Return a task that copies by rows where the layouts allow it, and otherwise a call of NumPy."""
    alike = (x.size, x.shape[-1], x.dtype) == (out.size, out.shape[-1], out.dtype)
    if alike and (x.shape[-1] == 1 or x.strides[-1] == out.strides[-1] == x.itemsize):
        x, out = (array[(None,) * (3 - array.ndim)] for array in (x, out))
        return _copy(len(x) * x.shape[1], x.shape[2], x, out)
    return lambda: np.copyto(out, x.reshape(out.shape))


@kernel
def _combine(first: int, end: int, a: Matrix, b: Matrix, out: Matrix, sums: bool, p: float, q: float) -> None:
    """Compute p * a + q * b if `sums`, and otherwise a * b. An item is a run of one row."""
    runs, on_a, on_b = -(-out.shape[1] // _RUN), broadcast(np.float32(p)), broadcast(np.float32(q))
    for item in range(first, end):
        row, run = divmod(item, runs)
        for at in range(run * _RUN, min(run * _RUN + _RUN, out.shape[1]), WIDTH):
            count = out.shape[1] - at
            x, y = load(address(a, row, at), count), load(address(b, row, at), count)
            store(address(out, row, at), count, x * on_a + y * on_b if sums else x * y)


def _combined(a: Matrix, b: Matrix, out: Matrix, sums: bool, p: float = 1, q: float = 1) -> Task:
    check_alike(a, b, out)
    a, b, out = (array if array.ndim == 2 else array.reshape((1, -1), copy=False) for array in (a, b, out))
    count = len(out) * -(-out.shape[1] // _RUN)
    task = _combine(count, 2 * min(_RUN, out.shape[1]), a, b, out, sums, float(p), float(q))
    return task.by_rows(a, b, out) if count == len(out) else task


def add(a: Matrix, b: Matrix, out: Matrix, a_scale: float = 1.0, b_scale: float = 1.0) -> Task:
    return _combined(a, b, out, True, a_scale, b_scale)


def multiply(a: Matrix, b: Matrix, out: Matrix) -> Task:
    return _combined(a, b, out, False)


@kernel
def _softmax(first: int, end: int, x: Matrix, bounds: Matrix, out: Matrix, log: bool) -> None:
    """Compute the softmax, or its logarithm, between each two `bounds` of a row."""
    for row in range(first, end):
        assign(line(out, row), line(x, row))
        for block in range(len(bounds) - 1):
            y = part(line(out, row), bounds[block], bounds[block + 1] - bounds[block])
            peak = maximum(y)
            if log:
                rest = np.log(partition(y, peak))
                for at in range(len(y)):
                    y[at] = y[at] - peak - rest
            else:
                vectors.multiply(y, ONE / exponentiate(y, peak))


def softmax(x: Matrix, sizes: Sequence[int], out: Matrix, log: bool = False) -> Task:
    return _softmax(len(x), 3 * x.shape[1], x, np.cumsum([0, *sizes]), out, log).by_rows(x, out)


def softmax_gradient(y: Matrix, dy: Matrix, sizes: Sequence[int], out: Matrix) -> None:
    for block in blocks(sizes):
        for output, error, dx in slices(y[:, block], dy[:, block], out[:, block]):
            np.multiply(output, error - (output * error).sum(axis=1, keepdims=True), out=dx)


def scale_rows(x: Matrix, factors: Matrix, out: Matrix) -> None:
    np.multiply(x, factors[:, None], out=out)


def exceeds(x: Matrix, threshold: Matrix, out: Matrix) -> None:
    out[...] = x > threshold


def take_columns(x: Matrix, columns: NDArray[np.int64], out: Matrix) -> None:
    for source, y in slices(x, out):
        taken = source.take(columns, axis=1)
        taken[:, columns < 0] = 0
        taken.sum(axis=1, out=y)


def clamp(x: Matrix, low: float, high: float, out: Matrix) -> None:
    np.clip(x, low, high, out=out)


def inverse_root(x: Matrix, out: Matrix) -> None:
    out[...] = np.where(x <= 0, 0, x**-0.5)
