"""Packs the operands of a product in the order that its tiles read them. Addresses are in bytes.

A packed word is a float32, or two terms in bfloat16. Terms half a run apart are paired, and not neighbours,
so that pairing takes two whole vectors however the matrix lies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from tnet.backends.cpu.matmul.tiles import BAND, DEPTH, HEIGHT, STRIP_BYTES, bfloats, clamped, prefetch
from tnet.backends.cpu.tasks import Matrix
from tnet.backends.cpu.vectors import ZERO, fill
from tnet.base.native.declaring import compiled, instructions
from tnet.base.native.intrinsics import WORD, floats_at
from tnet.base.native.processor import HAS_BF16
from tnet.base.native.simd import WIDTH, by_count, call_llvm, emit_load, emit_store, floats, offset, shuffle

#: In place of the distance to a term's partner: it stays a float32, or is paired with 0.
UNPAIRED, LAST = -1, -2
ROW_BYTES = 4 * (DEPTH + WIDTH + 16)  # of a strip that is packed row by row
GROUP = 16  # AMX takes so many pairs at once, so packed runs of pairs end in zeros up to a multiple
_AHEAD = 8  # rows that are asked of memory before they are packed


@compiled
def run_length(inner: int, pairs: int) -> int:
    """Return how many terms of a sum are taken in one run. Runs are about equal, so the last is no sliver."""
    words = (inner + pairs) >> pairs
    return -(-words // -(-words // DEPTH)) << pairs


@compiled
def group_count(terms: int) -> int:
    """Return how many groups of pairs hold a run."""
    return -(-terms // (2 * GROUP))


@compiled
def place(x: Matrix, matrix: int, row: int, column: int) -> Any:
    """Return the address of an element of a stack of matrices."""
    return np.int64(x.ctypes.data) + matrix * x.strides[0] + row * x.strides[1] + column * x.strides[2]


def _paired(builder: Any, low: Any, high: Any) -> Any:
    """Round two vectors to bfloat16, and interleave them into one vector of pairs."""
    count = low.type.count
    if count > 16:
        halves = [list(range(start, start + 16)) for start in (0, 16)]
        a, b = (_paired(builder, *(shuffle(builder, x, x, half) for x in (low, high))) for half in halves)
        return shuffle(builder, a, b, list(range(count)))
    both = call_llvm(builder, f"x86.avx512bf16.cvtne2ps2bf16.{32 * count}", bfloats(2 * count), high, low)
    both = builder.bitcast(both, ir.VectorType(ir.IntType(16), 2 * count))
    order = [lane + half for lane in range(count) for half in (0, count)]
    return builder.bitcast(shuffle(builder, both, both, order), low.type)


def _words(builder: Any, source: Any, partner: Any, read: Callable[[Any], list[Any]]) -> list[Any]:
    """Return the vectors that `read` gives for an address, paired with those at the partner's."""
    singles = read(source)
    if not HAS_BF16:
        return singles
    before = builder.block
    with builder.if_then(builder.icmp_signed("!=", partner, WORD(UNPAIRED))):
        is_last = builder.icmp_signed("==", partner, WORD(LAST))
        others = read(builder.add(source, builder.select(is_last, WORD(0), partner)))
        others = [builder.select(is_last, vector.type(None), vector) for vector in others]
        pairs, inside = [_paired(builder, *both) for both in zip(singles, others, strict=True)], builder.block
    words = [builder.phi(vector.type) for vector in singles]
    for word, single, pair in zip(words, singles, pairs, strict=True):
        word.add_incoming(single, before)
        word.add_incoming(pair, inside)
    return words


def _copier(lanes: int) -> Any:
    """Make the function that packs `lanes` neighbouring values."""

    @instructions()
    def copy(builder: Any, source: Any, partner: Any, count: Any, target: Any) -> None:
        def emit(mask: Any) -> None:
            (words,) = _words(builder, source, partner, lambda at: [emit_load(builder, at, kind, mask)])
            emit_store(builder, words, target)

        kind = floats(lanes)
        by_count(builder, count, lanes, emit)

    return copy


#: copy(source, partner, count, target) pads with zeros. Of a column's 8 values a strip keeps HEIGHT, and the
#: next copy overwrites the rest.
copy_row, _copy_column = _copier(WIDTH), _copier(8)


