"""Cuts images into patches for convolution, and pools them. Inner loops run along z."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from tnet.backends.cpu.kernels.activations import shift_scale
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, add, assign, fill, multiply
from tnet.backends.geometry import Pooling, Windowing
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part


@cache
def _runs(windows: Windowing) -> Matrix:
    """List the contiguous pieces of a frame's patches: start in the frame, start in the patches, length."""
    (width, height, depth), (_, tall, _) = windows.shape, windows.size
    u, v, i = np.indices((*windows.counts[:2], windows.size[0])).reshape(3, -1)
    x, y = u * windows.step[0] + i - windows.padding[0], v * windows.step[1] - windows.padding[1]
    first, end = y.clip(0, height), (y + tall).clip(0, height)
    runs = depth * np.stack([x * height + first, np.arange(len(x)) * tall + first - y, end - first], axis=1)
    return np.asarray(runs[(x >= 0) & (x < width) & (end > first)], np.int64)


def unfold(x: Matrix, windows: Windowing, out: Matrix) -> Task:
    patches = out.reshape((len(x), -1), copy=False)
    return _unfold(len(x), patches.shape[1], x, _runs(windows), any(windows.padding), patches)


@kernel
def _unfold(first: int, end: int, x: Matrix, runs: Matrix, padded: bool, out: Matrix) -> None:
    for row in range(first, end):
        frame, patches = line(x, row), line(out, row)
        if padded:
            fill(patches, ZERO)
        for run in range(len(runs)):
            assign(part(patches, runs[run, 1], runs[run, 2]), part(frame, runs[run, 0], runs[run, 2]))


def fold(patches: Matrix, windows: Windowing, out: Matrix) -> Task:
    patches = patches.reshape((len(out), -1), copy=False)
    return _fold(len(out), patches.shape[1], patches, _runs(windows), out)


@kernel
def _fold(first: int, end: int, x: Matrix, runs: Matrix, out: Matrix) -> None:
    for row in range(first, end):
        patches, frame = line(x, row), line(out, row)
        fill(frame, ZERO)
        for run in range(len(runs)):
            add(part(frame, runs[run, 0], runs[run, 2]), part(patches, runs[run, 1], runs[run, 2]), ONE)


def _layout(pooling: Pooling, bias: Matrix | None) -> tuple[list[Task], tuple[Matrix, Matrix, Matrix]]:
    """Return any tasks that prepare a pooling, and the layout that its kernels take.

    Windows are pooled over x and y first, a whole run along z at a time. The layout is the start of each
    window's first run, the steps from there to its others, and the bias for one run or else for a whole row,
    which the tasks fill in.
    """
    windows, tasks = pooling.windows, []
    _, height, depth = windows.shape
    starts, members = (
        (np.arange(counts[0])[:, None] * steps[0] * height + np.arange(counts[1]) * steps[1]).ravel() * depth
        for counts, steps in ((windows.counts, windows.step), (windows.size, (1, 1)))
    )
    if bias is None:
        bias = np.zeros(depth, np.float32)
    elif len(bias) != depth:
        nothing, whole = np.zeros((2, 1, prod(windows.shape)), np.float32)
        tasks, bias = [shift_scale(nothing, bias, None, whole)], whole[0]
    return tasks, (starts, members, bias)


def _share(pooling: Pooling) -> float:
    """Return what each input counts for in a mean; 0 for a maximum."""
    return 1 / prod(pooling.windows.size) if pooling.average else 0.0


def pool(x: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix) -> list[Task]:
    windows, (tasks, layout) = pooling.windows, _layout(pooling, bias)
    least = 0.0 if pooling.average or pooling.rectified else -np.inf
    along_z = (windows.size[2], windows.step[2], np.zeros((len(x), windows.shape[2]), np.float32))
    return [*tasks, _pool(len(x), x.shape[1], x, *layout, *along_z, _share(pooling), least, out)]


@compiled
def _larger(value: Any, best: Any) -> Any:
    """Return the larger value, or NaN if `value` is one."""
    return value if (value > best) | (value != value) else best


