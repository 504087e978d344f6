"""Divides a data set that does not fit in memory into shards, which are drawn anew in each epoch."""

import logging
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ranks import ALONE, Ranks
from tnet.engine.batching import Batching, Order, Random, cut_long
from tnet.speech.frames import offsets_of, runs

log = logging.getLogger(__name__)

_BLOCKS = 128  # in a shard; more, if each would be longer than the next
_LONGEST_BLOCK = 16_384


def _none() -> NDArray[np.int64]:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Shard:
    """The spans of a data set that are in memory together, one after another in a buffer."""

    blocks: list[tuple[int, int]]  # the frames that a pass takes; rising
    spans: list[tuple[int, int]]  # those, with the context that they read
    #: If it is made of whole utterances: their numbers in the data set, and their frames in the buffer.
    utterances: NDArray[np.int64] = field(default_factory=_none, compare=False)
    lengths: NDArray[np.int64] = field(default_factory=_none, compare=False)

    @property
    def frames(self) -> int:
        return sum(end - start for start, end in self.blocks)

    @property
    def rows(self) -> int:
        """Return the number of frames with their context."""
        return sum(end - start for start, end in self.spans)


def smallest_shard(batching: Batching) -> int:
    """Return the fewest frames that a shard needs to hold a batch."""
    chunks, length = batching.shape
    frames = chunks * length * batching.timing.stride
    return frames * (2 if batching.by_utterance else 1) + sum(batching.timing.context)


class Shards:
    """Draws shards of at most `capacity` frames, each made of blocks from all over a data set.

    Without recurrence a block is any run of frames, read with its context, so that streaming changes no frame
    and only an epoch's last batch is short. With recurrence, a stride or augmentation, a block is whole
    utterances.
    """

    def __init__(
        self, batching: Batching, offsets: NDArray[np.int64], capacity: int, augmented: bool = False
    ) -> None:
        self.batching, self.shape = batching, batching.shape
        self.frames = int(offsets[-1])
        self.capacity, self.whole = min(capacity, self.frames), capacity >= self.frames
        self._block = min(max(1, capacity // _BLOCKS), _LONGEST_BLOCK)
        self.offsets, self.by_utterance = offsets, batching.by_utterance or augmented
        if self.by_utterance and not self.whole:
            self.offsets = cut_long(offsets, capacity // 2, max(1, capacity // max(2, self.shape[0])))
            if len(self.offsets) > len(offsets):
                log.warning("utterances of over %d frames are cut, to fit data.memory", capacity // 2)

    @classmethod
    def for_scoring(
        cls, batching: Batching, offsets: NDArray[np.int64], capacity: int, ranks: int = 1
    ) -> "Shards":
        """Make shards for scoring, whose batches are wide enough for all ranks to share."""
        chunks, length = batching.shape
        if capacity < offsets[-1] and not batching.by_utterance:
            length = min(length, (capacity - sum(batching.timing.context)) // ranks)
        shared = replace(batching, shape=(chunks * ranks, length), budget=batching.budget * ranks, lanes=True)
        return cls(shared, offsets, capacity)

    def most_in(self, frames: int, counts: NDArray[np.int64]) -> int:
        """Return a bound on the sum of `counts` over any utterances of so many frames in all."""
        lengths = np.diff(self.offsets)
        densest = np.argsort(-counts / lengths)
        return int(counts[densest][: np.searchsorted(lengths[densest].cumsum(), frames) + 1].sum())

    def most_utterances(self, frames: int) -> int:
        return self.most_in(frames, np.ones(len(self.offsets) - 1, np.int64))

    def draw(self, random: Random) -> list[Shard]:
        """Return the shards of one pass, in the data's own order if `random` is None."""
        everything = [(0, self.frames)]
        if self.by_utterance:
            return [self._holding(everything)] if self.whole else self._of_utterances(random)
        return [Shard(everything, everything)] if self.whole else self._of_frames(random)

    def _holding(self, blocks: list[tuple[int, int]]) -> Shard:
        """Return the shard of blocks that are whole utterances."""
        own = np.concatenate([np.arange(*edges) for edges in np.searchsorted(self.offsets, blocks)])
        return Shard(blocks, blocks, own, self.offsets[own + 1] - self.offsets[own])

    def narrowed(self, shard: Shard, chosen: NDArray[np.int64]) -> Shard:
        """Return the shard of some of a shard's utterances, which are given by their rising places in it."""
        own = shard.utterances[chosen]
        edges = np.setxor1d(self.offsets[own], self.offsets[own + 1])  # neighbours are read together
        spans = list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
        return Shard(spans, spans, own, shard.lengths[chosen])

    def _of_frames(self, random: Random) -> list[Shard]:
        batch, (left, right) = self.shape[0] * self.shape[1], self.batching.timing.context
        # A block is whole batches, and long enough to be worth its context.
        wanted = self.capacity if random is None else max(self._block, 4 * (left + right))
        block = max(1, min(wanted, self.capacity - left - right) // batch) * batch
        count = self.capacity // (block + left + right)
        starts = np.arange(0, self.frames, block)
        if random is not None:
            random.shuffle(starts[: self.frames // block])  # a short block stays last
        shards = []
        for first in range(0, len(starts), count):
            own = sorted(starts[first : first + count].tolist())
            blocks = [(start, min(start + block, self.frames)) for start in own]
            spans = [(max(0, start - left), min(end + right, self.frames)) for start, end in blocks]
            shards.append(Shard(blocks, spans))
        return shards

    def _of_utterances(self, random: Random) -> list[Shard]:
        near = np.searchsorted(self.offsets, np.arange(0, self.frames, self._block))
        blocks = list(pairwise(np.unique(np.append(self.offsets[near], self.frames)).tolist()))
        if random is not None:
            random.shuffle(blocks)
        offsets = offsets_of([end - start for start, end in blocks])
        return [self._holding(sorted(blocks[first:end])) for first, end in runs(offsets, self.capacity)]

    def arrange(self, shard: Shard, random: Random = None, ranks: Ranks = ALONE) -> Order:
        """Return the order of this rank's steps over a shard, in the rows of all its spans."""
        if self.by_utterance:
            return self.batching.arrange(offsets_of(shard.lengths), random, ranks)
        blocks, spans = np.array(shard.blocks), np.array(shard.spans)
        starts = offsets_of(spans[:, 1] - spans[:, 0])[:-1] + blocks[:, 0] - spans[:, 0]
        return self.batching.arrange_blocks(starts, blocks[:, 1] - blocks[:, 0], random, ranks)