def _transposer(terms: int) -> Any:
    """Make the function that packs a transposed operand, `terms` terms at a time."""

    @instructions()
    def transpose(builder: Any, source: Any, partner: Any, stride: Any, count: Any, target: Any) -> None:
        """Turn one or four terms from each of up to eight rows into eight columns of a panel."""

        def read(start: Any) -> list[Any]:
            places = (offset(builder, start, clamped(builder, row, count), stride) for row in range(8))
            rows = [emit_load(builder, place, floats(terms)) for place in places]
            order = [lane % terms + half for half in (0, terms) for lane in range(4)]
            return [shuffle(builder, rows[row], rows[row + 4], order) for row in range(4)]

        rows, halves = (
            _words(builder, source, partner, read),
            ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        )
        for _ in range(2):
            rows = [shuffle(builder, rows[row], rows[row + 2], half) for row in range(2) for half in halves]
        for row, values in enumerate(rows[:terms]):
            emit_store(builder, values, offset(builder, target, row, 4 * WIDTH))

    return transpose


_transpose_one, _transpose_four = _transposer(1), _transposer(4)


@compiled
def _run_part(source: int, step: int, terms: int, pairs: bool, last: int) -> tuple[int, int, int, int]:
    """Return the first term, the distance to a partner, the first word and the word count of part of a run.

    A run is packed in one part, or in two if a `last` term has no partner.
    """
    if not pairs:
        return source, UNPAIRED, 0, terms
    if last:
        return source + (terms - 1) * step, LAST, terms // 2, 1
    return source, terms // 2 * step, 0, terms // 2


@compiled
def pack_panels(
    source: int, down: int, across: int, terms: int, columns: int, pairs: bool, panels: int, pitch: int
) -> None:
    """Pack the right operand into panels of WIDTH columns that lie `pitch` apart."""
    for last in range(1 + (terms & pairs)):
        start, partner, first, words = _run_part(source, down, terms, pairs, last)
        for word in range(words if across == 4 else 0):
            for column in range(0, columns, WIDTH):
                at, row = start + word * down + 4 * column, panels + 4 * WIDTH * (first + word)
                _prefetch_pair(at + _AHEAD * down, partner)
                _prefetch_pair(at + _AHEAD * down + 2 * WIDTH, partner)
                copy_row(at, partner, columns - column, row + column // WIDTH * pitch)
        for column in range(0, 0 if across == 4 else columns, 8):
            at, rest = start + column * across, columns - column
            target = panels + column // WIDTH * pitch + 4 * (WIDTH * first + column % WIDTH)
            for word in range(0, words - 3, 4):
                ahead = at + (_AHEAD + (word >> 1 & 6)) * across + 4 * word
                _prefetch_pair(ahead, partner)
                _prefetch_pair(ahead + across, partner)
                _transpose_four(at + 4 * word, partner, across, rest, target + 4 * WIDTH * word)
            for word in range(words & ~3, words):
                _transpose_one(at + 4 * word, partner, across, rest, target + 4 * WIDTH * word)
    words = (terms + 1) // 2
    for panel in range(-(-columns // WIDTH) if pairs else 0):
        fill(floats_at(panels + panel * pitch + 4 * WIDTH * words, -words % GROUP * WIDTH), ZERO)


@compiled
def _prefetch_pair(address: int, partner: int) -> None:
    prefetch(address)
    if partner > 0:
        prefetch(address + partner)


@compiled
def pack_strips(source: int, across: int, terms: int, rows: int, pairs: bool, strips: int) -> None:
    """Pack a band of a transposed left operand into strips of HEIGHT rows."""
    for last in range(1 + (terms & pairs)):
        start, partner, first, words = _run_part(source, across, terms, pairs, last)
        for word in range(words):
            for row in range(0, BAND + 1, 16):
                _prefetch_pair(start + (word + 2 * _AHEAD) * across + 4 * row, partner)
            for strip in range((rows + HEIGHT - 1) // HEIGHT):
                at, target = start + word * across + 4 * HEIGHT * strip, strips + strip * STRIP_BYTES
                _copy_column(at, partner, rows - HEIGHT * strip, target + 4 * HEIGHT * (first + word))


@compiled
def pair_rows(source: int, down: int, terms: int, rows: int, strip: int) -> None:
    """Pack a strip of a left operand that is not transposed into pairs. In float32 it needs no packing."""
    for last in range(1 + (terms & 1)):
        start, partner, first, words = _run_part(source, 4, terms, True, last)
        for row in range(rows):
            for word in range(0, words, WIDTH):
                at = start + row * down + 4 * word
                copy_row(at, partner, words - word, strip + row * ROW_BYTES + 4 * (first + word))
