"""The order in which a pass takes the frames."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Memory
from tnet.engine.plan import FAR_OUTSIDE
from tnet.network import Network

Shape = tuple[int, int]  # chunks in a batch, and frames in a chunk
Random = np.random.Generator | None

WINDOW = 2048  # the most rows in a batch that does not train
_MOST_STREAMS = 32
_LONG_UTTERANCE = 10_000


@dataclass(frozen=True)
class Batches:
    """Steps of one shape. `table` is as `Plan.rewind` takes it, with a row for each step."""

    shape: Shape
    table: NDArray[np.int64]
    capacity: int  # no other order of the same corpus needs more steps

    def frames(self, step: int) -> NDArray[np.int64]:
        """The frame of each output row; some may lie outside the corpus."""
        own = self.table[step]
        return np.ravel(own if own.ndim == 2 else own[:, None] + np.arange(self.shape[1]))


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


def inference_shape(network: Network, offsets: NDArray[np.int64], slice_bytes: int) -> Shape:
    """One of a few shapes, so that few plans are made. A very wide layer is worked a few rows at a time."""
    widest = max(layer.output_width for layer in network.layers)
    rows = min(WINDOW, power_of_two(slice_bytes // widest))
    if network.memory is Memory.NONE:
        return 1, min(rows, power_of_two(offsets[-1]))
    longest = np.diff(offsets).max()
    streams = min(_MOST_STREAMS, rows, power_of_two(offsets[-1] // longest))
    return streams, min(rows // streams, WINDOW // _MOST_STREAMS, power_of_two(longest))


def arrange(memory: Memory, offsets: NDArray[np.int64], shape: Shape, random: Random = None) -> Order:
    """With `random` the order is shuffled: by chunks, or by utterances for a network with a memory."""
    if memory is Memory.NONE:
        return arrange_chunks(np.arange(0, offsets[-1], shape[1]), shape, random)
    utterances = np.flatnonzero(np.diff(offsets))
    if random is not None:
        random.shuffle(utterances)
    starts, lengths = offsets[utterances], np.diff(offsets)[utterances]
    if memory is Memory.PAST:
        return Order.of(_streams(starts, lengths, shape))
    groups = _whole_utterances(starts, lengths, shape[0])
    turns = np.repeat(np.arange(len(groups)), [len(each.table) for each in groups])
    return Order(groups, turns if random is None else random.permutation(turns))


def arrange_chunks(starts: NDArray[np.int64], shape: Shape, random: Random) -> Order:
    chunks = shape[0]
    if random is not None:
        random.shuffle(starts)
    table = np.pad(starts, (0, -len(starts) % chunks), constant_values=FAR_OUTSIDE).reshape(-1, chunks)
    return Order.of(Batches(shape, table, len(table)))


def _streams(starts: NDArray[np.int64], lengths: NDArray[np.int64], shape: Shape) -> Batches:
    """Each utterance follows at once on the stream that ends first, so only the streams' ends are padding."""
    streams, length = shape
    ends, placed = [(0, stream) for stream in range(streams)], []
    for frames in lengths.tolist():
        placed.append(heapq.heapreplace(ends, (ends[0][0] + frames, ends[0][1])))
    steps, (times, owners) = -(-max(ends)[0] // length), np.transpose(placed)
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    table = np.full(streams * steps * length, -1)
    table[np.repeat(owners * steps * length + times, lengths) + within] = np.repeat(starts, lengths) + within
    capacity = int(lengths.sum() // streams + lengths.max()) // length + 1
    return Batches(shape, table.reshape(streams, steps, length).swapaxes(0, 1), capacity)


def _buckets(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each length, rounded up to one of 1, 2, 3, 4, 6, 8, 12, ..."""
    sizes = np.unique([size for power in range(48) for size in (1 << power, 3 << power)])
    return sizes[np.searchsorted(sizes, lengths)]


def outline(memory: Memory, offsets: NDArray[np.int64], shape: Shape) -> Order:
    """No steps, but the shapes that `arrange` would use."""
    shapes = [shape]
    if memory is Memory.WHOLE:
        sizes, counts = np.unique(_buckets(np.diff(offsets)), return_counts=True)
        shapes = [(min(shape[0], int(count)), int(size)) for size, count in zip(sizes, counts, strict=True)]
    return Order([Batches(each, np.zeros(0, np.int64), 1) for each in shapes], np.zeros(0, np.int64))


def _whole_utterances(starts: NDArray[np.int64], lengths: NDArray[np.int64], streams: int) -> list[Batches]:
    """A chunk for each utterance, in groups of like length."""
    buckets, groups = _buckets(lengths), []
    for size in np.unique(buckets).tolist():
        members, times = buckets == size, np.arange(size)
        table = np.where(times < lengths[members, None], starts[members, None] + times, -1)
        chunks = min(streams, len(table))
        table = np.pad(table, ((0, -len(table) % chunks), (0, 0)), constant_values=-1).reshape(
            -1, chunks, size
        )
        groups.append(Batches((chunks, size), table, len(table)))
    return groups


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
