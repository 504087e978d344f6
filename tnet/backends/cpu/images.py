"""Patches for convolution, and pooling."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tnet.backends.cpu.elementwise import Matrix, shift_scale, slices
from tnet.backends.windows import Pooling, Windows


def unfold(x: Matrix, windows: Windows, out: Matrix) -> None:
    images = x.reshape(len(x), *windows.shape)
    if any(windows.padding):
        images = np.pad(images, [(each, each) for each in (0, *windows.padding)])
    patches = sliding_window_view(images, windows.size, axis=(1, 2, 3))[
        :, :: windows.step[0], :: windows.step[1]
    ]
    np.copyto(out.reshape(patches.shape), patches)


def _members(windows: Windows, axis: int) -> Iterator[slice]:
    """For each place in a window, the elements along `axis` that all windows have there."""
    step, count = windows.step[axis], windows.counts[axis]
    return (slice(place, place + step * (count - 1) + 1, step) for place in range(windows.size[axis]))


def fold(patches: Matrix, windows: Windows, out: Matrix) -> None:
    (width, height, depth), (left, top, _) = windows.shape, windows.padding
    for parts, dx in slices(patches.reshape(len(out), *windows.counts[:2], -1, depth), out):
        images = np.zeros((len(dx), width + 2 * left, height + 2 * top, depth), out.dtype)
        for place, (across, down) in enumerate(product(_members(windows, 0), _members(windows, 1))):
            images[:, across, down] += parts[:, :, :, place]
        dx.reshape(len(dx), *windows.shape)[...] = images[:, left : left + width, top : top + height]


def _axes(windows: Windows) -> list[list[tuple[slice, ...]]]:
    """Pooling is done one axis after another, which gives the same values and the same ties."""
    used = [axis for axis in range(3) if windows.counts[axis] != windows.shape[axis]]
    return [[(slice(None),) * (axis + 1) + (part,) for part in _members(windows, axis)] for axis in used]


def _levels(
    x: Matrix, pooling: Pooling, bias: Matrix | None, axes: list[list[tuple[slice, ...]]]
) -> list[Matrix]:
    """The input, and what is left of it after each of `axes`."""
    if bias is not None:
        shift_scale(x, bias, None, x := np.empty_like(x))
    levels, combine = [x.reshape(len(x), *pooling.windows.shape)], np.add if pooling.average else np.maximum
    for first, *rest in axes:
        pooled = levels[-1][first].copy()
        for member in rest:
            combine(pooled, levels[-1][member], out=pooled)
        levels.append(pooled)
    return levels


def pool(x: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix) -> None:
    axes = _axes(pooling.windows)
    for source, y in slices(x, out):
        y[...] = _levels(source, pooling, bias, axes)[-1].reshape(y.shape)
        if pooling.average:
            y /= prod(pooling.windows.size)
        elif pooling.rectified:
            np.maximum(y, 0, out=y)


def pool_gradient(
    x: Matrix, y: Matrix, dy: Matrix, pooling: Pooling, bias: Matrix | None, out: Matrix
) -> None:
    axes, shape = _axes(pooling.windows), (-1, *pooling.windows.counts)
    for source, output, error, dx in slices(x, y, dy, out):
        above, passed = output.reshape(shape), error.reshape(shape)
        if pooling.average:
            passed = passed / prod(pooling.windows.size)
        elif pooling.rectified:
            passed = passed * (above > 0)
        for members, level in reversed(
            list(zip(axes, _levels(source, pooling, bias, axes[:-1]), strict=False))
        ):
            spread = np.zeros_like(level)
            for member in members:
                spread[member] += passed if pooling.average else passed * (level[member] == above)
            above, passed = level, spread
        dx[...] = passed.reshape(dx.shape)
