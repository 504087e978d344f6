"""Gathers and splices frames."""

from collections.abc import Sequence

import numpy as np

from tnet.backends.arguments import Cursor, Rows
from tnet.backends.cpu.tasks import Matrix, Task, kernel, or_absent
from tnet.backends.cpu.vectors import ONE, ZERO, add, assign, fill, shift_and_scale
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part
from tnet.base.native.lanes import address, broadcast, load, store
from tnet.base.native.simd import WIDTH


@kernel
def _advance(first: int, end: int, step: Matrix, rates: Matrix, rate: Matrix) -> None:
    step[0] += 1
    rate[0] = rates[step[0]]


def advance(cursor: Cursor) -> Task:
    return _advance(1, 1, cursor.step, cursor.rates, cursor.rate)


@kernel
def _gather(
    first: int,
    end: int,
    features: Matrix,
    step: Matrix,
    starts: Matrix,
    listed: bool,
    frames: Matrix,
    reach: Matrix,
    offsets: Matrix,
    shift: Matrix,
    scale: Matrix,
    out: Matrix,
) -> None:
    """Find each row's frame from the cursor, and copy its spliced and normalised features."""
    width = features.shape[1]
    for row in range(first, end):
        chunk, time = divmod(row, frames.shape[1])
        frame = (
            starts[step[0] * frames.size + row] if listed else starts[step[0] * len(frames) + chunk] + time
        )
        inside = 0 <= frame < len(features) and reach[frame, 0] >= 0
        frames[chunk, time], frame = (frame, frame) if inside else (-1, 0)
        before, after = max(reach[frame, 0], 0), max(reach[frame, 1], 0)
        for index in range(len(offsets)):
            source = line(features, frame + min(max(offsets[index], -before), after))
            target = part(line(out, row), index * width, width)
            for at in range(width):
                target[at] = source[at]
        shift_and_scale(line(out, row), shift, scale)


def gather(
    features: Matrix,
    cursor: Cursor,
    rows: Rows,
    offsets: Sequence[int],
    shift: Matrix | None,
    scale: Matrix | None,
    out: Matrix,
) -> Task:
    batch = (cursor.step, cursor.starts, cursor.listed, rows.frames, rows.reach, np.array(offsets, np.int64))
    return _gather(len(out), 2 * out.shape[1], features, *batch, or_absent(shift), or_absent(scale), out)