@kernel
def _pool(
    first: int,
    end: int,
    x: Matrix,
    starts: Matrix,
    members: Matrix,
    bias: Matrix,
    size: int,
    step: int,
    scratch: Matrix,
    share: float,
    least: float,
    out: Matrix,
) -> None:
    """Pool each row: take the mean if there is a `share`, and otherwise the maximum, at least `least`."""
    depth, count = scratch.shape[1], out.shape[1] // len(starts)
    for row in range(first, end):
        for window in range(len(starts)):
            y = part(line(out, row), window * count, count)
            best = y if count == depth else line(scratch, first)
            fill(best, np.float32(least))
            for member in range(len(members)):
                source = starts[window] + members[member]
                values, shift = (
                    part(line(x, row), source, depth),
                    part(bias, source if len(bias) > depth else 0, depth),
                )
                if share:
                    add(best, values, ONE)
                else:
                    for at in range(depth):
                        best[at] = _larger(values[at] + shift[at], best[at])
            if count < depth:
                for place in range(size):
                    run = part(best, place, depth - place)
                    for at in range(count):
                        value = run[np.uint64(at * step)]
                        y[at] = value if place == 0 else y[at] + value if share else _larger(value, y[at])
        if share:
            multiply(line(out, row), np.float32(share))


def _owners(windows: Windowing) -> Matrix:
    """Return a column for each z with the windows that cover it, filled up with the count of windows."""
    depth, size, step, count = (
        triple[2] for triple in (windows.shape, windows.size, windows.step, windows.counts)
    )
    z = np.arange(depth)
    owners = z // step - np.arange(-(-size // step))[:, None]
    return np.where((owners >= 0) & (owners < count) & (z < owners * step + size), owners, count)


def pool_gradient(
    x: Matrix, y: Matrix, dy: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix
) -> list[Task]:
    windows, (tasks, layout) = pooling.windows, _layout(pooling, bias)
    floor = 0.0 if pooling.rectified else -np.inf
    along_z = (_owners(windows), np.zeros((len(x), 2 * windows.shape[2]), np.float32))
    return [
        *tasks,
        _pool_gradient(len(x), 2 * x.shape[1], x, y, dy, *layout, *along_z, _share(pooling), floor, out),
    ]


@kernel
def _pool_gradient(
    first: int,
    end: int,
    x: Matrix,
    y: Matrix,
    dy: Matrix,
    starts: Matrix,
    members: Matrix,
    bias: Matrix,
    owners: Matrix,
    scratch: Matrix,
    share: float,
    floor: float,
    out: Matrix,
) -> None:
    """Pass each window's derivative back: a `share` to every input, or else all to each maximum above
    `floor`.
    """
    depth, count, least = owners.shape[1], y.shape[1] // len(starts), np.float32(floor)
    for row in range(first, end):
        fill(line(out, row), ZERO)
        for window in range(len(starts)):
            outputs, errors = (
                part(line(y, row), window * count, count),
                part(line(dy, row), window * count, count),
            )
            for cover in range(len(owners)):
                best, passed, owner = outputs, errors, line(owners, cover)
                if count < depth:
                    best, passed = (
                        part(line(scratch, first), 0, depth),
                        part(line(scratch, first), depth, depth),
                    )
                    for at in range(depth):
                        index = np.uint64(owner[at])
                        best[at], passed[at] = (
                            (outputs[index], errors[index]) if owner[at] < count else (ZERO, ZERO)
                        )
                for member in range(len(members)):
                    source = starts[window] + members[member]
                    values, dx = part(line(x, row), source, depth), part(line(out, row), source, depth)
                    shift = part(bias, source if len(bias) > depth else 0, depth)
                    if share:
                        add(dx, passed, np.float32(share))
                    else:
                        for at in range(depth):
                            value, error = values[at] + shift[at], passed[at]
                            dx[at] += error if (value == best[at]) & (value > least) else ZERO
