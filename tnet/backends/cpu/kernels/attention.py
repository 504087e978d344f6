"""Computes attention one panel of scores at a time, so its memory does not grow with time squared.

A panel has a lane for each of a block of queries, and a row for each of a run of keys. The softmax then goes
down the lanes, whole vectors at a time, and its result is the right operand of the next product as it lies.
"""

from typing import Any

import numpy as np

from tnet.backends.cpu.compiled import Matrix, Task, compiled, kernel
from tnet.backends.cpu.intrinsics import floats_at, line, part
from tnet.backends.cpu.kernels.frames import rows_around
from tnet.backends.cpu.lanes import address, broadcast, choose_if_less, load, store, weight_of
from tnet.backends.cpu.matmul.packing import UNPAIRED, copy_row, pack_panels
from tnet.backends.cpu.matmul.tiles import DEPTH, HEIGHT, PANEL_BYTES, WIDTH, multiply_tile, packing_space
from tnet.backends.cpu.vectors import ONE, ZERO, add, fill, multiply
from tnet.backends.ops.attention import Heads

_ROW = 4 * WIDTH  # bytes in a row of a panel
_HIDDEN = np.float32(-1e30)  # finite, so that the difference of two is 0


@kernel
def _rotate(
    first: int, end: int, x: Matrix, bias: Matrix, frames: Matrix, rotations: Matrix, heads: int, sign: float
) -> None:
    """Add the bias, rotate the queries and keys, scale the queries, and clear the padding, all in place."""
    width, signs = x.shape[1] // 3, broadcast(np.float32(sign))
    half, scale = width // heads // 2, np.float32((width // heads) ** -0.5)
    for top in range(first, end, HEIGHT):
        bottom = min(top + HEIGHT, end)
        for row in range(top, bottom):
            if frames[divmod(row, frames.shape[1])] < 0:
                fill(line(x, row), ZERO)
            else:
                add(part(line(x, row), 0, len(bias)), bias, ONE)
                multiply(part(line(x, row), 0, width), scale)
        # Head by head down a few rows, since reading next to what was just stored would stall.
        for head in range(2 * heads if len(rotations) else 0):
            for column in range(0, half, WIDTH):
                count, time = half - column, top % len(rotations)
                for row in range(top, bottom):
                    angles, at = address(rotations, time, column), address(x, row, 2 * half * head + column)
                    cosines, sines = load(angles, count), load(angles + 4 * half, count) * signs
                    a, b = load(at, count), load(at + 4 * half, count)
                    store(at, count, a * cosines - b * sines)
                    store(at + 4 * half, count, a * sines + b * cosines)
                    time = time + 1 if time + 1 < len(rotations) else 0


@compiled
def _utterance(frames: Matrix, chunk: int, low: int, high: int, reach: Matrix, spacing: int) -> Any:
    """Return the range of times of a chunk's utterance, if it has any between `low` and `high`."""
    for time in range(low, high):
        if frames[chunk, time] >= 0:
            before, after = rows_around(frames[chunk, time], reach, spacing)
            return max(0, time - before), min(frames.shape[1], time + after + 1)
    return 0, 0


