"""Gathering and splicing frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Cursor, Rows, context_of
from tnet.backends.cpu.elementwise import Matrix, shift_scale


def advance(cursor: Cursor) -> None:
    cursor.step[0] += 1
    cursor.rate[0] = cursor.rates[cursor.step[0]]


def _clamped(frames: Matrix, reach: Matrix, offsets: Sequence[int]) -> NDArray[Any]:
    """For each frame, the offsets cut short at the ends of its utterance."""
    room = reach[frames]
    return np.asarray(np.minimum(np.maximum(offsets, -room[..., :1]), room[..., 1:]))


def gather(
    features: Matrix,
    cursor: Cursor,
    rows: Rows,
    offsets: Sequence[int],
    shift: Matrix | None,
    scale: Matrix | None,
    out: Matrix,
) -> None:
    chunks, length = rows.frames.shape
    if cursor.listed:
        frames = cursor.starts.reshape(-1, chunks, length)[cursor.step[0]]
    else:
        frames = cursor.starts[cursor.step[0] * chunks :][:chunks, None] + np.arange(length)
    inside = (frames >= 0) & (frames < len(features)) & (rows.reach[frames % len(features), 0] >= 0)
    rows.frames[...] = np.where(inside, frames, -1)
    frames = np.maximum(rows.frames, 0).ravel()
    sources = frames[:, None] + _clamped(frames, rows.reach, offsets)
    parts = out.reshape(*sources.shape, -1)
    if features.dtype == out.dtype:
        np.take(features, sources, axis=0, out=parts, mode="clip")  # the default mode copies its output
    else:
        parts[...] = features[sources]
    shift_scale(out, shift, scale, out)


def _spliced_rows(rows: Rows, offsets: Sequence[int]) -> NDArray[Any]:
    """The input rows that each output row of a splice is made of."""
    left, right = context_of(offsets)
    frames = rows.without_context(left, right).frames
    own = np.arange(rows.count).reshape(rows.frames.shape)[:, left : left + frames.shape[1], None]
    steps = np.where(frames[..., None] >= 0, _clamped(frames, rows.reach, offsets), 0)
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


def mask(x: Matrix, rows: Rows, out: Matrix, fill: float = 0.0) -> None:
    out[...] = x
    out[rows.frames.ravel() < 0] = fill


def chunk_sums(x: Matrix, rows: Rows, shrinkage: float | None, out: Matrix) -> None:
    inside, shape = rows.frames[..., None] >= 0, (*rows.frames.shape, -1)
    sums = x.reshape(shape).sum(axis=1, where=inside, keepdims=True, dtype=np.float64)
    if shrinkage is not None:
        sums /= inside.sum(axis=1, keepdims=True) + shrinkage
    out.reshape(shape)[...] = np.where(inside, sums, 0)
