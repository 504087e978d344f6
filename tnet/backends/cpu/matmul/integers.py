"""Multiplies by large frozen weights in 8-bit integers, which is two to four times as fast as in float32.

Each run of a row, and of a column of the weights, is rounded on a scale of its own, so that the few huge
channels of a transformer coarsen only their neighbours. A row's result does not depend on the other rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from tnet.backends.cpu.matmul.tiles import clamped, emit_prefetch, fused
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.threads import CACHE_LINE
from tnet.backends.cpu.vectors import ROUNDER, ZERO, extremes
from tnet.base.native.declaring import compiled, instructions
from tnet.base.native.intrinsics import WORD, line, part
from tnet.base.native.processor import HAS_VNNI, WIDE
from tnet.base.native.simd import LANES, call_llvm, emit_load, emit_store, floats, offset, splat

#: Without VNNI the same integers are held in 16 bits, whose products cannot saturate.
_TERM = np.dtype(np.int8 if HAS_VNNI else np.int16)
_RUN, _LEAST_SIDE = 128, 384  # terms on one scale; and the side below which rounding costs what it gains
_HEIGHT, _VECTORS = 6, 4 if WIDE else 2  # of the tile that stays in registers
_WIDTH, _RUN_WORDS = _VECTORS * LANES, _RUN * _TERM.itemsize // 4
_BAND = 16 * _HEIGHT  # rows in an item
_INT = ir.IntType(32)
_SUMS, _FLOATS = ir.VectorType(_INT, LANES), floats(LANES)
_LEVELS, _SIGNED_LEVELS, _TINY = np.float32(254), np.float32(127), np.float32(1e-30)


class Rounded(NamedTuple):
    """A matrix in integers. A run's product is scale * scale * (the integers' product) + extra * extra."""

    words: Matrix
    factors: Matrix  # the scale and the extra of each run


def suits(a: Matrix, b: Matrix) -> bool:
    """Tell whether a product has the layout of a large linear layer."""
    is_large = b.ndim == 2 and min(b.shape) >= _LEAST_SIDE
    return is_large and not any(side % _RUN for side in b.shape) and a.strides[-1] == b.strides[0] == 4


@compiled
def _whole(value: Any) -> Any:
    return np.int32(np.float32(value + ROUNDER).view(np.int32) - np.float32(ROUNDER).view(np.int32))


@kernel
def _round(first: int, end: int, x: Matrix, terms: Matrix, factors: Matrix, signed: int) -> None:
    """Round rows: weights to -127..127, and inputs to 0..255, where 0.0 is one of the levels."""
    for row in range(first, end):
        for run in range(x.shape[1] // _RUN):
            values, out = part(line(x, row), run * _RUN, _RUN), part(line(terms, row), run * _RUN, _RUN)
            low, high = extremes(values)
            step = (max(high, -low) / _SIGNED_LEVELS if signed else (high - low) / _LEVELS) + _TINY
            inverse, total = np.float32(1) / step, np.int32(0)
            zero = np.int32(0) if signed else _whole(-low * inverse)
            for at in range(_RUN):
                level = np.int32(_whole(values[at] * inverse) + zero)
                out[at], total = level, np.int32(total + level)
            step += ZERO * (high - low)  # so that a NaN at either end shows in the product
            factors[row, 2 * run], factors[row, 2 * run + 1] = step, step * (total if signed else -zero)


def _dot(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    """Add to each of the sums the products of the terms in one word."""
    if HAS_VNNI:
        return call_llvm(builder, f"x86.avx512.vpdpbusd.{32 * LANES}", _SUMS, sums, inputs, weights)
    terms = [builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * LANES)) for words in (inputs, weights)]
    name = "x86.avx512.pmaddw.d.512" if WIDE else "x86.avx2.pmadd.wd"
    return builder.add(sums, call_llvm(builder, name, _SUMS, *terms))


@instructions()
def _tile(builder: Any, left: Any, right: Any, runs: Any, rows: Any, keep: Any, out: Any, ahead: Any) -> None:
    """Compute out = keep * out + left @ right, and meanwhile ask memory for the lines from `ahead` on.

    `left` is the address and the stride of its words and of its factors, `right` the addresses of a panel's,
    and `out` an address and a stride.
    """
    from numba.core import cgutils

    words, stride, factors, factors_stride = cgutils.unpack_tuple(builder, left)
    (panel, panel_factors), (target, target_stride) = (cgutils.unpack_tuple(builder, x) for x in (right, out))
    places = [clamped(builder, row, rows) for row in range(_HEIGHT)]
    tile = [(row, vector) for row in range(_HEIGHT) for vector in range(_VECTORS)]
    targets = {
        at: offset(builder, offset(builder, target, places[at[0]], target_stride), at[1], 4 * LANES)
        for at in tile
    }
    totals = {at: cgutils.alloca_once_value(builder, _FLOATS(None)) for at in tile}
    sums = {at: cgutils.alloca_once(builder, _SUMS) for at in tile}

    def vectors(start: Any, index: Any, pitch: int, kind: Any) -> list[Any]:
        row = offset(builder, start, index, pitch)
        return [emit_load(builder, offset(builder, row, at, 4 * LANES), kind) for at in range(_VECTORS)]

    def repeated(start: Any, index: Any, pitch: int, kind: Any) -> Any:
        return splat(builder, emit_load(builder, offset(builder, start, index, pitch), kind), LANES)

    sources = [offset(builder, words, place, stride) for place in places]
    for address in targets.values():
        emit_prefetch(builder, address)
    with cgutils.for_range(builder, runs) as run:
        for at in tile:
            builder.store(_SUMS(None), sums[at])
        first = builder.mul(run.index, WORD(_RUN_WORDS))
        with cgutils.for_range(builder, builder.add(first, WORD(_RUN_WORDS)), first) as word:
            emit_prefetch(builder, offset(builder, ahead, word.index, CACHE_LINE // 2), locality=2)
            weights = vectors(panel, word.index, 4 * _WIDTH, _SUMS)
            for row, vector in tile:
                if not vector:
                    inputs = repeated(sources[row], word.index, 4, _INT)
                own = sums[row, vector]
                builder.store(_dot(builder, inputs, weights[vector], builder.load(own)), own)
        for row, vector in tile:
            own, column = offset(builder, factors, places[row], factors_stride), 4 * LANES * vector
            total = builder.load(totals[row, vector])
            for extra in (0, 1):
                at = offset(builder, panel_factors, 1, column + 4 * _WIDTH * extra)
                value = emit_load(builder, offset(builder, at, run.index, 8 * _WIDTH), _FLOATS)
                if not extra:
                    value = builder.fmul(value, builder.sitofp(builder.load(sums[row, vector]), _FLOATS))
                factor = repeated(offset(builder, own, extra, 4), run.index, 8, _FLOATS.element)
                total = fused(builder, factor, value, total)
            builder.store(total, totals[row, vector])
    # All loads come before any store, because rows beyond the edge are the last row again.
    with builder.if_then(builder.fcmp_unordered("!=", keep, keep.type(0))):
        for at in tile:
            kept = emit_load(builder, targets[at], _FLOATS)
            builder.store(
                fused(builder, splat(builder, keep, LANES), kept, builder.load(totals[at])), totals[at]
            )
    for at in tile:
        emit_store(builder, builder.load(totals[at]), targets[at])


@compiled
def _row(x: Matrix, row: int) -> tuple[Any, int]:
    """Return a row's address, and the distance to the next."""
    return np.int64(x.ctypes.data) + row * x.strides[0], x.strides[0]


