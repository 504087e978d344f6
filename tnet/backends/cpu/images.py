"""Patches for convolution, and pooling.

Inner loops run along z, and are counted without a sign so that Numba need not allow for negative indices.
"""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from tnet.backends.cpu.compiled import ZERO, compiled
from tnet.backends.cpu.elementwise import Matrix
from tnet.backends.windows import Pooling, Triple, Windows

_unsigned = np.uint64


@cache
def _runs(windows: Windows) -> Matrix:
    """Each contiguous piece of a frame's patches: its start in the frame, its start in them, its length."""
    (width, height, depth), (_, tall, _) = windows.shape, windows.size
    u, v, i = np.indices((*windows.counts[:2], windows.size[0])).reshape(3, -1)
    x, y = u * windows.step[0] + i - windows.padding[0], v * windows.step[1] - windows.padding[1]
    first, end = y.clip(0, height), (y + tall).clip(0, height)
    runs = depth * np.stack([x * height + first, np.arange(len(x)) * tall + first - y, end - first], axis=1)
    return np.asarray(runs[(x >= 0) & (x < width) & (end > first)], _unsigned)


def unfold(x: Matrix, windows: Windows, out: Matrix) -> None:
    if any(windows.padding):
        out[...] = 0
    _unfold(x, _runs(windows), out.reshape(len(x), -1))


@compiled
def _unfold(x: Matrix, runs: Matrix, out: Matrix) -> None:
    for row in range(len(x)):
        frame, patches = x[row], out[row]
        for run in range(len(runs)):
            source, target = runs[run, 0], runs[run, 1]
            for at in range(runs[run, 2]):
                patches[target + at] = frame[source + at]


def fold(patches: Matrix, windows: Windows, out: Matrix) -> None:
    out[...] = 0
    _fold(patches.reshape(len(out), -1), _runs(windows), out)


@compiled
def _fold(x: Matrix, runs: Matrix, out: Matrix) -> None:
    for row in range(len(x)):
        patches, frame = x[row], out[row]
        for run in range(len(runs)):
            target, source = runs[run, 0], runs[run, 1]
            for at in range(runs[run, 2]):
                frame[target + at] += patches[source + at]


def _layout(pooling: Pooling, bias: Matrix | None) -> tuple[Matrix, Matrix, Matrix, Any, Matrix]:
    """A row is first reordered so that the elements at one place of the windows along z lie side by side.

    Returns that order (empty where z is not pooled), the start of each run of outputs' first input, the steps
    from there to the window's other inputs, the length of a run, and the bias for a whole row.
    """
    windows = pooling.windows
    (width, height, depth), (*_, count) = windows.shape, windows.counts
    along_z = (np.arange(windows.size[2])[:, None] + np.arange(count) * windows.step[2]).ravel()
    order = (np.arange(width * height)[:, None] * depth + along_z).ravel()[: None if count < depth else 0]

    def places(counts: Triple, steps: Triple) -> Matrix:
        u, v, k = np.indices(counts).reshape(3, -1) * np.array(steps)[:, None]
        return np.asarray((u * height + v) * len(along_z) + k * count, _unsigned)

    shift = np.resize(np.zeros(1, np.float32) if bias is None else bias, prod(windows.shape))
    starts = places((*windows.counts[:2], 1), windows.step)
    return order.astype(_unsigned), starts, places(windows.size, (1, 1, 1)), _unsigned(count), shift


@compiled
def _prepared(x: Matrix, shift: Matrix, order: Matrix, shifted: Matrix, reordered: Matrix) -> Matrix:
    for at in range(len(x)):
        shifted[at] = x[at] + shift[at]
    for at in range(len(order)):
        reordered[at] = shifted[order[at]]
    return reordered if len(order) else shifted


def pool(x: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix) -> None:
    out[...] = 0 if pooling.average or pooling.rectified else -np.inf
    _pool(x, *_layout(pooling, bias), pooling.average, out)
    if pooling.average:
        out /= prod(pooling.windows.size)


@compiled
def _pool(
    x: Matrix,
    order: Matrix,
    starts: Matrix,
    members: Matrix,
    run: Any,
    shift: Matrix,
    average: bool,
    out: Matrix,
) -> None:
    shifted, reordered = np.empty_like(shift), np.empty(len(order), np.float32)
    for row in range(len(x)):
        values, y = _prepared(x[row], shift, order, shifted, reordered), out[row]
        for window in range(len(starts)):
            for member in members:
                source, target = starts[window] + member, _unsigned(window) * run
                for at in range(run):
                    value, best = values[source + at], y[target + at]
                    y[target + at] = (
                        best + value if average else value if value > best or value != value else best
                    )


def pool_gradient(
    x: Matrix, y: Matrix, dy: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix
) -> None:
    share = np.float32(1 / prod(pooling.windows.size) if pooling.average else 0)
    _pool_gradient(
        x, y, dy, *_layout(pooling, bias), share, ZERO if pooling.rectified else np.float32(-np.inf), out
    )


@compiled
def _pool_gradient(
    x: Matrix,
    y: Matrix,
    dy: Matrix,
    order: Matrix,
    starts: Matrix,
    members: Matrix,
    run: Any,
    shift: Matrix,
    share: Any,
    floor: Any,
    out: Matrix,
) -> None:
    """With a `share`, every input gets that much; without, each maximum above `floor` gets all."""
    shifted, reordered, spread = (
        np.empty_like(shift),
        np.empty(len(order), np.float32),
        np.empty(len(order), np.float32),
    )
    for row in range(len(x)):
        values, best, error, dx = (
            _prepared(x[row], shift, order, shifted, reordered),
            y[row],
            dy[row],
            out[row],
        )
        sums = spread if len(order) else dx
        dx[:] = spread[:] = 0
        for window in range(len(starts)):
            for member in members:
                source, target = starts[window] + member, _unsigned(window) * run
                for at in range(run):
                    value, passed = values[source + at], error[target + at]
                    wins = (value == best[target + at]) & (value > floor)
                    sums[source + at] += passed * share if share else passed if wins else ZERO
        for at in range(len(order)):
            dx[order[at]] += spread[at]