@compiled
def rows_around(frame: int, reach: Matrix, spacing: int) -> tuple[int, int]:
    """Return how many rows of its utterance lie before and after a row."""
    return (reach[frame, 0] // spacing, reach[frame, 1] // spacing) if frame >= 0 else (0, 0)


@kernel
def _splice(
    first: int,
    end: int,
    x: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    offsets: Matrix,
    left: int,
    stride: int,
    out: Matrix,
) -> None:
    """Copy the input rows at `offsets` into each output row, staying within the utterance."""
    width, length = x.shape[1], len(out) // len(frames)
    for row in range(first, end):
        chunk, time = row // length, left + row % length * stride
        before, after = rows_around(frames[chunk, time], reach, spacing)
        for index in range(len(offsets)):
            source = chunk * frames.shape[1] + time + min(max(offsets[index], -before), after)
            assign(part(line(out, row), index * width, width), line(x, source))


@kernel
def _splice_gradient(
    first: int,
    end: int,
    dy: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    offsets: Matrix,
    left: int,
    stride: int,
    out: Matrix,
) -> None:
    """Compute the adjoint of `_splice`.

    Each input row collects from the output rows that read it, so no two threads add to one element.
    """
    width, length = out.shape[1], len(dy) // len(frames)
    for row in range(first, end):
        chunk, time = divmod(row, frames.shape[1])
        before, after = rows_around(frames[chunk, time], reach, spacing)
        filled = False
        for index in range(len(offsets)):
            # The reader lies `offset` rows back; at an utterance's end, so does every row nearer than that.
            offset = offsets[index]
            direction, behind, ahead = (-1, after, before) if offset < 0 else (1, before, after)
            for back in range(abs(offset) if ahead else 0, min(abs(offset), behind) + 1):
                reader, skipped = divmod(time - direction * back - left, stride)
                if 0 <= reader < length and not skipped:
                    source, target = address(dy, chunk * length + reader, index * width), address(out, row, 0)
                    for at in range(0, width, WIDTH):
                        total = load(target + 4 * at, width - at) if filled else broadcast(ZERO)
                        store(target + 4 * at, width - at, total + load(source + 4 * at, width - at))
                    filled = True
        if not filled:
            fill(line(out, row), ZERO)


def _splicing(rows: Rows, offsets: Sequence[int]) -> tuple[Matrix, Matrix, int, Matrix, int]:
    return rows.frames, rows.reach, rows.stride, np.array(offsets, np.int64), rows.context(offsets)[0]


def splice(x: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix, stride: int = 1) -> Task:
    return _splice(len(out), out.shape[1], x, *_splicing(rows, offsets), stride, out).by_rows(out)


def splice_gradient(dy: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix, stride: int = 1) -> Task:
    return _splice_gradient(len(out), dy.shape[1], dy, *_splicing(rows, offsets), stride, out).by_rows(out)


@kernel
def _repeat_edges(first: int, end: int, x: Matrix, frames: Matrix, count: int, out: Matrix) -> None:
    """Copy into each row the nearest row that is no padding, or zeros if none is within `count`."""
    for row in range(first, end):
        (chunk, time), source = divmod(row, frames.shape[1]), -1
        for attempt in range(2 * count + 1):
            offset = attempt // 2 if attempt % 2 == 0 else -(attempt + 1) // 2  # 0, -1, 1, -2, ...
            if 0 <= time + offset < frames.shape[1] and frames[chunk, time + offset] >= 0:
                source = row + offset
                break
        if source < 0:
            fill(line(out, row), ZERO)
        else:
            assign(line(out, row), line(x, source))


@kernel
def _repeat_edges_gradient(first: int, end: int, dy: Matrix, frames: Matrix, count: int, out: Matrix) -> None:
    """Add to each edge row the derivatives of the padding rows that repeated it."""
    for row in range(first, end):
        chunk, time = divmod(row, frames.shape[1])
        if frames[chunk, time] < 0:
            fill(line(out, row), ZERO)
            continue
        assign(line(out, row), line(dy, row))
        for direction in (-1, 1):
            for offset in range(direction, direction * (count + 1), direction):
                if not 0 <= time + offset < frames.shape[1] or frames[chunk, time + offset] >= 0:
                    break
                add(line(out, row), line(dy, row + offset), ONE)


def repeat_edges(x: Matrix, rows: Rows, count: int, out: Matrix) -> Task:
    return _repeat_edges(len(x), x.shape[1], x, rows.frames, count, out)


def repeat_edges_gradient(dy: Matrix, rows: Rows, count: int, out: Matrix) -> Task:
    return _repeat_edges_gradient(len(dy), dy.shape[1], dy, rows.frames, count, out)


@kernel
def _trim(
    first: int,
    end: int,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    left: int,
    right: int,
    shortest: int,
    out: Matrix,
) -> None:
    """Copy the list of frames, with -1 in the margins of each utterance."""
    for row in range(first, end):
        chunk, time = divmod(row, frames.shape[1])
        before, after = rows_around(frames[chunk, time], reach, spacing)
        last = before + after
        lack = max(shortest - 1 - last, 0)
        start = min(max(left - lack // 2, 0), last)
        stop = max(last - right + (lack + 1) // 2, start)
        out[chunk, time] = frames[chunk, time] if start <= before <= stop else -1


def trim(rows: Rows, margins: Sequence[int], shortest: int, out: Matrix) -> Task:
    left, right = margins
    return _trim(rows.count, 4, rows.frames, rows.reach, rows.stride, left, right, shortest, out)


@kernel
def _mask(first: int, end: int, x: Matrix, frames: Matrix, out: Matrix, value: float) -> None:
    for row in range(first, end):
        if frames[divmod(row, frames.shape[1])] < 0:
            fill(line(out, row), np.float32(value))
        else:
            assign(line(out, row), line(x, row))


def mask(x: Matrix, rows: Rows, out: Matrix, fill: float = 0.0) -> Task:
    return _mask(len(x), x.shape[1], x, rows.frames, out, float(fill)).by_rows(x, out)


def chunk_sums(x: Matrix, rows: Rows, shrinkage: float | None, out: Matrix) -> None:
    inside, shape = rows.frames[..., None] >= 0, (*rows.frames.shape, -1)
    sums = x.reshape(shape).sum(axis=1, where=inside, keepdims=True, dtype=np.float64)
    if shrinkage is not None:
        sums /= inside.sum(axis=1, keepdims=True) + shrinkage
    out.reshape(shape)[...] = np.where(inside, sums, 0)
