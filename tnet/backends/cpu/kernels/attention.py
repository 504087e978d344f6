"""Computes attention one panel of scores at a time, so its memory does not grow with time squared.

A panel has a lane for each of a block of queries, and a row for each of a run of keys. The softmax then goes
down the lanes, whole vectors at a time, and its result is the right operand of the next product as it lies.
"""

from typing import Any

import numpy as np

from tnet.backends.cpu.kernels.sums import column_sums
from tnet.backends.cpu.matmul.packing import UNPAIRED, copy_row, pack_panels
from tnet.backends.cpu.matmul.tiles import DEPTH, HEIGHT, PANEL_BYTES, multiply_tile, packing_space
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, add, fill, multiply, weight_of
from tnet.backends.ops.attention import Heads
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import floats_at, line, part
from tnet.base.native.lanes import ROW, address, broadcast, choose_if_less, get_row, load, put_row, store
from tnet.base.native.simd import WIDTH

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
def _utterance(frames: Matrix, chunk: int, low: int, high: int) -> Any:
    """Return the range of times between `low` and `high` at which a chunk has no padding."""
    while low < high and frames[chunk, low] < 0:
        low += 1
    while low < high and frames[chunk, high - 1] < 0:
        high -= 1
    return low, high


@compiled
def _product(
    left: int, down: int, across: int, rows: int, terms: int, panel: int, out: int, keep: Any
) -> None:
    """Multiply a matrix by a panel, into another panel."""
    for row in range(0, rows, HEIGHT):
        tile, halves = out + row * ROW, (panel, panel + ROW // 2)
        multiply_tile(halves, left + row * down, down, across, terms, keep, tile, ROW, rows - row, WIDTH, ())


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
            lanes = floats_at(scores + key * ROW, WIDTH)
            for lane in range(WIDTH):
                lanes[lane] = lanes[lane] if -left <= offset + key - lane <= right else _HIDDEN


@compiled
def _scale(panel: int, rows: int, factors: Any) -> None:
    for row in range(rows):
        put_row(panel, row, get_row(panel, row) * factors)


@compiled
def _by_distance(scores: int, keys: int, first: int, biases: int, rows: int, back: bool) -> None:
    """Add to each score the row of `biases` for its distance, or going `back`, the score to that row.

    The first key's score in the first lane belongs to the row `first`, which may lie beyond the ends.
    """
    by_key, by_row = floats_at(scores, keys * WIDTH), floats_at(biases, rows * WIDTH)
    for key in range(keys if rows else 0):
        row = min(max(first + key, 0), rows - 1)
        if first + key > 0 and first + key - WIDTH + 2 < rows:
            for lane in range(WIDTH):
                at = min(max(first + key - lane, 0), rows - 1) * WIDTH + lane
                if back:
                    by_row[at] += by_key[key * WIDTH + lane]
                else:
                    by_key[key * WIDTH + lane] += by_row[at]
        elif back:
            put_row(biases, row, get_row(biases, row) + get_row(scores, key))
        else:
            put_row(scores, key, get_row(biases, row) + get_row(scores, key))


@compiled
def _weigh(scores: int, keys: int, state: int, sums: int, size: int) -> None:
    """Turn scores into exp(score - peak), and rescale what was summed under the last peak to the new one."""
    peaks = get_row(state, 0)
    for key in range(keys):
        lanes = get_row(scores, key)
        peaks = choose_if_less(peaks, lanes, lanes, peaks)
    factors = weight_of(get_row(state, 0) - peaks)
    totals = get_row(state, 1) * factors
    for key in range(keys):
        weights = weight_of(get_row(scores, key) - peaks)
        put_row(scores, key, weights)
        totals = totals + weights
    put_row(state, 0, peaks)
    put_row(state, 1, totals)
    _scale(sums, size, factors)


@kernel
def _attend(
    first: int,
    end: int,
    x: Matrix,
    frames: Matrix,
    left: int,
    right: int,
    log_totals: Matrix,
    table: Matrix,
    before: int,
    out: Matrix,
) -> None:
    """Compute attention with an online softmax. An item is a block of queries of one head."""
    heads, length, width, stride = len(log_totals), frames.shape[1], out.shape[1], x.strides[0]
    size, blocks, queries = width // heads, -(-length // WIDTH), packing_space(0)
    scores, sums, state = queries + PANEL_BYTES, queries + 2 * PANEL_BYTES, queries + 3 * PANEL_BYTES
    peaks, totals = floats_at(state, WIDTH), floats_at(state + ROW, WIDTH)
    biases = queries + 4 * PANEL_BYTES
    for item in range(first, end):
        (chunk, head), low = divmod(item // blocks, heads), item % blocks * WIDTH
        top, column, high = chunk * length, head * size, min(low + WIDTH, length)
        begin, stop = _utterance(frames, chunk, max(0, low - left), min(length, high + right))
        for time in range(low, high):
            if not begin <= time < stop:
                fill(part(line(out, top + time), column, size), ZERO)
        low, count = max(low, begin), min(high, stop) - max(low, begin)
        if count <= 0:
            continue
        _pack(address(x, top + low, column), stride, count, size, queries)
        _product(address(table, 0, 0), table.strides[0], 4, len(table), size, queries, biases, ZERO)
        fill(peaks, _HIDDEN)
        fill(totals, ZERO)
        fill(floats_at(sums, size * WIDTH), ZERO)
        last = min(stop, low + count + right)
        for key in range(max(begin, low - left), last, DEPTH):
            keys, at = min(DEPTH, last - key), address(x, top + key, width + column)
            _product(at, stride, 4, keys, size, queries, scores, ZERO)
            _by_distance(scores, keys, key - low + before, biases, len(table), False)
            _hide(scores, keys, key - low, left, right)
            _weigh(scores, keys, state, sums, size)
            _product(at + 4 * width, 4, stride, size, keys, scores, sums, ONE)
        for lane in range(count):
            log_totals[head, top + low + lane] = peaks[lane] + np.log(totals[lane])
            totals[lane] = ONE / totals[lane]
        _scale(sums, size, get_row(state, 1))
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
    halves = scratch, scratch + ROW // 2
    for column in range(0, size, WIDTH):
        for lane in range(count):
            copy_row(source + lane * step + 4 * column, UNPAIRED, size - column, scratch + lane * ROW)
        for key in range(0, keys, HEIGHT):
            left, tile = weights + key * ROW, out + key * stride + 4 * column
            multiply_tile(halves, left, ROW, 4, count, ONE, tile, stride, keys - key, size - column, ())


@kernel
def _attend_back(
    first: int,
    end: int,
    x: Matrix,
    y: Matrix,
    dy: Matrix,
    frames: Matrix,
    left: int,
    right: int,
    log_totals: Matrix,
    table: Matrix,
    before: int,
    table_parts: Matrix,
    out: Matrix,
) -> None:
    """Compute attention's derivative, finding the weights again.

    An item is one head in one chunk. Its share of the table's derivative is its row of `table_parts`.
    """
    heads, length, width, stride = len(log_totals), frames.shape[1], y.shape[1], x.strides[0]
    size, queries = width // heads, packing_space(0)
    errors, weights, slopes = queries + PANEL_BYTES, queries + 2 * PANEL_BYTES, queries + 3 * PANEL_BYTES
    sums, scratch, state = queries + 4 * PANEL_BYTES, queries + 5 * PANEL_BYTES, queries + 6 * PANEL_BYTES
    biases, bias_slopes = queries + 7 * PANEL_BYTES, queries + 8 * PANEL_BYTES
    logs, distances, vectors = floats_at(state, WIDTH), len(table), address(table, 0, 0)
    for item in range(first, end):
        chunk, head = divmod(item, heads)
        top, column = chunk * length, head * size
        begin, stop = _utterance(frames, chunk, 0, length)
        table_part = address(table_parts, item, 0)
        fill(floats_at(table_part, distances * size), ZERO)
        for time in range(begin, stop):
            fill(part(line(out, top + time), width + column, size), ZERO)
            fill(part(line(out, top + time), 2 * width + column, size), ZERO)
        for low in range(begin, stop, WIDTH):
            count = min(WIDTH, stop - low)
            query, error = address(x, top + low, column), address(dy, top + low, column)
            _pack(address(y, top + low, column), y.strides[0], count, size, scratch)
            _pack(query, stride, count, size, queries)
            _pack(error, dy.strides[0], count, size, errors)
            _product(vectors, table.strides[0], 4, distances, size, queries, biases, ZERO)
            fill(floats_at(bias_slopes, distances * WIDTH), ZERO)
            means = broadcast(ZERO)
            for row in range(size):
                means = means + get_row(scratch, row) * get_row(errors, row)
            for lane in range(WIDTH):
                logs[lane] = log_totals[head, top + low + lane] if lane < count else -_HIDDEN
            start, last = max(begin, low - left), min(stop, low + count + right)
            for key in range(start, last, DEPTH):
                keys, at = min(DEPTH, last - key), address(x, top + key, width + column)
                _product(at, stride, 4, keys, size, queries, weights, ZERO)
                _by_distance(weights, keys, key - low + before, biases, distances, False)
                _hide(weights, keys, key - low, left, right)
                _product(at + 4 * width, stride, 4, keys, size, errors, slopes, ZERO)
                for row in range(keys):
                    weight = weight_of(get_row(weights, row) - get_row(state, 0))
                    put_row(weights, row, weight)
                    put_row(slopes, row, (get_row(slopes, row) - means) * weight)
                _by_distance(slopes, keys, key - low + before, bias_slopes, distances, True)
                _product(at, 4, stride, size, keys, slopes, sums, ONE if key > start else ZERO)
                to, step = address(out, top + key, width + column), out.strides[0]
                _collect(slopes, keys, query, stride, count, size, scratch, to, step)
                _collect(weights, keys, error, dy.strides[0], count, size, scratch, to + 4 * width, step)
            if distances:
                _product(vectors, 4, table.strides[0], size, distances, bias_slopes, sums, ONE)
                _collect(bias_slopes, distances, query, stride, count, size, scratch, table_part, 4 * size)
            _unpack(sums, count, size, address(out, top + low, column), out.strides[0])


def _rotation_task(x: Matrix, bias: Matrix, heads: Heads, sign: float) -> Task:
    rotations = x[:0] if heads.rotations is None else heads.rotations
    return _rotate(len(x), 2 * x.shape[1], x, bias, heads.rows.frames, rotations, heads.count, sign)


def _seen(heads: Heads) -> tuple[Matrix, int, int, Matrix, Matrix, int]:
    """Return the kernel arguments for the keys that a query sees, its log-sum of weights, and distances."""
    rows, (left, right), log_totals = heads.rows, heads.window, heads.saved["log_totals"]
    given = heads.distances
    table, before = (given.table, given.before) if given else (log_totals[:0], 0)
    return rows.frames, left, right, log_totals, table, before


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
    items, given = chunks * heads.count, heads.distances
    parts = heads.scratch((items, given.table.size)) if given else x[:0]
    back = _attend_back(items, 2 * length * _cost(heads, y), x, y, dy, *_seen(heads), parts, out)
    sums = column_sums(parts, given.gradient.reshape(-1)) if given and given.gradient is not None else []
    return [back, *sums, _rotation_task(out, out[0, :0], heads, -1.0)]
