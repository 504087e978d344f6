"""Passes over matrices that work in place and allocate nothing the size of a batch."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Function
from tnet.backends.cpu.compiled import ONE, compiled, sigmoid

Matrix = NDArray[Any]

# NumPy makes one pass for each operator. Slices of this many elements stay in the cache between passes.
_SLICE = 1 << 16


def slices(*arrays: Matrix) -> Iterator[list[Matrix]]:
    rows = len(arrays[0])
    step = max(1, _SLICE * rows // arrays[0].size)
    for first in range(0, rows, step):
        yield [array[first : first + step] for array in arrays]


def blocks(sizes: Sequence[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]


def copy(x: Matrix, out: Matrix) -> None:
    np.copyto(out, x.reshape(out.shape))


def _with_vector(operator: np.ufunc, x: Matrix, vector: Matrix, out: Matrix) -> None:
    shape = (len(x), -1, len(vector))
    operator(x.reshape(shape), vector, out=out.reshape(shape))


def shift_scale(x: Matrix, shift: Matrix | None, scale: Matrix | None, out: Matrix) -> None:
    for operator, vector in ((np.add, shift), (np.multiply, scale)):
        if vector is not None:
            _with_vector(operator, x, vector, out)
            x = out
    if x is not out:
        out[...] = x


@compiled
def _sigmoid(x: Matrix) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            x[row, column] = sigmoid(x[row, column])


@compiled
def _sigmoid_gradient(y: Matrix, dx: Matrix) -> None:
    for row in range(len(y)):
        for column in range(y.shape[1]):
            dx[row, column] *= y[row, column] * (ONE - y[row, column])


def clip(x: Matrix, limit: float) -> None:
    if limit:
        np.clip(x, -limit, limit, out=x)


def activate(function: Function, x: Matrix, bias: Matrix | None, out: Matrix) -> None:
    for source, y in slices(x, out):
        shift_scale(source, bias, None, y)
        if function == "sigmoid":
            _sigmoid(y)
        elif function == "tanh":
            np.tanh(y, out=y)
        elif function == "relu":
            np.maximum(y, 0, out=y)
        elif function == "log":
            np.log(y, out=y)


def activation_gradient(function: Function, y: Matrix, dy: Matrix, out: Matrix) -> None:
    for output, error, dx in slices(y, dy, out):
        if function == "sigmoid":
            np.copyto(dx, error)
            _sigmoid_gradient(output, dx)
        elif function == "tanh":
            np.multiply(error, 1 - output * output, out=dx)
        elif function == "log":
            np.multiply(error, np.exp(-output), out=dx)
        else:
            np.multiply(error, output > 0 if function == "relu" else 1, out=dx)


def softmax(x: Matrix, sizes: Sequence[int], out: Matrix, log: bool = False) -> None:
    for block in blocks(sizes):
        for z, y in slices(x[:, block], out[:, block]):
            np.subtract(z, z.max(axis=1, keepdims=True), out=y)
            if log:
                y -= np.log(np.exp(y).sum(axis=1, keepdims=True))
            else:
                np.exp(y, out=y)
                y /= y.sum(axis=1, keepdims=True)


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
