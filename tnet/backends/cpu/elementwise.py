"""Passes over the elements or the rows of matrices."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Function, Program
from tnet.backends.cpu.compiled import ABSENT, Matrix, Task, kernel, or_absent
from tnet.backends.cpu.intrinsics import line, part
from tnet.backends.cpu.vectors import (
    ONE,
    ZERO,
    assign,
    exponentiate,
    maximum,
    multiply,
    partition,
    shift_and_scale,
    sigmoid,
    tanh,
)

_FUNCTIONS = get_args(Function)
_IDENTITY, _SIGMOID, _TANH, _RELU, _LOG = map(
    _FUNCTIONS.index, ("identity", "sigmoid", "tanh", "relu", "log")
)

# NumPy makes one pass for each operator. Slices of this many elements stay in the cache between passes.
_SLICE = 1 << 16


def slices(*arrays: Matrix) -> Iterator[list[Matrix]]:
    rows = len(arrays[0])
    step = max(1, _SLICE * rows // arrays[0].size)
    for first in range(0, rows, step):
        yield [array[first : first + step] for array in arrays]


def blocks(sizes: Sequence[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]


@kernel
def _copy(first: int, end: int, x: Matrix, out: Matrix) -> None:
    for item in range(first, end):
        matrix, row = divmod(item, x.shape[1])
        assign(line(out[matrix], row), line(x[matrix], row))


def copy(x: Matrix, out: Matrix) -> Task | Program:
    if (x.shape, x.dtype) == (out.shape, out.dtype) and x.strides[-1] == out.strides[-1] == x.itemsize:
        x, out = (each[(None,) * (3 - each.ndim)] for each in (x, out))
        return _copy(len(x) * x.shape[1], x.shape[2], x, out)
    return lambda: np.copyto(out, x.reshape(out.shape))


@kernel
def _activate(
    first: int, end: int, function: int, x: Matrix, shift: Matrix, scale: Matrix, out: Matrix
) -> None:
    for row in range(first, end):
        y = line(out, row)
        assign(y, line(x, row))
        shift_and_scale(y, shift, scale)
        if function == _SIGMOID:
            for at in range(len(y)):
                y[at] = sigmoid(y[at])
        elif function == _TANH:
            for at in range(len(y)):
                y[at] = tanh(y[at])
        elif function == _RELU:
            for at in range(len(y)):
                y[at] = ZERO if y[at] < 0 else y[at]
        elif function == _LOG:
            for at in range(len(y)):
                y[at] = np.log(y[at])


def activate(function: Function, x: Matrix, bias: Matrix | None, out: Matrix) -> Task:
    return _activate(len(x), 2 * x.shape[1], _FUNCTIONS.index(function), x, or_absent(bias), ABSENT, out)


def shift_scale(x: Matrix, shift: Matrix | None, scale: Matrix | None, out: Matrix) -> Task:
    return _activate(len(x), x.shape[1], _IDENTITY, x, or_absent(shift), or_absent(scale), out)


@kernel
def _activation_gradient(
    first: int, end: int, function: int, outputs: Matrix, dy: Matrix, out: Matrix
) -> None:
    for row in range(first, end):
        y, dx = line(outputs, row), line(out, row)
        assign(dx, line(dy, row))
        if function == _SIGMOID:
            for at in range(len(y)):
                dx[at] *= y[at] * (ONE - y[at])
        elif function == _TANH:
            for at in range(len(y)):
                dx[at] *= ONE - y[at] * y[at]
        elif function == _RELU:
            for at in range(len(y)):
                dx[at] *= ONE if y[at] > 0 else ZERO
        elif function == _LOG:
            for at in range(len(y)):
                dx[at] *= np.exp(-y[at])


def activation_gradient(function: Function, y: Matrix, dy: Matrix, out: Matrix) -> Task:
    return _activation_gradient(len(y), y.shape[1], _FUNCTIONS.index(function), y, dy, out)


@kernel
def _softmax(first: int, end: int, x: Matrix, bounds: Matrix, out: Matrix, log: bool) -> None:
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
                multiply(y, ONE / exponentiate(y, peak))


def softmax(x: Matrix, sizes: Sequence[int], out: Matrix, log: bool = False) -> Task:
    return _softmax(len(x), 3 * x.shape[1], x, np.cumsum([0, *sizes]), out, log)


def softmax_gradient(y: Matrix, dy: Matrix, sizes: Sequence[int], out: Matrix) -> None:
    for block in blocks(sizes):
        for output, error, dx in slices(y[:, block], dy[:, block], out[:, block]):
            np.multiply(output, error - (output * error).sum(axis=1, keepdims=True), out=dx)


def scale_rows(x: Matrix, factors: Matrix, out: Matrix) -> None:
    np.multiply(x, factors[:, None], out=out)


def add_scaled(x: Matrix, scale: float, out: Matrix) -> None:
    for source, y in slices(x, out):
        y += scale * source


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
