"""The order in which a pass takes the frames."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.backends.ranks import ALONE, Ranks
from tnet.components.base import Memory, walk
from tnet.components.network import Network
from tnet.components.timing import Timing
from tnet.engine.plan import FAR_OUTSIDE

Shape = tuple[int, int]  # chunks in a batch, and outputs in a chunk
Random = np.random.Generator | None

_ENOUGH_ROWS = 2048  # in a batch that does not train; more are taken only where they are cheap in memory
#: With more multiplications in a batch of whole utterances, padding costs the CPU more than products gain.
_CPU_BATCH_PRODUCTS, _FEWEST_CPU_ROWS = 1 << 29, 256
_MOST_STREAMS, _MOST_STEPS = 32, 64
_LONG_UTTERANCE = 10_000
_LANES_A_DRAW = 64
#: The lengths that utterances are padded to: 1, 2, 3, 4, 6, 8, 12, ...; or eight in each octave, which are
#: multiples of 8 so that a GPU's buffers need no padding of their own.
_SIZES = np.array(sorted({size << power for power in range(48) for size in (1, 3)}))
_FINE_SIZES = np.array(sorted({size << power for power in range(3, 48) for size in range(1, 16)}))


@dataclass(frozen=True)
class Batches:
    """Steps of one shape. `table` is as `Plan.rewind` takes it, with a rank's chunks for each step."""

    shape: Shape
    table: NDArray[np.int64]
    capacity: int  # no other order of the same corpus needs more steps

    @property
    def steps(self) -> int:
        return len(self.table)

    def frames(self, step: int) -> NDArray[np.int64]:
        """The frames of each chunk; some may lie outside the corpus."""
        own = self.table[step]
        return np.asarray(own if own.ndim == 2 else own[:, None] + np.arange(self.shape[1]))


@dataclass(frozen=True)
class Order:
    groups: list[Batches]
    turns: NDArray[np.int64]  # the group that each step belongs to

    @classmethod
    def of(cls, batches: Batches) -> "Order":
        return cls([batches], np.zeros(len(batches.table), np.int64))

    @classmethod
    def of_frames(cls, table: NDArray[np.int64]) -> "Order":
        """A step for each row of single frames; a negative one is padding."""
        return cls.of(Batches((table.shape[1], 1), np.where(table < 0, FAR_OUTSIDE, table), len(table)))


def power_of_two(at_least: int) -> int:
    return 1 << max(0, int(at_least) - 1).bit_length()


