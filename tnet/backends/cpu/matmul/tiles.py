"""Emits the vector instructions of a matrix product. Addresses and strides are in bytes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir

from tnet.backends.cpu.threads import CACHE_LINE
from tnet.base.native.declaring import instructions
from tnet.base.native.intrinsics import WORD, pointer
from tnet.base.native.processor import WIDE
from tnet.base.native.simd import (
    FLOAT,
    INDEX,
    LANES,
    WIDTH,
    by_count,
    call_llvm,
    emit_load,
    emit_store,
    floats,
    offset,
    splat,
)

#: The tile of the output that stays in registers: its rows, and the most registers in a row. A panel is one
#: vector wide.
HEIGHT, MOST_VECTORS = (8, 3) if WIDE else (6, 2)
#: The most that is packed at once: words, columns of the right operand, and rows of a transposed left one.
DEPTH, BREADTH, BAND = 256, 128 * MOST_VECTORS, 48
PANEL_BYTES = 4 * WIDTH * (DEPTH + 1)  # one row more, or all panels would share their sets of the cache
STRIP_BYTES = 4 * HEIGHT * DEPTH + 64


class _Bfloat(ir.Type):  # type: ignore[misc]
    """Names LLVM's bfloat type, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _Bfloat()


def bfloats(count: int) -> Any:
    return ir.VectorType(_BFLOAT, count)


def _least(builder: Any, x: Any, y: Any) -> Any:
    return call_llvm(builder, "smin.i64", WORD, x, y)


def clamped(builder: Any, index: int, count: Any) -> Any:
    """Return min(index, count - 1): rows beyond the edge repeat the last, so nothing outside is read."""
    return _least(builder, WORD(index), builder.sub(count, WORD(1))) if index else WORD(0)


def fused(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """Emit x * y + z as a fused multiply-add."""
    return call_llvm(builder, f"fmuladd.v{x.type.count}f32", x.type, x, y, z)


def _dot_pairs(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """Do as `fused` does, where each word of x and y is two terms in bfloat16."""
    x, y = (builder.bitcast(words, bfloats(32)) for words in (x, y))
    return call_llvm(builder, "x86.avx512bf16.dpbf16ps.512", z.type, z, x, y)


def emit_prefetch(builder: Any, address: Any, locality: int = 3) -> None:
    """Ask for a line: with `locality` 3 for the first cache, and with 2 for the second."""
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, INDEX(0), INDEX(locality), INDEX(1))


@instructions()
def prefetch(builder: Any, address: Any) -> None:
    emit_prefetch(builder, pointer(builder, address, ir.IntType(8)))


@instructions("int64")
def packing_space(builder: Any, _: Any) -> Any:
    """Return the address of space on the thread's stack for the panels, and then the strips."""
    from numba.core import cgutils

    space = cgutils.alloca_once(
        builder, ir.IntType(8), BREADTH // WIDTH * PANEL_BYTES + BAND // HEIGHT * STRIP_BYTES
    )
    space.align = 64
    return builder.ptrtoint(space, WORD)


def _tile(multiply: Callable[..., Any]) -> Any:
    """Make the micro-kernel that multiplies one tile with the instruction `multiply`."""
    kind = floats(LANES)

    @instructions()
    def multiply_tile(
        builder: Any,
        panels: Any,
        left: Any,
        down: Any,
        across: Any,
        words: Any,
        keep: Any,
        out: Any,
        stride: Any,
        rows: Any,
        columns: Any,
        patches: Any,
    ) -> None:
        """Compute out = keep * out + left @ right, within `rows` and `columns`. Each sum takes its terms in
        order.

        `panels` is a tuple, with the place in a panel of each register's columns of `right`. `patches` are
        asked of memory meanwhile, a row at a time, because many requests at once stall the arithmetic.
        """
        from numba.core import cgutils

        halves = cgutils.unpack_tuple(builder, panels)
        places = [clamped(builder, row, rows) for row in range(HEIGHT)]
        sources = [offset(builder, left, row, down) for row in places]
        starts = [offset(builder, out, row, stride) for row in places]
        sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in places] for _ in halves]
        coming = [cgutils.unpack_tuple(builder, patch) for patch in cgutils.unpack_tuple(builder, patches)]
        rounds = HEIGHT if coming else 1
        round_length = builder.udiv(builder.add(words, WORD(rounds - 1)), WORD(rounds))

        def add_term(term: Any) -> None:
            right = [emit_load(builder, offset(builder, half, term, 4 * WIDTH), kind) for half in halves]
            for source, *totals in zip(sources, *sums, strict=True):
                factor = splat(
                    builder, emit_load(builder, offset(builder, source, term, across), FLOAT), LANES
                )
                for vector, total in zip(right, totals, strict=True):
                    builder.store(multiply(builder, factor, vector, builder.load(total)), total)

        with cgutils.for_range(builder, WORD(rounds)) as outer:
            for start, step, length in [(out, stride, WORD(4 * LANES * len(halves))), *coming]:
                with cgutils.for_range_slice(builder, WORD(0), length, WORD(CACHE_LINE)) as (at, _):
                    emit_prefetch(builder, offset(builder, builder.add(start, at), outer.index, step))
            first = builder.mul(outer.index, round_length)
            with cgutils.for_range(
                builder, _least(builder, builder.add(first, round_length), words), first
            ) as inner:
                add_term(inner.index)

        def finish(half: int, mask: Any) -> None:
            targets = [offset(builder, start, half, 4 * LANES) for start in starts]
            # All loads come before any store, because rows beyond the edge are the last row again.
            with builder.if_then(builder.fcmp_unordered("!=", keep, FLOAT(0))):
                for target, total in zip(targets, sums[half], strict=True):
                    kept, factor = emit_load(builder, target, kind, mask), splat(builder, keep, LANES)
                    builder.store(fused(builder, factor, kept, builder.load(total)), total)
            for target, total in zip(targets, sums[half], strict=True):
                emit_store(builder, builder.load(total), target, mask)

        for half in range(len(halves)):
            by_count(builder, builder.sub(columns, WORD(half * LANES)), LANES, partial(finish, half))

    return multiply_tile


multiply_tile, multiply_pairs = _tile(fused), _tile(_dot_pairs)
