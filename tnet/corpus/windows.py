"""Dividing a corpus that does not fit in memory into windows: sets of blocks, drawn anew in each epoch."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import total_reach
from tnet.corpus.batching import Order, Random, Shape, arrange, arrange_chunks, cut_long, inference_shape
from tnet.formats.utterances import offsets_of
from tnet.network import Network

log = logging.getLogger(__name__)

_BLOCKS = 128  # in a window; more, if each would be longer than the next
_LONGEST_BLOCK = 16_384


@dataclass(frozen=True)
class Window:
    """Spans of the corpus, which lie one after another in a buffer."""

    blocks: list[tuple[int, int]]  # the frames that a pass takes; rising
    spans: list[tuple[int, int]]  # those, with the context that they read

    @property
    def frames(self) -> int:
        return sum(end - start for start, end in self.blocks)


def smallest_window(network: Network, shape: Shape) -> int:
    return shape[0] * shape[1] * (2 if network.memory else 1) + sum(total_reach(network.layers))


class Windows:
    """Without recurrence a block is any run of frames, read with its context, so that every frame is what it
    is in memory and only an epoch's last batch is short. With recurrence it is whole utterances.
    """

    def __init__(self, network: Network, offsets: NDArray[np.int64], shape: Shape, capacity: int) -> None:
        self._memory, self.shape, self._context = network.memory, shape, total_reach(network.layers)
        self.frames = int(offsets[-1])
        self.capacity, self.whole = min(capacity, self.frames), capacity >= self.frames
        self._block = min(max(1, capacity // _BLOCKS), _LONGEST_BLOCK)
        self.offsets = offsets
        if network.memory and not self.whole:
            self.offsets = cut_long(offsets, capacity // 2, max(1, capacity // max(2, shape[0])))
            if len(self.offsets) > len(offsets):
                log.warning("utterances of over %d frames are cut, to fit data.memory", capacity // 2)

    @classmethod
    def for_scoring(
        cls, network: Network, offsets: NDArray[np.int64], capacity: int, slice_bytes: int, ranks: int = 1
    ) -> "Windows":
        chunks, length = inference_shape(network, offsets, slice_bytes)
        if capacity < offsets[-1] and not network.memory:
            length = min(length, (capacity - sum(total_reach(network.layers))) // ranks)
        return cls(network, offsets, (chunks * ranks, length), capacity)

    def draw(self, random: Random) -> list[Window]:
        if self.whole:
            return [Window([(0, self.frames)], [(0, self.frames)])]
        return self._of_utterances(random) if self._memory else self._of_frames(random)

    def _of_frames(self, random: Random) -> list[Window]:
        batch, (left, right) = self.shape[0] * self.shape[1], self._context
        # A block is whole batches, and long enough to be worth its context.
        wanted = self.capacity if random is None else max(self._block, 4 * (left + right))
        block = max(1, min(wanted, self.capacity - left - right) // batch) * batch
        count = self.capacity // (block + left + right)
        starts = np.arange(0, self.frames, block)
        if random is not None:
            random.shuffle(starts[: self.frames // block])  # a short block stays last
        windows = []
        for first in range(0, len(starts), count):
            own = sorted(starts[first : first + count].tolist())
            blocks = [(start, min(start + block, self.frames)) for start in own]
            spans = [(max(0, start - left), min(end + right, self.frames)) for start, end in blocks]
            windows.append(Window(blocks, spans))
        return windows

    def _of_utterances(self, random: Random) -> list[Window]:
        near = np.searchsorted(self.offsets, np.arange(0, self.frames, self._block))
        blocks = list(pairwise(np.unique(np.append(self.offsets[near], self.frames)).tolist()))
        if random is not None:
            random.shuffle(blocks)
        groups: list[list[tuple[int, int]]] = []
        room = 0
        for start, end in blocks:
            if end - start > room:
                groups.append([])
                room = self.capacity
            groups[-1].append((start, end))
            room -= end - start
        return [Window(sorted(group), sorted(group)) for group in groups]

    def arrange(self, window: Window, random: Random = None) -> Order:
        """The steps over a window, in the rows of its buffer."""
        if self._memory:
            edges = np.searchsorted(self.offsets, window.blocks)
            lengths = np.concatenate([np.diff(self.offsets[first : last + 1]) for first, last in edges])
            return arrange(self._memory, offsets_of(lengths), self.shape, random)
        rows = offsets_of([end - start for start, end in window.spans])[:-1]
        starts = [
            np.arange(row + start - span[0], row + end - span[0], self.shape[1])
            for row, span, (start, end) in zip(rows, window.spans, window.blocks, strict=True)
        ]
        return arrange_chunks(np.concatenate(starts), self.shape, random)