@dataclass(frozen=True)
class Batching:
    """What a batch is: shuffled frames or chunks of them, streams, or whole utterances."""

    shape: Shape  # for whole utterances, only a typical one
    memory: Memory = Memory.NONE
    timing: Timing = field(default_factory=Timing)
    #: If above 0, a batch takes as many whole utterances as fit in so many strides, with their padding.
    budget: int = 0
    #: Without a memory: the data is cut into as many runs as a batch has chunks, and each chunk of a batch
    #: comes from a run of its own. So a rank's part of all batches is one stretch of the data.
    lanes: bool = False

    @classmethod
    def of(cls, network: Network, shape: Shape, budget: int = 0) -> "Batching":
        return cls(shape, Memory.WHOLE if budget else network.memory, network.timing, budget)

    @classmethod
    def for_inference(
        cls, network: Network, offsets: NDArray[np.int64], ops: Ops, whole: bool = False
    ) -> "Batching":
        """One of a few shapes, so that few plans are made. A wide layer takes fewer rows at a time."""
        widest, timing = max(layer.output_width for layer in network.layers), network.timing
        fitting = power_of_two(ops.slice_bytes // widest)
        rows = min(ops.inference_rows, fitting, max(_ENOUGH_ROWS, fitting // 16))
        if network.memory is Memory.NONE and not whole:
            return cls.of(network, (1, min(rows, power_of_two(timing.strides(int(offsets[-1]))))))
        longest = int(np.diff(offsets).max())
        most = _MOST_STREAMS if network.memory is Memory.WHOLE else max(_MOST_STREAMS, rows // _MOST_STEPS)
        streams = min(most, rows, power_of_two(offsets[-1] // longest))
        shape = streams, min(rows // streams, _MOST_STEPS, power_of_two(timing.strides(longest)))
        # A layer that goes frame by frame needs many utterances side by side, however long they are.
        recurrent = any(layer.kind in ("lstm", "recurrent") for layer in walk(network.layers))
        if ops.shares_host_memory:
            weights = sum(parameter.value.size for parameter in network.parameters())
            rows = min(rows, max(_FEWEST_CPU_ROWS, _CPU_BATCH_PRODUCTS // max(1, weights)))
        return cls.of(network, shape, rows if whole or not recurrent else 0)

    @property
    def by_utterance(self) -> bool:
        """Whether batches list their frames, because it matters where an utterance begins."""
        return bool(self.memory) or self.timing.thins or bool(self.timing.gap)

    @property
    def whole(self) -> bool:
        """As a `Plan` takes it."""
        return bool(self.budget) or (self.memory is Memory.WHOLE and self.timing.thins)

    def arrange(self, offsets: NDArray[np.int64], random: Random = None, ranks: Ranks = ALONE) -> Order:
        """Order this rank's part of each batch.

        With `random` the order is shuffled: by chunks, or by utterances for a network with a memory.
        """
        if not self.by_utterance:
            return self.arrange_blocks(np.zeros(1, np.int64), offsets[-1:], random, ranks)
        utterances = np.flatnonzero(np.diff(offsets))
        if random is not None and self.memory:
            random.shuffle(utterances)
        starts, lengths = offsets[utterances], np.diff(offsets)[utterances]
        if self.memory is Memory.PAST:
            return Order.of(self._streams(starts, lengths, ranks))
        if not self.memory:
            return Order.of(self._chunks(starts, lengths, random, ranks))
        groups = []
        for shape, members in self._groups(lengths):
            own, times = (
                _own_part(members, shape[0], ranks)[..., None],
                np.arange(shape[1] * self.timing.stride),
            )
            table = starts[own] + times
            table[times >= np.where(own < 0, 0, lengths[own])] = -1
            groups.append(Batches(shape, table, self._capacity(len(table))))
        turns = np.repeat(np.arange(len(groups)), [group.steps for group in groups])
        return Order(groups, turns if random is None else random.permutation(turns))

    def arrange_blocks(
        self, starts: NDArray[np.int64], lengths: NDArray[np.int64], random: Random, ranks: Ranks
    ) -> Order:
        """Order the chunks of some blocks of frames, which are equally long but for the last."""
        counts = -(-lengths // self.shape[1])
        table = self._dealt(int(counts.sum()), random, ranks)
        padding = table < 0
        skipped = (starts - np.arange(len(starts)) * lengths[0])[table // counts[0]] if starts.any() else 0
        table *= self.shape[1]
        table += skipped
        table[padding] = FAR_OUTSIDE
        return Order.of(Batches(self.shape, table, len(table)))

    def _dealt(self, count: int, random: Random, ranks: Ranks) -> NDArray[np.int64]:
        """Return the numbers of this rank's chunks in each step, of so many in all; -1 is padding."""
        chunks = self.shape[0]
        if not self.lanes:
            return _own_part(np.arange(count) if random is None else random.permutation(count), chunks, ranks)
        lanes, (steps, longer) = np.array(ranks.part(chunks)), divmod(count, chunks)
        table = np.empty((steps + bool(longer), len(lanes)), np.int64)
        table[...] = np.arange(len(table))[:, None]
        if random is not None:
            key = random.integers(1 << 62)
            for draw in np.unique(lanes[lanes < chunks] // _LANES_A_DRAW):
                turns = np.tile(np.arange(steps, dtype=np.int32), (min(chunks, _LANES_A_DRAW), 1))
                np.random.default_rng([key, draw]).permuted(turns, axis=1, out=turns)
                drawn = (lanes // _LANES_A_DRAW == draw) & (lanes < chunks)
                table[:steps, drawn] = turns[lanes[drawn] % _LANES_A_DRAW].T
        table += lanes * steps + np.minimum(lanes, longer)
        table[steps:, lanes >= longer] = table[:, lanes >= chunks] = -1
        return table

    def outline(self, lengths: NDArray[np.int64]) -> Order:
        """The shapes that `arrange` would use for such utterances, with rough capacities and no steps."""
        if self.memory is Memory.WHOLE:
            steps = {shape: -(-len(members) // shape[0]) for shape, members in self._groups(lengths)}
        else:
            steps = {self.shape: -(-int(self.timing.strides(lengths).sum()) // prod(self.shape))}
        nothing = np.zeros(0, np.int64)
        return Order(
            [Batches(shape, nothing, self._capacity(count)) for shape, count in steps.items()], nothing
        )

    def _capacity(self, steps: int) -> int:
        """Other speeds give each epoch other groups, which should not need new plans."""
        return 2 * steps + 2 if self.budget else steps

    def _chunks(
        self, starts: NDArray[np.int64], lengths: NDArray[np.int64], random: Random, ranks: Ranks
    ) -> Batches:
        """Each utterance is padded to whole strides, so that the next begins on one."""
        stride, frames = self.timing.stride, self.shape[1] * self.timing.stride
        padded = self.timing.strides(lengths + self.timing.gap) * stride
        places = np.cumsum(padded) - padded
        firsts, lasts = places // frames, (places + lengths - 1) // frames
        # Only chunks with frames count, and a gap may be longer than a chunk.
        empty = np.cumsum(np.maximum(0, firsts - np.append(0, lasts[:-1] + 1)))
        firsts, lasts, places = firsts - empty, lasts - empty, places - empty * frames
        dealt = self._dealt(int(lasts[-1]) + 1, random, ranks)
        own = (lasts >= dealt.min(where=dealt >= 0, initial=lasts[-1] + 1)) & (firsts <= dealt.max())
        first = firsts.min(where=own, initial=lasts[-1])
        size = (lasts.max(where=own, initial=first) + 2 - first) * frames  # with a last chunk of padding
        chunks = _placed(starts[own], lengths[own], places[own] - first * frames, size).reshape(-1, frames)
        return Batches(self.shape, chunks[np.maximum(dealt - first, -1)], len(dealt))

    def _streams(self, starts: NDArray[np.int64], lengths: NDArray[np.int64], ranks: Ranks) -> Batches:
        """Each utterance follows at once on the stream that ends first, so padding is left for the ends."""
        streams, length = self.shape[0], self.shape[1] * self.timing.stride
        padded = self.timing.strides(lengths + self.timing.gap) * self.timing.stride
        ends, placed = [(0, stream) for stream in range(streams)], []
        for frames in padded.tolist():
            placed.append(heapq.heapreplace(ends, (ends[0][0] + frames, ends[0][1])))
        steps, (times, owners), part = -(-max(ends)[0] // length), np.transpose(placed), ranks.part(streams)
        own, places = (
            (owners >= part.start) & (owners < part.stop),
            (owners - part.start) * steps * length + times,
        )
        table = _placed(starts[own], lengths[own], places[own], len(part) * steps * length)
        capacity = int(padded.sum() // streams + padded.max()) // length + 1
        return Batches(self.shape, table.reshape(len(part), steps, length).swapaxes(0, 1), capacity)

    def _groups(self, lengths: NDArray[np.int64]) -> Iterator[tuple[Shape, NDArray[np.int64]]]:
        """The shapes of batches of whole utterances, each with the utterances that it takes."""
        sizes = _FINE_SIZES if self.budget else _SIZES
        buckets = sizes[np.searchsorted(sizes, self.timing.strides(lengths))]
        if not self.budget:
            for size in np.unique(buckets).tolist():
                members = np.flatnonzero(buckets == size)
                yield (min(self.shape[0], len(members)), size), members
            return
        # From the longest down. A bucket's last batch is filled up with shorter utterances.
        waiting = np.argsort(-buckets, kind="stable")
        while len(waiting):
            size = int(buckets[waiting[0]])
            chunks = min(max(1, self.budget // size), power_of_two(len(waiting)))
            count = -(-np.count_nonzero(buckets[waiting] == size) // chunks) * chunks
            yield (chunks, size), waiting[:count]
            waiting = waiting[count:]


def _own_part(numbers: NDArray[np.int64], chunks: int, ranks: Ranks) -> NDArray[np.int64]:
    """Deal numbers to steps of so many chunks, and return this rank's of each step; -1 is padding."""
    table = np.pad(numbers, (0, -len(numbers) % chunks), constant_values=-1).reshape(-1, chunks)
    if ranks.size == 1:
        return table
    part = ranks.part(chunks)
    own = table[:, part.start : part.stop]
    return np.pad(own, ((0, 0), (0, len(part) - own.shape[1])), constant_values=-1)


def _placed(
    starts: NDArray[np.int64], lengths: NDArray[np.int64], places: NDArray[np.int64], size: int
) -> NDArray[np.int64]:
    """Each utterance's frames from its place on, and -1 elsewhere."""
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    table = np.full(size, -1)
    table[np.repeat(places, lengths) + within] = np.repeat(starts, lengths) + within
    return table


def cut_for_streams(offsets: NDArray[np.int64], streams: int) -> NDArray[np.int64]:
    """Cut utterances that are too long for one stream's share, such as a whole archive without offsets."""
    share = -(-offsets[-1] // streams)
    return cut_long(offsets, max(share, _LONG_UTTERANCE), share)


def cut_long(offsets: NDArray[np.int64], longest: int, share: int) -> NDArray[np.int64]:
    """Utterances of more than `longest` frames become pieces of `share`."""
    long = np.flatnonzero(np.diff(offsets) > longest)
    return np.sort(
        np.concatenate([offsets, *(np.arange(offsets[i] + share, offsets[i + 1], share) for i in long)])
    )