@compiled
def _product(
    left: int, down: int, across: int, rows: int, terms: int, panel: int, out: int, keep: Any
) -> None:
    """Multiply a matrix by a panel, into another panel."""
    for row in range(0, rows, HEIGHT):
        tile, halves = out + row * _ROW, (panel, panel + _ROW // 2)
        multiply_tile(halves, left + row * down, down, across, terms, keep, tile, _ROW, rows - row, WIDTH, ())


@compiled
def _pack(source: int, stride: int, count: int, size: int, panel: int) -> None:
    """Transpose rows into the lanes of a panel. Unused lanes hold copies or zeros, but nothing infinite."""
    if count < WIDTH:
        fill(floats_at(panel, size * WIDTH), ZERO)
    pack_panels(source, 4, stride, size, count, False, panel, PANEL_BYTES)


@compiled
def _unpack(panel: int, count: int, size: int, target: int, stride: int) -> None:
    """Transpose the lanes of a panel back into rows."""
    values = floats_at(panel, size * WIDTH)
    for lane in range(count):
        row = floats_at(target + lane * stride, size)
        for at in range(size):
            row[at] = values[at * WIDTH + lane]


@compiled
def _hide(scores: int, keys: int, offset: int, left: int, right: int) -> None:
    """Mask the scores outside the window. The first key lies `offset` rows after the first query."""
    for key in range(keys):
        if offset + key > right or offset + key - WIDTH < -left:
            lanes = floats_at(scores + key * _ROW, WIDTH)
            for lane in range(WIDTH):
                lanes[lane] = lanes[lane] if -left <= offset + key - lane <= right else _HIDDEN


@compiled
def _get(panel: int, row: int) -> Any:
    return load(panel + row * _ROW, WIDTH)


@compiled
def _put(panel: int, row: int, lanes: Any) -> None:
    store(panel + row * _ROW, WIDTH, lanes)


@compiled
def _scale(panel: int, rows: int, factors: Any) -> None:
    for row in range(rows):
        _put(panel, row, _get(panel, row) * factors)


@compiled
def _weigh(scores: int, keys: int, state: int, sums: int, size: int) -> None:
    """Scheduled scores into exp(score - peak), and rescale what was summed under the last peak to the new
    one.
    """
    peaks = _get(state, 0)
    for key in range(keys):
        lanes = _get(scores, key)
        peaks = choose_if_less(peaks, lanes, lanes, peaks)
    factors = weight_of(_get(state, 0) - peaks)
    totals = _get(state, 1) * factors
    for key in range(keys):
        weights = weight_of(_get(scores, key) - peaks)
        _put(scores, key, weights)
        totals = totals + weights
    _put(state, 0, peaks)
    _put(state, 1, totals)
    _scale(sums, size, factors)


@kernel
def _attend(
    first: int,
    end: int,
    x: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    left: int,
    right: int,
    log_totals: Matrix,
    out: Matrix,
) -> None:
    """Compute attention with an online softmax. An item is a block of queries of one head."""
    heads, length, width, stride = len(log_totals), frames.shape[1], out.shape[1], x.strides[0]
    size, blocks, queries = width // heads, -(-length // WIDTH), packing_space(0)
    scores, sums, state = queries + PANEL_BYTES, queries + 2 * PANEL_BYTES, queries + 3 * PANEL_BYTES
    peaks, totals = floats_at(state, WIDTH), floats_at(state + _ROW, WIDTH)
    for item in range(first, end):
        (chunk, head), low = divmod(item // blocks, heads), item % blocks * WIDTH
        top, column, high = chunk * length, head * size, min(low + WIDTH, length)
        begin, stop = _utterance(frames, chunk, low, high, reach, spacing)
        for time in range(low, high):
            if not begin <= time < stop:
                fill(part(line(out, top + time), column, size), ZERO)
        low, count = max(low, begin), min(high, stop) - max(low, begin)
        if count <= 0:
            continue
        _pack(address(x, top + low, column), stride, count, size, queries)
        fill(peaks, _HIDDEN)
        fill(totals, ZERO)
        fill(floats_at(sums, size * WIDTH), ZERO)
        last = min(stop, low + count + right)
        for key in range(max(begin, low - left), last, DEPTH):
            keys, at = min(DEPTH, last - key), address(x, top + key, width + column)
            _product(at, stride, 4, keys, size, queries, scores, ZERO)
            _hide(scores, keys, key - low, left, right)
            _weigh(scores, keys, state, sums, size)
            _product(at + 4 * width, 4, stride, size, keys, scores, sums, ONE)
        for lane in range(count):
            log_totals[head, top + low + lane] = peaks[lane] + np.log(totals[lane])
            totals[lane] = ONE / totals[lane]
        _scale(sums, size, _get(state, 1))
        _unpack(sums, count, size, address(out, top + low, column), out.strides[0])


@compiled
def _collect(
    weights: int,
    keys: int,
    source: int,
    step: int,
    count: int,
    size: int,
    scratch: int,
    out: int,
    stride: int,
) -> None:
    """Add to each key's row of `out` the queries' rows of `source`, times its lanes of `weights`."""
    halves = scratch, scratch + _ROW // 2
    for column in range(0, size, WIDTH):
        for lane in range(count):
            copy_row(source + lane * step + 4 * column, UNPAIRED, size - column, scratch + lane * _ROW)
        for key in range(0, keys, HEIGHT):
            left, tile = weights + key * _ROW, out + key * stride + 4 * column
            multiply_tile(halves, left, _ROW, 4, count, ONE, tile, stride, keys - key, size - column, ())


@kernel
def _attend_back(
    first: int,
    end: int,
    x: Matrix,
    y: Matrix,
    dy: Matrix,
    frames: Matrix,
    reach: Matrix,
    spacing: int,
    left: int,
    right: int,
    log_totals: Matrix,
    out: Matrix,
) -> None:
    """Compute attention's derivative, finding the weights again. An item is one head in one chunk."""
    heads, length, width, stride = len(log_totals), frames.shape[1], y.shape[1], x.strides[0]
    size, queries = width // heads, packing_space(0)
    errors, weights, slopes = queries + PANEL_BYTES, queries + 2 * PANEL_BYTES, queries + 3 * PANEL_BYTES
    sums, scratch, state = queries + 4 * PANEL_BYTES, queries + 5 * PANEL_BYTES, queries + 6 * PANEL_BYTES
    logs = floats_at(state, WIDTH)
    for item in range(first, end):
        chunk, head = divmod(item, heads)
        top, column = chunk * length, head * size
        begin, stop = _utterance(frames, chunk, 0, length, reach, spacing)
        for time in range(begin, stop):
            fill(part(line(out, top + time), width + column, size), ZERO)
            fill(part(line(out, top + time), 2 * width + column, size), ZERO)
        for low in range(begin, stop, WIDTH):
            count = min(WIDTH, stop - low)
            query, error = address(x, top + low, column), address(dy, top + low, column)
            _pack(address(y, top + low, column), y.strides[0], count, size, scratch)
            _pack(query, stride, count, size, queries)
            _pack(error, dy.strides[0], count, size, errors)
            means = broadcast(ZERO)
            for row in range(size):
                means = means + _get(scratch, row) * _get(errors, row)
            for lane in range(WIDTH):
                logs[lane] = log_totals[head, top + low + lane] if lane < count else -_HIDDEN
            start, last = max(begin, low - left), min(stop, low + count + right)
            for key in range(start, last, DEPTH):
                keys, at = min(DEPTH, last - key), address(x, top + key, width + column)
                _product(at, stride, 4, keys, size, queries, weights, ZERO)
                _hide(weights, keys, key - low, left, right)
                _product(at + 4 * width, stride, 4, keys, size, errors, slopes, ZERO)
                for row in range(keys):
                    weight = weight_of(_get(weights, row) - _get(state, 0))
                    _put(weights, row, weight)
                    _put(slopes, row, (_get(slopes, row) - means) * weight)
                _product(at, 4, stride, size, keys, slopes, sums, ONE if key > start else ZERO)
                to, step = address(out, top + key, width + column), out.strides[0]
                _collect(slopes, keys, query, stride, count, size, scratch, to, step)
                _collect(weights, keys, error, dy.strides[0], count, size, scratch, to + 4 * width, step)
            _unpack(sums, count, size, address(out, top + low, column), out.strides[0])


def _rotation_task(x: Matrix, bias: Matrix, heads: Heads, sign: float) -> Task:
    rotations = x[:0] if heads.rotations is None else heads.rotations
    return _rotate(len(x), 2 * x.shape[1], x, bias, heads.rows.frames, rotations, heads.count, sign)


def _seen(heads: Heads) -> tuple[Matrix, Matrix, int, int, int, Matrix]:
    """Return the kernel arguments that say which keys each query sees, and its log-sum of weights."""
    rows, (left, right) = heads.rows, heads.window
    return rows.frames, rows.reach, rows.stride, left, right, heads.saved["log_totals"]


def _cost(heads: Heads, y: Matrix) -> int:
    """Estimate the cost of one query in one head."""
    return int(
        min(heads.rows.frames.shape[1], sum(heads.window) + WIDTH) * y.shape[1] // heads.count // 4 + 1
    )


def attend(x: Matrix, bias: Matrix, heads: Heads, out: Matrix) -> list[Task]:
    chunks, length = heads.rows.frames.shape
    heads.saved["log_totals"] = heads.scratch((heads.count, len(x)))
    blocks = chunks * heads.count * -(-length // WIDTH)
    return [
        _rotation_task(x, bias, heads, 1.0),
        _attend(blocks, WIDTH * _cost(heads, out), x, *_seen(heads), out),
    ]


def attention_gradient(x: Matrix, y: Matrix, dy: Matrix, heads: Heads, out: Matrix) -> list[Task]:
    chunks, length = heads.rows.frames.shape
    back = _attend_back(chunks * heads.count, 2 * length * _cost(heads, y), x, y, dy, *_seen(heads), out)
    return [back, _rotation_task(out, out[0, :0], heads, -1.0)]
