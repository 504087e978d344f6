"""Passes over matrices that work in place and allocate nothing the size of a batch."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Function, Update

Matrix = NDArray[Any]

# NumPy makes one pass for each operator. Slices of this many elements stay in the cache between passes.
_SLICE = 1 << 15


def _slices(*arrays: Matrix) -> Iterator[list[Matrix]]:
    rows = len(arrays[0])
    step = max(1, _SLICE * rows // arrays[0].size)
    for first in range(0, rows, step):
        yield [array[first : first + step] for array in arrays]


def blocks(sizes: Sequence[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]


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


def activate(function: Function, x: Matrix, bias: Matrix | None, out: Matrix) -> None:
    for source, y in _slices(x, out):
        shift_scale(source, bias, None, y)
        if function == "sigmoid":
            np.exp(np.negative(y, out=y), out=y)
            y += 1
            np.divide(1, y, out=y)
        elif function == "tanh":
            np.tanh(y, out=y)
        elif function == "relu":
            np.maximum(y, 0, out=y)


def activation_gradient(function: Function, output: Matrix, gradient: Matrix, out: Matrix) -> None:
    for y, dy, dx in _slices(output, gradient, out):
        if function == "sigmoid":
            np.multiply(dy, y, out=dx)
            dx *= 1 - y
        elif function == "tanh":
            np.multiply(dy, 1 - y * y, out=dx)
        else:
            np.multiply(dy, y > 0 if function == "relu" else 1, out=dx)


def softmax(x: Matrix, sizes: Sequence[int], out: Matrix, log: bool) -> None:
    for block in blocks(sizes):
        for z, y in _slices(x[:, block], out[:, block]):
            np.subtract(z, z.max(axis=1, keepdims=True), out=y)
            if log:
                y -= np.log(np.exp(y).sum(axis=1, keepdims=True))
            else:
                np.exp(y, out=y)
                y /= y.sum(axis=1, keepdims=True)


def softmax_gradient(output: Matrix, gradient: Matrix, sizes: Sequence[int], out: Matrix) -> None:
    for block in blocks(sizes):
        for y, dy, dx in _slices(output[:, block], gradient[:, block], out[:, block]):
            np.multiply(y, dy - (y * dy).sum(axis=1, keepdims=True), out=dx)


def column_sums(x: Matrix, out: Matrix, keep: float, times: Matrix | None) -> None:
    if times is None:
        sums = x.sum(axis=0, dtype=out.dtype)
    else:
        sums = np.einsum("ij,ij->j", x, times, dtype=out.dtype)
    out[...] = keep * out + sums if keep else sums


def clip_factor(gradients: Sequence[Matrix], limit: float, out: Matrix) -> None:
    norm = np.sqrt(sum(np.einsum("i,i", g.ravel(), g.ravel(), dtype=np.float64) for g in gradients))
    out[0] = limit / max(norm, limit)


def update(value: Matrix, velocity: Matrix, gradient: Matrix | None, rule: Update) -> None:
    if gradient is not None:
        for v, g in _slices(velocity, gradient):
            v *= rule.momentum
            v += g if rule.clip is None else g * rule.clip[0]
    rate = float(rule.rate[0])
    decay = rate * rule.decay
    for w, v in _slices(value, velocity):
        # The small terms are added first: 1 - decay is often exactly 1 in float32.
        change = v * (rate * rule.step * (1 - decay))
        if decay:
            change += w * decay
        w -= change
