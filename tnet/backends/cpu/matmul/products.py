"""Multiplies matrices.

They are not left to BLAS, whose threads would fight those of the other kernels, whose bits change with their
number, and which is slow on the narrow operands of blocks, filters and time steps.

A block of the right operand is packed into panels that stay in the second cache. Strips of the left one stay
in the first. With `pairs`, packing rounds both to bfloat16; sums are always float32.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tnet.backends.cpu.kernels.sums import column_sums
from tnet.backends.cpu.matmul import amx
from tnet.backends.cpu.matmul.packing import (
    GROUP,
    ROW_BYTES,
    group_count,
    pack_panels,
    pack_strips,
    pair_rows,
    place,
    run_length,
)
from tnet.backends.cpu.matmul.tiles import (
    BAND,
    BREADTH,
    DEPTH,
    HEIGHT,
    MOST_VECTORS,
    PANEL_BYTES,
    STRIP_BYTES,
    multiply_pairs,
    multiply_tile,
    packing_space,
)
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.threads import CACHE_LINE
from tnet.backends.cpu.vectors import ONE
from tnet.base.native.declaring import compiled
from tnet.base.native.simd import LANES, WIDTH


class _Tiling(NamedTuple):
    """Holds a kernel's tile sizes and costs.

    `packing` an element, or `fetching` one that is packed, takes about as long as so many multiplications.
    """

    height: int
    breadth: int
    packing: int
    fetching: int


_VECTORS, _AMX = _Tiling(HEIGHT, BREADTH, 16, 4), _Tiling(amx.SIDE, amx.BREADTH, 128, 32)
_SMALL_OUTPUT, _LONG_SUM = 1 << 17, 4 * DEPTH
#: Equally spaced runs of memory: the first one's address, their distance, their bytes, their number, and how
#: many bytes of the first HEIGHT have been asked for.
Lines = tuple[int, int, int, int, int]
#: HEIGHT of them: the first one's address, their distance and their bytes.
Patch = tuple[int, int, int]
_NOT_PACKED: Matrix = np.zeros((0, 0, 0, 0), np.float32)


@kernel
def _pack(first: int, end: int, b: Matrix, pairs: int, packed: Matrix) -> None:
    """Pack a whole right operand.

    An item is a block of panels. `packed` has the axes matrix, run, panel and word.
    """
    (_, inner, width), (_, down, across), runs = b.shape, b.strides, packed.shape[1]
    depth, blocks = run_length(inner, pairs), -(-width // BREADTH)
    for item in range(first, end):
        (matrix, run), side = divmod(item // blocks, runs), item % blocks * BREADTH
        source, panels = place(b, matrix, run * depth, side), place(packed, matrix, run, side // WIDTH)
        terms, columns = min(depth, inner - run * depth), min(BREADTH, width - side)
        pack_panels(source, down, across, terms, columns, pairs > 0, panels, packed.strides[2])


@compiled
def _coming(x: Matrix, matrix: int, row: int, column: int, rows: int, columns: int) -> Lines:
    """Return the memory lines of a block that will be needed next; none beyond the matrix."""
    rows, columns = min(rows, x.shape[1] - row), min(columns, x.shape[2] - column)
    if x.strides[2] == 4:
        return place(x, matrix, row, column), x.strides[1], 4 * columns, rows, 0
    return place(x, matrix, row, column), x.strides[2], 4 * rows, columns, 0


@compiled
def _share(length: int, count: int, tiles: int) -> int:
    """Return the bytes of a patch's row, for so many tiles to ask for `count` lines of `length` bytes."""
    return CACHE_LINE * -(-length // (CACHE_LINE * max(1, tiles * HEIGHT // max(1, count))))


@compiled
def _next_patch(lines: Lines, most: int) -> tuple[Patch, Lines]:
    """Return what one tile prefetches, at most so many bytes wide, and the lines that remain."""
    start, step, length, count, done = lines
    patch = start + done, step, min(most, length - done) * (count > 0)
    if done + most < length:
        return patch, (start, step, length, count, done + most)
    return patch, (start + HEIGHT * step, step, length, count - HEIGHT, 0)


@compiled
def _in_precision(bf16: int | None, *given: Any) -> None:
    """Multiply a tile in float32 or bfloat16. Numba knows None by its type, so it compiles only one."""
    multiply_tile(*given) if bf16 is None else multiply_pairs(*given)


@compiled
def _tile(bf16: int | None, panels: int, pitch: int, column: int, columns: int, given: Any) -> int:
    """Multiply one tile, and give its width. The last four registers' columns are taken as two and two."""
    first = panels + column // WIDTH * pitch + column % WIDTH * 4
    second = panels + (column + LANES) // WIDTH * pitch + (column + LANES) % WIDTH * 4
    vectors = (columns - column + LANES - 1) // LANES
    if MOST_VECTORS > 2 and vectors > 2 and vectors != 4:
        _in_precision(bf16, (first, second, first + pitch), *given)
        return 3 * LANES
    _in_precision(bf16, (first, second), *given) if vectors > 1 else _in_precision(bf16, (first,), *given)
    return 2 * LANES


@kernel
def _multiply(
    first: int,
    end: int,
    a: Matrix,
    b: Matrix,
    out: Matrix,
    packed: Matrix,
    bf16: int | None,
    keep: float,
    tall: int,
    wide: int,
) -> None:
    """Multiply matrices. An item is a block of `tall` by `wide` in one matrix of the stack."""
    (_, height, width), inner, paired = out.shape, a.shape[2], bf16 is not None
    pairs = int(paired)
    blocks_down, blocks_across, depth = -(-height // tall), -(-width // wide), run_length(inner, pairs)
    space, (_, down, across), stride = packing_space(0), a.strides, out.strides[1]
    strips = space + BREADTH // WIDTH * PANEL_BYTES
    for item in range(first, end):
        matrix, block = divmod(item, blocks_down * blocks_across)
        top, side = block // blocks_across * tall, block % blocks_across * wide
        bottom, columns = min(top + tall, height), min(wide, width - side)
        tiles = -(-columns // (MOST_VECTORS * LANES))
        on_left = _share(4 * depth, HEIGHT, tiles) if across == 4 else 4 * BAND
        for term in range(0, inner, depth):
            terms, kept = min(depth, inner - term), ONE if term else np.float32(keep)
            words, panels, pitch = (terms + pairs) >> pairs, space, PANEL_BYTES
            if len(packed):
                panels, pitch = place(packed, matrix, term // depth, side // WIDTH), packed.strides[2]
                count = columns * (term + depth < inner)
                rights = panels + packed.strides[1], pitch // WIDTH, 4 * words, count, 0
            else:
                right = place(b, matrix, term, side)
                pack_panels(right, b.strides[1], b.strides[2], terms, columns, paired, panels, pitch)
                rights = _coming(b, matrix, term + depth, side, depth, columns)
            on_right = _share(rights[2], rights[3], tiles * -(-(bottom - top) // HEIGHT))
            band, lefts = HEIGHT if across == 4 else BAND, (0, 0, 0, 0, 0)
            for row in range(top, bottom, HEIGHT):
                strip, rows, by_row, by_word = place(a, matrix, row, term), bottom - row, down, across
                starts = across == 4 or (row - top) % BAND == 0
                if starts:
                    below, later = (row + band, term) if rows > band else (top, term + depth)
                    lefts = _coming(a, matrix, below, later, band, depth)
                if across != 4:
                    if starts:
                        pack_strips(strip, across, terms, min(BAND, rows), paired, strips)
                    strip, by_row = strips + (row - top) % BAND // HEIGHT * STRIP_BYTES, 4
                    by_word = 4 * HEIGHT
                elif paired:
                    pair_rows(strip, down, terms, min(HEIGHT, rows), strips)
                    strip, by_row = strips, ROW_BYTES
                column = 0
                while column < columns:
                    left, lefts = _next_patch(lefts, on_left)
                    ahead, rights = _next_patch(rights, on_right)
                    tile = place(out, matrix, row, side + column)
                    given = strip, by_row, by_word, words, kept, tile, stride, rows, columns - column
                    column += _tile(bf16, panels, pitch, column, columns, (*given, (left, ahead)))


def _lengths(total: int, unit: int, most: int) -> set[int]:
    """Return the whole numbers of units that cut `total` into nearly equal parts."""
    units = -(-total // unit)
    return {unit * min(-(-units // parts), most // unit) for parts in range(1, min(units, 128) + 1)}


@cache
def _block(shape: tuple[int, ...], threads: int, is_packed: bool, tiling: _Tiling) -> tuple[int, int]:
    """Choose the block that should finish first.

    Small ones share out evenly, but pack the same operands again.
    """
    (stack, height, width), right = shape, tiling.fetching if is_packed else tiling.packing

    def time(block: tuple[int, int]) -> float:
        tall, wide = block
        blocks = stack * -(-height // tall) * -(-width // wide)
        work = stack * (height + right * -(-height // tall)) * (width + tiling.packing * -(-width // wide))
        # Threads do not start together or run equally fast, so some of a block is always waited for.
        return max(work / blocks * -(-blocks // threads), tall * wide) + tall * wide / 4 * (threads > 1)

    heights = _lengths(height, tiling.height, height + tiling.height)
    widths = _lengths(width, WIDTH, tiling.breadth)
    return min(((tall, wide) for tall in heights for wide in widths), key=time)


def _stack(x: Matrix) -> Matrix:
    """Return `x` with three axes, one of the last two having a stride of 4 bytes.

    The stride of an axis of length 1 means nothing, and may be changed.
    """
    x = x if x.ndim == 3 else x[None]
    strides = [4 if length == 1 else stride for length, stride in zip(x.shape, x.strides, strict=True)]
    if x.dtype != np.float32 or 4 not in strides[1:]:
        raise ValueError("a product needs float32 matrices that are contiguous along one axis")
    return x if 4 in x.strides[1:] else np.lib.stride_tricks.as_strided(x, strides=strides)


def pack(b: Matrix, pairs: bool, allocate: Callable[[tuple[int, ...]], Matrix]) -> tuple[Task, Matrix]:
    """Return the task that packs a right operand for several products to share, and its panels."""
    b = _stack(b)
    (stack, inner, width), depth = b.shape, run_length(b.shape[1], pairs)
    runs, words = -(-inner // depth), GROUP * group_count(depth) if pairs else depth
    packed = allocate((stack, runs, -(-width // WIDTH), (words | 1) * WIDTH))
    return _pack(stack * runs * -(-width // BREADTH), depth * min(width, BREADTH), b, pairs, packed), packed


def product(
    a: Matrix, b: Matrix, out: Matrix, keep: float, threads: int, pairs: bool, packed: Matrix | None = None
) -> Task:
    """Return the task for out = keep * out + a @ b, which reads `b` from `packed` if that is given."""
    a, b, out = map(_stack, (a, b, out))
    tiling = _AMX if pairs and amx.is_granted() else _VECTORS
    (stack, height, width), (tall, wide) = out.shape, _block(out.shape, threads, packed is not None, tiling)
    if width > 1 and out.strides[2] != 4:
        raise ValueError("the output of a product must not be transposed")
    blocks = stack * -(-height // tall) * -(-width // wide)
    cost = (tall + tiling.packing) * wide * a.shape[2] // tiling.packing
    packed = _NOT_PACKED if packed is None else packed
    if tiling is _AMX:
        return amx.multiply(blocks, cost, a, b, out, packed, float(keep), tall, wide)
    return _multiply(blocks, cost, a, b, out, packed, 1 if pairs else None, float(keep), tall, wide)


def matmul(a: Matrix, b: Matrix, out: Matrix, keep: float, threads: int, pairs: bool) -> list[Task]:
    """Return the tasks for a product.

    A small output with very long sums, such as a filter's gradient, is shared out along the sums.
    """
    parts = min(a.shape[-1] // _LONG_SUM, 32)
    if (
        parts < 4
        or out.size > _SMALL_OUTPUT
        or not (a.ndim == 2 and a.flags.f_contiguous and out.flags.c_contiguous)
    ):
        return [product(a, b, out, keep, threads, pairs)]
    partial, ends = np.zeros((parts, *out.shape), np.float32), np.linspace(0, len(b), parts + 1).astype(int)
    tasks = [
        replace(
            product(a[:, first:end], b[first:end], part, 0, -(-threads // parts), pairs),
            concurrent=bool(first),
        )
        for first, end, part in zip(ends[:-1], ends[1:], partial, strict=True)
    ]
    return tasks + column_sums(partial.reshape(parts, -1), out.reshape(-1), keep)
