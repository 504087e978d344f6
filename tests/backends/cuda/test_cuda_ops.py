"""Every op of the CUDA back end against the CPU's, in each precision and at awkward sizes."""

import inspect
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pytest

from tests.host_gpu.cublas import rounded
from tnet.backends.arguments import (
    AdamUpdate,
    Candidates,
    Cell,
    CellErrors,
    Cursor,
    Joining,
    LayerNormState,
    Moments,
    Penalty,
    Rows,
    Targets,
    Total,
    Update,
    context_of,
)
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.cuda.ops import CudaOps
from tnet.backends.functions import FUNCTIONS
from tnet.backends.geometry import Pooling, Windowing
from tnet.backends.ops import Ops
from tnet.backends.ops.attention import AttentionOps
from tnet.backends.ops.graphs import GraphOps
from tnet.corpus.frames import reach_of

SIZES = [(1, 1), (1, 37), (13, 1), (7, 11), (16, 24), (3, 1031), (67, 131)]
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Bench:
    """Gives each back end the same numbers, and remembers the buffers so that all can be compared."""

    def __init__(self, ops):
        self.ops, self.random, self.buffers = ops, np.random.default_rng(0), []

    def put(self, values, dtype=None):
        self.buffers.append(self.ops.zeros(values.shape, dtype))
        self.ops.write(values, self.buffers[-1])
        return self.buffers[-1]

    def new(self, *shape, dtype=None):
        """Values that bfloat16 holds exactly, so that only an op's own rounding shows."""
        return self.put(rounded(self.random.normal(size=shape), 16), dtype)

    def master(self, *shape):
        return self.new(*shape, dtype=np.float32)

    def corpus(self, frames):
        cuts = np.sort(self.random.integers(frames + 1, size=frames // 3))
        return self.ops.constant(reach_of(np.array([0, *cuts, frames])))

    def rows(self, chunks, length, stride=1):
        """Chunks that cross utterances and overhang both ends of the corpus."""
        total, span = chunks * length * stride + 2, np.arange(0, length * stride, stride)
        frames = np.linspace(-1, total - span[-1], chunks).astype(int)[:, None] + span
        listed = self.put(np.where(frames < total, frames, -1), np.int64)
        return replace(Rows(listed, self.corpus(total)), stride=stride)

    def cursor(self, starts, step):
        return Cursor(
            self.put(np.array([step]), np.int64),
            self.put(starts, np.int64),
            self.master(3),
            self.master(1),
            self.put(np.array([2**32 - 5]), np.int64),
        )

    def targets(self, frames, width):
        ids = self.ops.constant(self.random.integers(-1, width, (frames, 3)).astype(np.int32))
        shares, dense, weights = (
            self.ops.constant(self.random.integers(4, size=shape).astype(np.float32) / 4)
            for shape in ((frames, 3), (frames, width), (frames,))
        )
        yield from (Targets(ids[:, :1], None, None), Targets(ids, None, weights, accuracy_by_block=True))
        yield from (Targets(ids, shares, weights), Targets(None, dense, weights))


def blocks_of(width):
    return [[width]] + ([[1, width // 2, width - width // 2 - 1]] if width > 2 else [])


@case
def copy(ops, bench, rows, width):
    ops.copy(bench.new(rows, width), bench.master(width, rows))
    ops.copy(bench.master(rows, width + 3)[:, 2:-1], bench.new(rows, width))
    ops.copy(bench.new(rows, 2 * width).reshape((rows, 2, width)).swapaxes(0, 1), bench.new(2, rows, width))


@case
def matmul(ops, bench, rows, width):
    for inner, flip_a, flip_b, keep in product((1, 19), (False, True), (False, True), (0, 0.5)):
        a = bench.new(inner, rows).mT if flip_a else bench.new(rows, inner)
        b = bench.new(width, inner).mT if flip_b else bench.new(inner, width)
        ops.matmul(a, b, bench.master(rows, width) if keep else bench.new(rows, width), keep)
    # Neighbouring columns and rows must not be taken for padding.
    ops.matmul(
        bench.new(rows, 8)[:, :5], bench.new(8, width + 1)[:5, :-1], bench.new(rows, width + 2)[:, :-2], 1
    )
    x, y = (bench.new(rows, 3 * each).reshape((rows, 3, each)).swapaxes(0, 1) for each in (8, width))
    ops.matmul(x, bench.new(3, width, 8).mT, y)


@case
def grouped_matmul(ops, bench, rows, width):
    x, y = bench.new(rows, 20), bench.new(rows, width + 2)
    ops.grouped_matmul(
        [(x[:, :19], bench.new(width, 19).mT, y[:, :width]), (x[:, 19:], bench.new(1, 2), y[:, width:])]
    )
    ops.grouped_matmul([(bench.new(rows, width).mT, x[:, 1:4], bench.master(width, 3))], keep=0.5)


@case
def activate(ops, bench, rows, width):
    for function in (each for each in FUNCTIONS if each != "log"):
        ops.activate(
            "log", bench.put(bench.random.integers(1, 99, (rows, width))), None, bench.new(rows, width)
        )
        x = bench.new(rows, 2 * width)
        ops.activate(function, x, bench.master(width), x)
        ops.activate(function, bench.put(np.full((rows, width), -1024.0)), None, bench.master(rows, width))


@case
def activation_gradient(ops, bench, rows, width):
    for function in FUNCTIONS:
        dy, wide = bench.new(rows, width), bench.new(rows, 2 * width)
        ops.activation_gradient(function, bench.new(rows, 2 * width), wide, wide, bench.master(width))
        ops.activation_gradient(function, bench.master(rows, width), dy, dy)
        ops.activation_gradient(
            function, bench.new(rows, width), bench.new(rows, width), bench.new(rows, width)
        )


@case
def shift_scale(ops, bench, rows, width):
    for shift, scale in product((None, bench.master(width)), (None, bench.master(2 * width))):
        ops.shift_scale(bench.new(rows, 2 * width), shift, scale, bench.new(rows, 2 * width))


@case
def softmax(ops, bench, rows, width):
    for sizes, log in product(blocks_of(width), (False, True)):
        ops.softmax(bench.master(rows, width), sizes, bench.new(rows, width), log)


@case
def softmax_gradient(ops, bench, rows, width):
    for sizes in blocks_of(width):
        ops.softmax_gradient(bench.new(rows, width), bench.new(rows, width), sizes, bench.new(rows, width))


def sums(bench, rows, width):
    for terms, dtype, keep in (
        (rows, np.float32, 0),
        (rows, np.float64, 1),
        (20011 // width + 600, np.float32, 0.5),
    ):
        yield terms, None, bench.new(width, dtype=dtype), keep
    yield rows, np.float64, bench.new(width, dtype=np.float64), 0.1


@case
def column_sums(ops, bench, rows, width):
    for terms, dtype, out, keep in sums(bench, rows, width):
        ops.column_sums(bench.new(terms, width, dtype=dtype), out, keep)
        ops.column_sums(
            bench.new(terms, width, dtype=dtype), out, 1, bench.new(terms, width, dtype=dtype), -0.3
        )


@case
def row_sums(ops, bench, rows, width):
    for terms, dtype, out, keep in sums(bench, rows, width):
        ops.row_sums(bench.new(width, terms, dtype=dtype), out, keep)
        ops.row_sums(bench.new(width, terms, dtype=dtype), out, 1, bench.new(width, terms, dtype=dtype), -0.3)


def convolutions(bench, rows, width):
    """The geometry is compiled in, so the sizes share two; test_images.py draws more."""
    depth = 3 if width % 2 else 8  # which is moved in whole runs
    windows = Windowing((5, 7, depth), (2, 3, depth), (3, 2, 1), (2, 1, 0))
    return (
        bench.new(rows, prod(windows.shape)),
        windows,
        bench.new(rows * prod(windows.counts), prod(windows.size)),
    )


@case
def unfold(ops, bench, rows, width):
    ops.unfold(*convolutions(bench, rows, width))


@case
def fold(ops, bench, rows, width):
    ops.fold(*reversed(convolutions(bench, rows, width)))


def poolings(bench, rows):
    """Small whole numbers make many ties."""
    windows = Windowing((5, 7, 4), (2, 3, 2), (3, 2, 1))
    for average, rectified, biases in (
        (True, False, 0),
        (False, False, 0),
        (False, True, 0),
        (False, True, 4),
        (False, True, 140),
    ):
        x, y = bench.put(bench.random.integers(-3, 3, (rows, 140))), bench.new(rows, prod(windows.counts))
        bias = bench.put(bench.random.integers(-2, 2, biases), np.float32) if biases else None
        yield x, Pooling(windows, average, rectified), bias, y


@case
def pool(ops, bench, rows, width):
    for arguments in poolings(bench, rows):
        ops.pool(*arguments)


@case
def pool_gradient(ops, bench, rows, width):
    for x, pooling, bias, y in poolings(bench, rows):
        ops.pool(x, pooling, bias, y)
        ops.pool_gradient(x, y, bench.new(*y.shape), pooling, bias, bench.new(*x.shape))


@case
def repeat_edges(ops, bench, rows, width):
    ops.repeat_edges(bench.new(9 * rows, width), bench.rows(rows, 9), 2, bench.new(9 * rows, width))


@case
def repeat_edges_gradient(ops, bench, rows, width):
    ops.repeat_edges_gradient(bench.new(9 * rows, width), bench.rows(rows, 9), 2, bench.new(9 * rows, width))


@case
def trim(ops, bench, rows, width):
    for margins, shortest in (([1, 2], 0), ([3, 1], 6)):
        ops.trim(bench.rows(rows, 9), margins, shortest, bench.put(np.zeros((rows, 9)), np.int64))


@case
def mask(ops, bench, rows, width):
    ops.mask(bench.new(2 * rows, width), bench.rows(rows, 2), bench.new(2 * rows, width))


@case
def batch_moments(ops, bench, rows, width):
    for batch in (None, bench.put(bench.random.random((2, width)) * [[1], [99]], np.float64)):
        variance = bench.put(bench.random.random(width), np.float32)
        moments = Moments(bench.master(width), variance, bench.master(width), bench.master(width))
        ops.batch_moments(batch, bench.rows(rows, 2), 3, 0.1, moments)


@case
def batch_norm_gradient(ops, bench, rows, width):
    x, dy, dx = (bench.new(2 * rows, 3 * width) for _ in range(3))
    batch = bench.new(2, width, dtype=np.float64)
    ops.batch_norm_gradient(
        x,
        dy,
        batch,
        bench.rows(2 * rows, 2),
        bench.rows(rows, 2),
        bench.master(width),
        bench.master(width),
        dx,
    )


@case
def dropout(ops, bench, rows, width):
    for step, salt in ((0, 0), (2, 7)):
        ops.dropout(
            bench.new(rows, width), bench.cursor(np.arange(3), step), salt, 0.3, bench.new(rows, width)
        )
    for rate, bias in ((0.3, bench.master(width)), (0, bench.master(1))):
        joining, y = Joining(bias, 0.5, bench.new(rows, width), 0.25), bench.new(rows, width)
        ops.dropout(y, bench.cursor(np.arange(3), 1), 5, rate, y, joining)


def filters(bench, chunks, width):
    for taps, left, spacing in ((1, 0, 1), (4, 2, 1), (3, 2, 2)):
        x, y = bench.new(chunks * (2 + taps), width), bench.new(chunks * 3, width)
        yield x, y, bench.rows(chunks, 2 + taps, spacing), bench.master(taps, width), left


@case
def depthwise_conv(ops, bench, rows, width):
    for x, y, batch, taps, left in filters(bench, rows, width):
        ops.depthwise_conv(x, batch, taps, left, y)


@case
def depthwise_conv_gradient(ops, bench, rows, width):
    for dx, dy, batch, taps, left in filters(bench, rows, width):
        ops.depthwise_conv_gradient(dy, batch, taps, left, dx)


@case
def depthwise_taps_gradient(ops, bench, rows, width):
    for x, dy, batch, taps, left in filters(bench, rows, width):
        ops.depthwise_taps_gradient(x, dy, batch, left, taps)


@case
def scale_rows(ops, bench, rows, width):
    ops.scale_rows(bench.new(rows, width), bench.master(rows), bench.master(rows, width))


@case
def clamp(ops, bench, rows, width):
    ops.clamp(bench.new(rows, width), -0.5, 0.25, bench.new(rows, width))
    ops.clamp(bench.master(rows), 0.5, np.inf, bench.master(rows))


@case
def inverse_root(ops, bench, rows, width):
    ops.inverse_root(bench.master(rows), bench.master(rows))


@case
def chunk_sums(ops, bench, rows, width):
    for shrinkage in (None, 0, 2.5):
        ops.chunk_sums(bench.new(3 * rows, width), bench.rows(3, rows), shrinkage, bench.new(3 * rows, width))


@case
def chunk_statistics(ops, bench, rows, width):
    for halves in (1, 2):
        ops.chunk_statistics(
            bench.new(3 * rows, width), bench.rows(3, rows), 0.3, bench.new(3, halves * width)
        )


@case
def chunk_statistics_gradient(ops, bench, rows, width):
    for halves in (1, 2):
        x, dy, dx = bench.new(3 * rows, width), bench.new(3, halves * width), bench.new(3 * rows, width)
        ops.chunk_statistics_gradient(x, dy, bench.rows(3, rows), 0.3, dx)


@case
def penalize(ops, bench, rows, width):
    rate, count = (bench.put(np.array([value]), np.float32) for value in (0.25, 4))
    for l1 in (0, 0.5):
        ops.penalize(
            bench.master(rows, width), bench.master(rows, width), rate, count, Penalty(0.5, 0.25, l1)
        )


def cells(bench, rows, width):
    for reverse, peepholes, clip in ((False, bench.master(3 * width), 0.5), (True, None, 0)):
        state = (bench.master(rows, 4 * width), bench.master(rows, width), bench.master(rows, width))
        yield Cell(bench.rows(rows, 1), reverse, *state, peepholes), clip


@case
def lstm_cell(ops, bench, rows, width):
    for cell, clip in cells(bench, rows, width):
        ops.lstm_cell(
            cell, bench.master(rows, 4 * width), bench.master(4 * width), clip, bench.new(rows, width)
        )


@case
def lstm_cell_gradient(ops, bench, rows, width):
    for cell, clip in cells(bench, rows, width):
        terms = None if cell.peepholes is None else bench.new(rows, 3 * width)
        out = CellErrors(
            bench.master(rows, width),
            cell.reverse,
            bench.new(rows, 4 * width),
            bench.new(rows, 4 * width),
            terms,
        )
        ops.lstm_cell_gradient(cell, bench.new(rows, width), clip, 2 * clip, out)


def ids_of(bench, rows, each, beyond):
    return bench.put(bench.random.integers(-1, beyond, (rows, each)), np.float32)


@case
def embed(ops, bench, rows, width):
    for each, mean in ((1, False), (3, False), (3, True)):
        ops.embed(ids_of(bench, rows, each, 7), bench.master(5, width), mean, bench.new(rows, width))


@case
def sum_by_id(ops, bench, rows, width):
    for each, mean, words in ((3, False, 1), (9, False, 300), (3, True, 5)):
        distinct, out = bench.put(np.zeros(rows * each), np.int32), bench.master(rows * each, width)
        ops.sum_by_id(ids_of(bench, rows, each, words), bench.new(rows, width), mean, distinct, out)


@case
def update_rows(ops, bench, rows, width):
    for clip in (None, bench.master(1)):
        value, distinct = (
            bench.master(2 * rows, width),
            bench.put(bench.random.permutation(2 * rows + 1)[:rows] - 1, np.int32),
        )
        operand = value if ops.dtype == np.float32 else ops.zeros(value.shape)
        ops.copy(value, operand)
        ops.update_rows(
            value, operand, distinct, bench.master(rows, width), Update(bench.master(1), 0.3, 0.1, 0, clip)
        )
        ops.copy(operand, bench.new(*value.shape))


def sampled(bench, rows, width):
    bounds = bench.ops.constant(np.linspace(0, 2**32, 12)[1:].astype(np.int64))
    candidates = Candidates(bench.master(width + rows, 1), bounds, bench.master(11))
    labels, weighted = list(bench.targets(rows + 2, 11))[:2]
    batch, targets = bench.rows(rows, 1), Targets(labels.ids, None, weighted.weights if width % 2 else None)
    bench.ops.draw_candidates(bench.cursor(np.arange(3), 2), batch, targets, candidates)
    return candidates, batch, targets


@case
def draw_candidates(ops, bench, rows, width):
    sampled(bench, rows, width)


@case
def sampled_cross_entropy(ops, bench, rows, width):
    logits, totals = (
        (bench.master(rows, width), bench.master(rows), bench.master(11)),
        bench.new(rows, len(Total), dtype=np.float64),
    )
    ops.sampled_cross_entropy(*logits, *sampled(bench, rows, width), totals, bench.new(rows, width))


@case
def add(ops, bench, rows, width):
    ops.add(bench.new(rows, width), bench.new(rows, width), bench.new(rows, width), 0.5, -2)
    ops.add_scaled(bench.new(rows, width + 1)[:, 1:], -0.5, bench.master(rows, width))
    ops.add_scaled(bench.master(width), 2, bench.new(width))
    first = bench.master(width)
    ops.add(first, bench.master(width), first, 3)


@case
def multiply(ops, bench, rows, width):
    ops.multiply(bench.master(rows, width), bench.new(rows, width + 1)[:, 1:], bench.new(rows, width))
    first = bench.new(rows, width)
    ops.multiply(first, bench.new(rows, width), first)


@case
def layer_norm(ops, bench, rows, width):
    norming = LayerNormState(bench.master(width), bench.new(rows, width), bench.master(rows))
    ops.layer_norm(bench.new(rows, width), norming, bench.master(width), 1e-5, bench.new(rows, width))


@case
def layer_norm_gradient(ops, bench, rows, width):
    norming = LayerNormState(bench.master(width), bench.new(rows, width), bench.master(rows))
    ops.layer_norm_gradient(bench.new(rows, width), norming, bench.new(rows, width))


@case
def count_adam_step(ops, bench, rows, width):
    ops.count_adam_step(bench.put(np.array([width - 1]), np.int64), (0.9, 0.999), bench.master(2))


@case
def adam_update(ops, bench, rows, width):
    for clip in (None, bench.master(1)):
        value, square = bench.master(rows, width), bench.put(bench.random.random((rows, width)), np.float32)
        operand = value if ops.dtype == np.float32 else ops.zeros((rows, width))
        corrections = bench.put(np.array([3, 2]), np.float32)
        rule = AdamUpdate(bench.master(1), clip, corrections, 0.25, 0.5, 0.1, (0.9, 0.98), 1e-3)
        ops.adam_update(value, operand, bench.master(rows, width), square, bench.master(rows, width), rule)
        ops.copy(operand, bench.new(rows, width))


@case
def take_columns(ops, bench, rows, width):
    for depth in (1, 3):
        ops.take_columns(
            bench.new(rows, width), bench.random.integers(-1, width, (depth, 9)), bench.new(rows, 9)
        )


@case
def take_rows(ops, bench, rows, width):
    for dtype in (np.float32, np.int32):
        sources = bench.put(bench.random.integers(-5, 5, size=rows), np.int32)
        x = bench.put(bench.random.integers(99, size=(5, width)), dtype)
        for padding in (None, 7):
            ops.take_rows(x, sources, bench.put(np.zeros((rows, width)), dtype), padding)


@case
def forget(ops, bench, rows, width):
    ops.forget(bench.new(rows, width), bench.rows(rows, 1), bench.new(rows, width))


@case
def draw_noise(ops, bench, rows, width):
    for gaussian in (False, True):
        ops.draw_noise(bench.cursor(np.arange(3), 1), gaussian, bench.master(rows, width))


@case
def exceeds(ops, bench, rows, width):
    ops.exceeds(bench.new(rows, width), bench.master(rows, width), bench.new(rows, width))


@case
def sparsify(ops, bench, rows, width):
    value, kept = (
        bench.master(rows, width),
        bench.put(bench.random.integers(2, size=(rows, width)), np.float32),
    )
    operand = value if ops.dtype == np.float32 else ops.zeros(value.shape)
    ops.sparsify(value, operand, kept, bench.put(np.array([0.5]), np.float32), 0.6, 0.1)
    ops.copy(operand, bench.new(rows, width))


@case
def advance(ops, bench, rows, width):
    for step in (-1, 1):
        ops.advance(bench.cursor(np.arange(3), step))


@case
def gather(ops, bench, rows, width):
    for length, offsets, normalised in ((1, [0], 0), (1, [-2, 0, 5], 3), (3, [1, -1], 1)):
        features = ops.constant(bench.random.normal(size=(29, width)).astype(np.float32))
        starts = bench.random.integers(-2, 29, 2 * rows)
        starts[-(rows // 2) :] = 29  # a short last batch
        batch = Rows(bench.put(np.zeros((rows, length)), np.int64), bench.corpus(29))
        shift, scale = (bench.master(normalised * width) if normalised else None for _ in range(2))
        out = bench.new(rows * length, len(offsets) * width)
        ops.gather(features, bench.cursor(starts, 1), batch, offsets, shift, scale, out)
        listed = replace(bench.cursor(bench.random.integers(-1, 29, 2 * rows * length), 1), listed=True)
        batch = Rows(bench.put(np.zeros((rows, length)), np.int64), batch.reach)
        ops.gather(features, listed, batch, offsets, shift, scale, bench.new(*out.shape))


def splices(bench, chunks, width):
    for length, offsets, stride in ((1, [-1, 0, 1], 1), (5, [2, -3, 2], 1), (2, [4], 1), (2, [-2, 0, 1], 3)):
        span = length * stride + sum(context_of(offsets))
        narrow, wide = bench.new(chunks * span, width), bench.new(chunks * length, len(offsets) * width)
        yield narrow, replace(bench.rows(chunks, span), stride=len(offsets) // 3 + 1), offsets, wide, stride


@case
def splice(ops, bench, rows, width):
    for arguments in splices(bench, rows, width):
        ops.splice(*arguments)


@case
def splice_gradient(ops, bench, rows, width):
    for dx, batch, offsets, dy, stride in splices(bench, rows, width):
        ops.splice_gradient(dy, batch, offsets, dx, stride)


@case
def smooth_and_weigh(ops, bench, rows, width):
    plain, _, weighted, _ = bench.targets(rows + 2, width)
    ops.smooth_and_weigh(bench.new(rows, width), bench.rows(rows, 1), plain, 0.25, None)
    ops.smooth_and_weigh(bench.new(rows, width), bench.rows(rows, 1), weighted, 0.5, bench.master(width))


@case
def cross_entropy(ops, bench, rows, width):
    for sizes, targets in product(blocks_of(width), bench.targets(rows + 2, width)):
        for bias, gradient in ((bench.master(width), bench.new(rows, width)), (None, None)):
            logits = bench.master(rows, width)
            bench.buffers.pop()  # the op may overwrite them
            totals = bench.new(rows, len(Total), dtype=np.float64)
            ops.cross_entropy(logits, bias, sizes, bench.rows(rows, 1), targets, totals, gradient)


@case
def squared_error(ops, bench, rows, width):
    for targets, learning in product(bench.targets(rows + 2, width), (False, True)):
        totals, gradient = bench.new(rows, len(Total), dtype=np.float64), bench.new(rows, width)
        ops.squared_error(
            bench.master(rows, width), bench.rows(1, rows), targets, totals, gradient if learning else None
        )
    for targets in bench.targets(rows + 2, width):
        y, totals = (
            bench.put(bench.random.random((rows, width)), np.float32),
            bench.new(rows, len(Total), dtype=np.float64),
        )
        ops.squared_error(
            y, bench.rows(1, rows), replace(targets, log_loss=True), totals, bench.new(rows, width)
        )


@case
def clip_factor(ops, bench, rows, width):
    for limit in (0.5, 1e6):
        ops.clip_factor(
            [bench.master(rows, width), bench.master(width), bench.master(2, 3, 5)], limit, bench.master(1)
        )


@case
def update(ops, bench, rows, width):
    for gradient, clip in (
        (None, None),
        (bench.master(rows, width), None),
        (bench.master(rows, width), bench.master(1)),
    ):
        value = bench.master(rows, width)
        operand = value if ops.dtype == np.float32 else ops.zeros((rows, width))
        rule = Update(
            bench.master(1),
            step=0.3,
            decay=0.1,
            momentum=0.9,
            clip=clip,
            decays_first=rows > 7,
            limit=0.7 * (width % 2),
        )
        ops.update(value, operand, bench.master(rows, width), gradient, rule)
        ops.copy(operand, bench.new(rows, width))


def test_every_op_has_a_case():
    housekeeping = {"zeros", "constant", "write", "read", "_record", "background", "free_memory", "sizer"}
    between_processes = {"all_sum", "all_gather"}  # test_ranks.py runs these on the GPU's path
    on_graphs = set(vars(GraphOps))  # test_graphs.py holds every back end to a reference
    in_stages = set(vars(AttentionOps))  # test_encoders.py holds every back end to PyTorch
    drawn = {"augment"}  # test_augmentation.py draws its arguments, and compares the back ends
    others = drawn | housekeeping | between_processes | on_graphs | in_stages
    assert set(CASES) == Ops.__abstractmethods__ - others


@pytest.mark.parametrize("backend", [CpuOps, CudaOps])
def test_back_ends_share_their_signatures(backend):
    for name in Ops.__abstractmethods__:
        declared, own = (inspect.signature(getattr(cls, name)).parameters.values() for cls in (Ops, backend))
        first, second = (
            [(each.name, each.default) for each in side if each.name != "self"] for side in (own, declared)
        )
        assert first == second


def run(ops, name, size):
    bench = Bench(ops)
    ops.record(lambda: CASES[name](ops, bench, *size))()
    return bench.buffers


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_op(cuda_ops, name, size):
    for expected, buffer in zip(run(CpuOps(), name, size), run(cuda_ops, name, size), strict=True):
        got = cuda_ops.read(buffer)
        rounding = 2**-8 if buffer.dtype == np.uint16 else 1e-5
        np.testing.assert_allclose(got, expected, rtol=rounding, atol=3e-6 * max(1, np.abs(expected).max()))
        assert np.count_nonzero(cuda_ops.read(buffer.storage())) == np.count_nonzero(got), (
            "padding must stay 0"
        )


def test_products_of_mismatched_sizes_are_refused(ops):
    with pytest.raises(ValueError, match="cannot multiply"):
        ops.record(lambda: ops.matmul(ops.zeros((2, 3)), ops.zeros((4, 5)), ops.zeros((2, 5))))


def test_bfloat16_rounds_to_nearest_even_and_keeps_nan(cuda_ops):
    given = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan], np.float32)
    buffer = cuda_ops.zeros(given.shape, np.uint16)
    cuda_ops.write(given, buffer)
    np.testing.assert_array_equal(cuda_ops.read(buffer), [1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan])
