"""Convolves each column over time."""

import numpy as np

from tnet.backends.arguments import Rows
from tnet.backends.cpu.kernels.frames import rows_around
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ZERO, fill
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line
from tnet.base.native.lanes import address, broadcast, load, store
from tnet.base.native.simd import WIDTH


@compiled
def _offsets(frame: int, reach: Matrix, spacing: int, left: int, right: int) -> tuple[int, int]:
    """Return the range of offsets from -left to right that stay in the utterance; it is empty for padding."""
    before, after = rows_around(frame, reach, spacing)
    return (-min(left, before), min(right, after) + 1) if frame >= 0 else (0, 0)


@compiled
def _filter(a: int, a_step: int, b: int, b_step: int, count: int, out: Matrix, adds: bool) -> None:
    """Write or add to `out` the sum of the products of `count` pairs of rows."""
    for at in range(0, len(out), WIDTH):
        target, rest = np.int64(out.ctypes.data) + 4 * at, len(out) - at
        total = load(target, rest) if adds else broadcast(ZERO)
        for row in range(count):
            total = total + load(a + row * a_step + 4 * at, rest) * load(b + row * b_step + 4 * at, rest)
        store(target, rest, total)


@kernel
def _convolve(
    first: int,
    end: int,
    x: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    taps: Matrix,
    left: int,
    skipped: int,
    out: Matrix,
) -> None:
    """Compute the convolution. An item is an output row; each chunk begins with `skipped` rows of context."""
    length = len(out) // len(frames)
    for row in range(first, end):
        chunk, time = row // length, row % length + skipped
        low, high = _offsets(frames[chunk, time], reach, spacing, left, len(taps) - 1 - left)
        tap, source = address(taps, left + low, 0), address(x, chunk * frames.shape[1] + time + low, 0)
        _filter(tap, taps.strides[0], source, x.strides[0], high - low, line(out, row), False)


@kernel
def _convolve_back(
    first: int,
    end: int,
    dy: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    taps: Matrix,
    left: int,
    skipped: int,
    out: Matrix,
) -> None:
    """Compute the derivative at the input. An item is an input row."""
    length = len(dy) // len(frames)
    for row in range(first, end):
        chunk, time = divmod(row, frames.shape[1])
        low, high = _offsets(frames[chunk, time], reach, spacing, len(taps) - 1 - left, left)
        low, high = max(low, skipped - time), min(high, length + skipped - time)  # the context has no outputs
        tap, source = address(taps, left - low, 0), address(dy, chunk * length + time - skipped + low, 0)
        _filter(tap, -taps.strides[0], source, dy.strides[0], high - low, line(out, row), False)


@kernel
def _sum_taps(
    first: int,
    end: int,
    x: Matrix,
    dy: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    left: int,
    skipped: int,
    out: Matrix,
) -> None:
    """Compute the taps' gradient. An item is a tap, and rows are taken in runs within one utterance."""
    length = len(dy) // len(frames)
    for tap in range(first, end):
        fill(line(out, tap), ZERO)
    for chunk in range(len(frames)):
        time = 0
        while time < length:
            frame, row = frames[chunk, time + skipped], chunk * frames.shape[1] + time + skipped
            before, after = rows_around(frame, reach, spacing)
            run = min(after + 1, length - time)
            for tap in range(first, end if frame >= 0 else first):
                offset = tap - left
                low, high = max(0, -offset - before), min(run, after + 1 - offset)
                errors, values = (
                    address(dy, chunk * length + time + low, 0),
                    address(x, row + low + offset, 0),
                )
                _filter(errors, dy.strides[0], values, x.strides[0], high - low, line(out, tap), True)
            time += run


def _batch(rows: Rows) -> tuple[Matrix, Matrix, int]:
    return rows.frames, rows.reach, rows.stride


def depthwise_conv(x: Matrix, rows: Rows, taps: Matrix, left: int, out: Matrix) -> Task:
    skipped = rows.context([-left])[0]
    return _convolve(len(out), taps.size // 4 + 1, x, *_batch(rows), taps, left, skipped, out).by_rows(out)


def depthwise_conv_gradient(dy: Matrix, rows: Rows, taps: Matrix, left: int, out: Matrix) -> Task:
    skipped = rows.context([-left])[0]
    return _convolve_back(len(out), taps.size // 4 + 1, dy, *_batch(rows), taps, left, skipped, out).by_rows(
        out
    )


def depthwise_taps_gradient(x: Matrix, dy: Matrix, rows: Rows, left: int, out: Matrix) -> Task:
    return _sum_taps(len(out), dy.size // 8 + 1, x, dy, *_batch(rows), left, rows.context([-left])[0], out)
