"""Provides scratch space that the plans of all batch shapes share, since only one of them runs at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops

_ALIGNMENT = 128  # elements, so that every buffer starts on a cache line
#: A new block is at least this part of those of its kind. Smaller ones would suit only the plan that asked
#: for them, and of larger ones too much would stay unused.
_GROWTH = 8
_Kind = tuple[np.dtype[Any], tuple[int, ...]]  # the type, and the width if the rows have padding


@dataclass
class _Block:
    """Holds one allocation, which buffers are cut from."""

    memory: Array
    used: int = 0  # by the current plan, along the first axis


class Arena:
    """Hands out scratch buffers from blocks of memory, which each plan divides up anew.

    A plan that needs more adds blocks and replaces none, so the arena is about as large as its largest plan.
    Padding must stay zero, so matrices that have some share blocks only with others of their width.
    """

    def __init__(self, ops: Ops) -> None:
        self._ops = ops
        self._blocks: dict[_Kind, list[_Block]] = defaultdict(list)
        self.allocated = 0  # bytes
        self.begin()

    def begin(self) -> None:
        """Start on another plan."""
        self.taken: list[Array] = []
        self._held: dict[int, tuple[_Kind, Array]] = {}
        self._free: dict[tuple[_Kind, int], list[Array]] = defaultdict(list)
        self._first_fit = Counter[tuple[_Kind, int]]()  # no earlier block has room for that size
        for blocks in self._blocks.values():
            for block in blocks:
                block.used = 0

    def _carve(self, kind: _Kind, length: int) -> Array:
        """Take `length` elements, or rows of the kind's width, from the first block with room."""
        (dtype, width), blocks = kind, self._blocks[kind]
        room = length if width else -(-length // _ALIGNMENT) * _ALIGNMENT
        place = self._first_fit[kind, room]
        while place < len(blocks) and blocks[place].used + room > blocks[place].memory.shape[0]:
            place += 1
        if place == len(blocks):
            least, before = sum(block.memory.shape[0] for block in blocks) // _GROWTH, self._ops.allocated
            blocks.append(_Block(self._ops.zeros((max(room, least), *width), dtype)))
            self.allocated += self._ops.allocated - before
        self._first_fit[kind, room], block = place, blocks[place]
        block.used += room
        return block.memory[block.used - room :][:length]

    def take(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """Return an uninitialised buffer, which each step must write whole before reading any of it."""
        ops = self._ops
        element = np.dtype(ops.dtype if dtype is None else dtype)
        in_products = len(shape) > 1 and element in (ops.dtype, ops.master_dtype)
        uneven = [length % ops.padding > 0 for length in shape[-2:]] if in_products else [False]
        if any(uneven) and (uneven[0] or len(shape) > 2):
            return ops.zeros(shape, element)
        kind, length = ((element, shape[1:]), shape[0]) if any(uneven) else ((element, ()), prod(shape))
        free = self._free[kind, length]
        piece = free.pop() if free else self._carve(kind, length)
        buffer = piece.reshape(shape, copy=False)
        self.taken.append(buffer)
        self._held[id(buffer)] = kind, piece
        return buffer

    def release(self, buffers: Iterable[Array]) -> None:
        """Let later ops of this step reuse these buffers while they are in the cache.

        Buffers that did not come from `take` are ignored.
        """
        for buffer in buffers:
            if id(buffer) in self._held:
                kind, piece = self._held.pop(id(buffer))
                self._free[kind, piece.shape[0]].append(piece)
