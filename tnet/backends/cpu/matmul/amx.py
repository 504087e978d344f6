"""Multiplies in bfloat16 on Intel's matrix units (AMX), whose processors' vector dot products are slow.

A tile of the output is four of the units' registers, each 16 rows of 16 sums. The right operand lies in the
same panels as for vectors. Asking for operands ahead gains nothing here.
"""

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from tnet.backends.cpu.matmul.packing import (
    GROUP,
    ROW_BYTES,
    group_count,
    pack_panels,
    pair_rows,
    place,
    run_length,
)
from tnet.backends.cpu.matmul.tiles import PANEL_BYTES, fused
from tnet.backends.cpu.tasks import Matrix, kernel
from tnet.backends.cpu.vectors import ONE
from tnet.base.native.declaring import compiled, instructions
from tnet.base.native.intrinsics import WORD
from tnet.base.native.processor import HAS_AMX
from tnet.base.native.simd import VECTOR, by_count, call_llvm, emit_load, emit_store, offset, splat

#: The side of a tile, which is a panel's width, and the most columns that are packed at once.
SIDE, BREADTH = 32, 768
_PANEL_ROW, _SQUARE = 4 * SIDE, 4 * SIDE * SIDE
_TRANSPOSED = BREADTH // SIDE * PANEL_BYTES  # these three follow the panels
_STRIP = _TRANSPOSED + PANEL_BYTES
_SUMS = _STRIP + SIDE * ROW_BYTES
# Palette 1, and then the bytes of a row and the rows of each of the eight registers.
_SHAPES = bytes([1, *[0] * 15, *[64, 0] * 8, *[0] * 16, *[16] * 8, *[0] * 8])
_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 158, 0x1023, 18
_BYTE = ir.IntType(8)


@cache
def is_granted() -> bool:
    """Ask for the use of AMX, and tell whether it is granted. Linux ends a process that has not asked."""
    if not HAS_AMX or sys.platform != "linux":
        return False
    request = map(ctypes.c_long, (_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA))
    return not ctypes.CDLL(None).syscall(*request)


def _emit(builder: Any, name: str, *operands: Any) -> None:
    """Emit an AMX instruction. Plain numbers among the operands name registers."""
    operands = tuple(_BYTE(operand) if isinstance(operand, int) else operand for operand in operands)
    call_llvm(builder, f"x86.{name}", ir.VoidType(), *operands)


@instructions("int64")
def _begin(builder: Any, _: Any) -> Any:
    """Configure this thread's tile registers, and return the address of scratch space on its stack."""
    from numba.core import cgutils

    shapes = cgutils.alloca_once_value(builder, cgutils.make_bytearray(_SHAPES))
    _emit(builder, "ldtilecfg", builder.bitcast(shapes, cgutils.voidptr_t))
    space = cgutils.alloca_once(builder, _BYTE, _SUMS + _SQUARE)
    space.align = 64
    return builder.ptrtoint(space, WORD)


@instructions()
def _end(builder: Any, _: Any) -> None:
    _emit(builder, "tilerelease")


@instructions()
def _multiply_tile(builder: Any, left: Any, down: Any, along: Any, panel: Any, groups: Any, out: Any) -> None:
    """Multiply a strip by a panel into one tile of sums.

    In a row of `left`, each SIDE words lie `along` after the last.
    """
    from numba.core import cgutils

    for total in range(4):
        _emit(builder, "tilezero", total)
    with cgutils.for_range(builder, groups) as loop:
        rows = offset(builder, left, builder.lshr(loop.index, WORD(1)), along)
        rows = offset(builder, rows, builder.and_(loop.index, WORD(1)), 4 * GROUP)
        right = offset(builder, panel, loop.index, GROUP * _PANEL_ROW)
        for row in range(2):
            _emit(builder, "tileloadd64", 4 + row, offset(builder, rows, GROUP * row, down), down)
            for column in range(2):
                if not row:  # with a hint that leaves the first cache to the strip
                    half = offset(builder, right, column, 4 * GROUP)
                    _emit(builder, "tileloaddt164", 6 + column, half, WORD(_PANEL_ROW))
                _emit(builder, "tdpbf16ps", 2 * row + column, 4 + row, 6 + column)
    for total in range(4):
        corner = offset(builder, out, total // 2 * SIDE + total % 2, 4 * GROUP)
        _emit(builder, "tilestored64", total, corner, WORD(_PANEL_ROW))


@instructions()
def _finish_row(builder: Any, sums: Any, keep: Any, out: Any, columns: Any) -> None:
    """Write out = keep * out + sums for one row of a tile."""

    def emit(mask: Any) -> None:
        total = emit_load(builder, sums, VECTOR)
        with builder.if_else(builder.fcmp_unordered("!=", keep, keep.type(0))) as (kept, new):
            with kept:
                old = emit_load(builder, out, VECTOR, mask)
                emit_store(builder, fused(builder, splat(builder, keep), old, total), out, mask)
            with new:
                emit_store(builder, total, out, mask)

    by_count(builder, columns, SIDE, emit)


@compiled
def _pack_strip(source: int, down: int, across: int, terms: int, rows: int, space: int) -> tuple[int, int]:
    """Pack a strip of the left operand.

    Return the distance between its rows, and between each SIDE words of a row.
    """
    if across == 4:
        pair_rows(source, down, terms, rows, space + _STRIP)
        return ROW_BYTES, _PANEL_ROW
    # A transposed operand is paired as a panel, whose words are then transposed like any floats.
    pack_panels(source, across, 4, terms, rows, True, space + _TRANSPOSED, 0)
    words = GROUP * group_count(terms)
    pack_panels(space + _TRANSPOSED, 4, _PANEL_ROW, SIDE, words, False, space + _STRIP, _SQUARE)
    return _PANEL_ROW, _SQUARE


@kernel
def multiply(
    first: int, end: int, a: Matrix, b: Matrix, out: Matrix, packed: Matrix, keep: float, tall: int, wide: int
) -> None:
    """Multiply matrices. An item is a block of `tall` by `wide` in one matrix of the stack."""
    (_, height, width), inner, (_, down, across) = out.shape, a.shape[2], a.strides
    blocks_down, blocks_across, depth = -(-height // tall), -(-width // wide), run_length(inner, 1)
    space = _begin(0)
    for item in range(first, end):
        matrix, block = divmod(item, blocks_down * blocks_across)
        top, side = block // blocks_across * tall, block % blocks_across * wide
        bottom, columns = min(top + tall, height), min(wide, width - side)
        for term in range(0, inner, depth):
            terms, kept = min(depth, inner - term), ONE if term else np.float32(keep)
            groups, panels, pitch = group_count(terms), space, PANEL_BYTES
            if len(packed):
                panels, pitch = place(packed, matrix, term // depth, side // SIDE), packed.strides[2]
            else:
                right = place(b, matrix, term, side)
                pack_panels(right, b.strides[1], b.strides[2], terms, columns, True, panels, pitch)
            for row in range(top, bottom, SIDE):
                rows = min(SIDE, bottom - row)
                by_row, along = _pack_strip(place(a, matrix, row, term), down, across, terms, rows, space)
                for column in range(0, columns, SIDE):
                    panel = panels + column // SIDE * pitch
                    _multiply_tile(space + _STRIP, by_row, along, panel, groups, space + _SUMS)
                    for tile_row in range(rows):
                        target = place(out, matrix, row + tile_row, side + column)
                        _finish_row(space + _SUMS + tile_row * _PANEL_ROW, kept, target, columns - column)
    _end(0)
