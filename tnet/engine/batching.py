"""The order in which a pass takes the frames."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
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
#: The lengths that utterances are padded to: 1, 2, 3, 4, 6, 8, 12, ...; or eight in each octave, which are
#: multiples of 8 so that a GPU's buffers need no padding of their own.
_SIZES = np.unique([size << power for power in range(48) for size in (1, 3)])
_FINE_SIZES = np.unique([size << power for power in range(3, 48) for size in range(1, 16)])


@dataclass(frozen=True)
class Batches:
    """Steps of one shape. `table` is as `Plan.rewind` takes it, with a row for each step."""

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

    def arrange(self, offsets: NDArray[np.int64], random: Random = None) -> Order:
        """With `random` the order is shuffled: by chunks, or by utterances for a network with a memory."""
        if not self.by_utterance:
            return arrange_chunks(np.arange(0, offsets[-1], self.shape[1]), self.shape, random)
        utterances = np.flatnonzero(np.diff(offsets))
        if random is not None and self.memory:
            random.shuffle(utterances)
        starts, lengths = offsets[utterances], np.diff(offsets)[utterances]
        if self.memory is not Memory.WHOLE:
            return Order.of((self._streams if self.memory else self._chunks)(starts, lengths, random))
        groups = []
        for shape, members in self._groups(lengths):
            times = np.arange(shape[1] * self.timing.stride)
            table = np.where(times < lengths[members, None], starts[members, None] + times, -1)
            batches = _listed(shape, table)
            groups.append(replace(batches, capacity=self._capacity(batches.capacity)))
        turns = np.repeat(np.arange(len(groups)), [len(each.table) for each in groups])
        return Order(groups, turns if random is None else random.permutation(turns))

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

    def _chunks(self, starts: NDArray[np.int64], lengths: NDArray[np.int64], random: Random) -> Batches:
        """Each utterance is padded to whole strides, so that the next begins on one."""
        stride, frames = self.timing.stride, self.shape[1] * self.timing.stride
        ends = np.cumsum(self.timing.strides(lengths + self.timing.gap) * stride)
        table = _placed(starts, lengths, np.append(0, ends[:-1]), -(-ends[-1] // frames) * frames)
        chunks = table.reshape(-1, frames)
        chunks = chunks[chunks.max(axis=1) >= 0]  # a gap may be longer than a chunk
        return _listed(self.shape, chunks if random is None else random.permutation(chunks))

    def _streams(self, starts: NDArray[np.int64], lengths: NDArray[np.int64], random: Random) -> Batches:
        """Each utterance follows at once on the stream that ends first, so padding is left for the ends."""
        streams, length = self.shape[0], self.shape[1] * self.timing.stride
        padded = self.timing.strides(lengths + self.timing.gap) * self.timing.stride
        ends, placed = [(0, stream) for stream in range(streams)], []
        for frames in padded.tolist():
            placed.append(heapq.heapreplace(ends, (ends[0][0] + frames, ends[0][1])))
        steps, (times, owners) = -(-max(ends)[0] // length), np.transpose(placed)
        table = _placed(starts, lengths, owners * steps * length + times, streams * steps * length)
        capacity = int(padded.sum() // streams + padded.max()) // length + 1
        return Batches(self.shape, table.reshape(streams, steps, length).swapaxes(0, 1), capacity)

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


def arrange_chunks(starts: NDArray[np.int64], shape: Shape, random: Random) -> Order:
    chunks = shape[0]
    if random is not None:
        random.shuffle(starts)
    table = np.pad(starts, (0, -len(starts) % chunks), constant_values=FAR_OUTSIDE).reshape(-1, chunks)
    return Order.of(Batches(shape, table, len(table)))


def _listed(shape: Shape, chunks: NDArray[np.int64]) -> Batches:
    padded = np.pad(chunks, ((0, -len(chunks) % shape[0]), (0, 0)), constant_values=-1)
    return Batches(shape, padded.reshape(-1, shape[0], chunks.shape[1]), len(padded) // shape[0])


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
