"""Gathering and splicing frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Cursor, Rows, context_of
from tnet.backends.cpu.compiled import Matrix, Task, kernel, or_absent
from tnet.backends.cpu.intrinsics import line, part
from tnet.backends.cpu.vectors import assign, fill, shift_and_scale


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


def _spliced_rows(rows: Rows, offsets: Sequence[int]) -> NDArray[Any]:
    """The input rows that each output row of a splice is made of."""
    left, right = context_of(offsets)
    frames = rows.without_context(left, right).frames
    own = np.arange(rows.count).reshape(rows.frames.shape)[:, left : left + frames.shape[1], None]
    room = rows.reach[frames]
    steps = np.where(frames[..., None] >= 0, np.clip(offsets, -room[..., :1], room[..., 1:]), 0)
    return (own + steps).reshape(-1, len(offsets))


def splice(x: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix) -> None:
    sources = _spliced_rows(rows, offsets)
    np.take(x, sources, axis=0, out=out.reshape(*sources.shape, -1), mode="clip")


def splice_gradient(dy: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix) -> None:
    sources = _spliced_rows(rows, offsets)
    parts = dy.reshape(*sources.shape, -1)
    out[...] = 0
    for index, targets in enumerate(sources.T):
        # Rows repeat only at the ends of utterances, so only those need the slow unbuffered addition.
        repeated = np.bincount(targets)[targets] > 1
        out[targets[~repeated]] += parts[~repeated, index]
        np.add.at(out, targets[repeated], parts[repeated, index])


@kernel
def _mask(first: int, end: int, x: Matrix, frames: Matrix, out: Matrix, value: float) -> None:
    for row in range(first, end):
        if frames[divmod(row, frames.shape[1])] < 0:
            fill(line(out, row), np.float32(value))
        else:
            assign(line(out, row), line(x, row))


def mask(x: Matrix, rows: Rows, out: Matrix, fill: float = 0.0) -> Task:
    return _mask(len(x), x.shape[1], x, rows.frames, out, float(fill))


def chunk_sums(x: Matrix, rows: Rows, shrinkage: float | None, out: Matrix) -> None:
    inside, shape = rows.frames[..., None] >= 0, (*rows.frames.shape, -1)
    sums = x.reshape(shape).sum(axis=1, where=inside, keepdims=True, dtype=np.float64)
    if shrinkage is not None:
        sums /= inside.sum(axis=1, keepdims=True) + shrinkage
    out.reshape(shape)[...] = np.where(inside, sums, 0)