@kernel
def _multiply(
    first: int, end: int, a: Matrix, factors: Matrix, panels: Matrix, scales: Matrix, out: Matrix, keep: float
) -> None:
    """Multiply rounded matrices. An item is a band of rows under one panel."""
    for item in range(first, end):
        panel, band = divmod(item, -(-len(out) // _BAND))
        (words, size), runs = _row(panels, panel), factors.shape[1] // 2
        for row in range(band * _BAND, min(len(out), (band + 1) * _BAND), _HEIGHT):
            left, (target, stride) = (*_row(a, row), *_row(factors, row)), _row(out, row)
            # The first tiles ask for the next panel, a part each.
            ahead = words + size + min(size, row // _HEIGHT * size * CACHE_LINE // (8 * _WIDTH))
            tile = target + 4 * _WIDTH * panel, stride
            _tile(left, (words, _row(scales, panel)[0]), runs, len(out) - row, np.float32(keep), tile, ahead)


def _rounding(x: Matrix, allocate: Callable[..., Matrix], signed: bool) -> tuple[Task, Rounded]:
    rows, width = x.shape
    # One line more, or the rows of a tile would share their sets of the cache.
    terms = allocate((rows, width + CACHE_LINE), _TERM)[:, :width]
    factors = allocate((rows, 2 * width // _RUN), np.float32)
    return _round(rows, width, x, terms, factors, int(signed)), Rounded(terms, factors)


def pack(b: Matrix, allocate: Callable[..., Matrix], run: Callable[[Task], object]) -> Rounded:
    """Round weights now, and give them in panels, each of which is one row of the two matrices."""
    task, (terms, factors) = _rounding(b.T, np.empty, signed=True)
    run(task)

    def in_panels(rows: Matrix) -> Matrix:
        panels = allocate((len(rows) // _WIDTH, rows.shape[1], _WIDTH), rows.dtype)
        panels[...] = rows.reshape(len(panels), _WIDTH, -1).mT
        return panels.reshape(len(panels), -1)

    return Rounded(in_panels(terms.view(np.int32)), in_panels(factors))


def product(a: Matrix, b: Rounded, out: Matrix, keep: float, scratch: Callable[..., Matrix]) -> list[Task]:
    """Return the tasks for out = keep * out + a @ b."""
    task, left = _rounding(a, scratch, signed=False)
    items, cost = len(b.words) * -(-len(a) // _BAND), min(_BAND, len(a)) * _WIDTH * a.shape[1] // 64
    return [task, _multiply(items, cost, *left, *b, out, float(keep))]
