"""A data set's frames on the device: all of them for good, or shard by shard while a thread reads ahead.

Of large data, each rank has only the windows that its part of the batches needs.
"""

import copy
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, starmap
from math import ceil, prod
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Targets
from tnet.backends.ops import Ops
from tnet.components.base import Memory
from tnet.corpus.frames import as_targets
from tnet.corpus.labelled import target_kind
from tnet.engine.batching import Batching, Random
from tnet.engine.plan import Frames
from tnet.speech.frames import FrameBatch
from tnet.training.data.augmentation import Augmentation, narrowed
from tnet.training.data.augmenter import Augmenter
from tnet.training.data.dataset import Dataset
from tnet.training.data.shards import Shard, Shards
from tnet.training.data.shares import Window, held_rows, own_frames, own_utterances
from tnet.training.data.spelling import ShardGraphs

T = TypeVar("T")
Columns = dict[str, NDArray[Any]]
_NO_REACH = np.zeros((0, 2), np.int32)
_ORDER_BYTES, _GRAPH_COPIES = 16, 3  # for each frame, and of the graphs while they are made


def _columns(piece: FrameBatch, reach: NDArray[np.int32], blocks: Sequence[int]) -> Columns:
    """The arrays that the ops read."""
    columns = {"features": piece.features.astype(np.float32, copy=False), "reach": reach}
    if target_kind(piece) != "features":
        targets = as_targets(piece, blocks)
        columns |= {name: getattr(targets, name) for name in ("ids", "values", "weights")}
    return {name: column for name, column in columns.items() if column is not None}


def stored_bytes(dataset: Dataset, blocks: Sequence[int]) -> int:
    """What one frame takes with its targets."""
    columns = _columns(dataset.head, _NO_REACH, blocks).values()
    return sum(column.itemsize * prod(column.shape[1:]) for column in columns)


def frame_bytes(
    dataset: Dataset, blocks: Sequence[int], listed: bool, augmentation: Augmentation | None = None
) -> tuple[int, int]:
    """What a frame costs when the data is held whole, and in a shard, which is also staged on the host."""
    stored = stored_bytes(dataset, blocks)
    ordering = 64 if listed else 32  # the tables of a pass's order, while they are made
    ordering += dataset.spelling.bytes_a_frame(dataset.frames) if dataset.spelling else 0
    whole = stored + (ceil((stored + ordering) * augmentation.growth) if augmentation else ordering)
    return whole, whole + stored


class Loader:
    """Keeps `frames` filled with a data set, or with one shard of it after another."""

    def __init__(
        self,
        ops: Ops,
        dataset: Dataset,
        blocks: Sequence[int],
        shards: Shards,
        augmentation: Augmentation | None = None,
        shared: bool = False,
    ) -> None:
        """`blocks` are those of the softmax. If there is an `augmenter`, apply it to each window.

        The frames are `shared` out among the ranks, if that saves memory.
        """
        self._ops, self.ranks, self.blocks, self.shards = ops, ops.ranks, blocks, shards
        #: The most frames in memory at a time.
        self.rows = held_rows(shards, augmentation, ops.ranks.size if shared else 1)
        self.spelling = dataset.spelling
        self.dataset = dataset if shards.offsets is dataset.offsets else dataset.cut(shards.offsets)
        self._held: list[tuple[int, int]] = []  # the spans in the buffers, which other loaders may share
        self._stored = _columns(dataset.head, _NO_REACH, blocks)  # with no rows
        columns = self._stored | ({"ids": np.zeros((0, 1), np.int32)} if self.spelling else {})
        self._buffers: dict[str, Array] = {}
        for name, column in columns.items():
            shape = (self.rows, *column.shape[1:])
            self._buffers[name] = ops.zeros((prod(shape),), column.dtype).reshape(shape)  # with no padding
        in_turns = not shards.whole or (self.shared and shards.batching.memory is Memory.WHOLE)
        staged = {name: self._buffers[name] for name in self._stored if in_turns}
        self._staging = {name: ops.staging(buffer.shape, buffer.dtype) for name, buffer in staged.items()}
        placed = {name: self._buffers.get(name) for name in ("ids", "values", "weights")}
        targets = Targets(**placed) if self.spelling else None  # type: ignore[arg-type]
        if target_kind(dataset.head) != "features":
            targets = replace(as_targets(dataset.head, blocks), **placed)  # type: ignore[arg-type]
        transcribed = self.spelling.buffers(ops, shards, self.rows, self.rows) if self.spelling else None
        self._plain = Frames(
            self._buffers["features"], self._buffers["reach"], targets, shards.offsets, transcribed
        )
        self.augmenter = augmentation and Augmenter(ops, augmentation, self._plain, shards, self.spelling)
        self.frames = self.augmenter.frames if self.augmenter else self._plain

    @property
    def shared(self) -> bool:
        """Whether this rank holds only its own windows of a shard."""
        return self.rows < self.shards.capacity

    @property
    def loaded_bytes(self) -> int:
        """Return how much of the device's memory `load` has filled."""
        return sum(prod(buffer.shape) * buffer.dtype.itemsize for buffer in self._buffers.values()) * bool(
            self._held
        )

    @property
    def host_bytes(self) -> int:
        """Estimate what passes over the data take on the host: the next window, its graphs, and the order."""
        growth = self.augmenter.augmentation.growth if self.augmenter else 1
        anew = self._staging or (self.augmenter and self.augmenter.augmentation.regroups)
        graphs = (
            _GRAPH_COPIES * self.spelling.bytes_a_frame(self.dataset.frames) if self.spelling and anew else 0
        )
        order = _ORDER_BYTES * self.shards.capacity / self.ranks.size
        return ceil(
            sum(column.nbytes for column in self._staging.values()) + growth * (graphs * self.rows + order)
        )

    @property
    def can_arrange_ahead(self) -> bool:
        """Whether a thread may make the next order during the steps. The CPU has no core to spare for it."""
        return not self._ops.shares_host_memory

    def for_scoring(self, batching: Batching) -> "Loader":
        """Give the same frames as they are, in other batches, for use while this loader rests."""
        other = copy.copy(self)
        other.shards = Shards.for_scoring(batching, self.shards.offsets, self.rows, self.ranks.size)
        other.rows, other.augmenter, other.frames = (
            held_rows(other.shards, None, self.ranks.size if self.shared else 1),
            None,
            self._plain,
        )
        return other

    def windows(
        self, shard: Shard, shuffler: Random = None, changer: Random = None, done: float = 0.0
    ) -> Iterable[Window]:
        """Draw a shard's changes and its order, and give this rank's windows. Any thread may do this.

        `done` is the share of the run.
        """
        shards, augmenter, changed = self.shards, self.augmenter, shard
        if augmenter:
            assert changer
            layout = augmenter.draw_layout(shard, changer)
            changes = augmenter.augmentation.draw_changes(layout, changer, done)
            changed = replace(shard, lengths=layout.lengths)
        order = shards.arrange(changed, shuffler, self.ranks)
        whole = Window(shard, order, range(len(order.turns)))
        if not self.shared:
            return [
                whole._replace(augmented=augmenter.with_graphs(shard, layout, changes))
                if augmenter
                else whole
            ]
        if not shards.by_utterance:
            return [whole._replace(shard=own_frames(shards, shard, order))]

        def window(steps: range, chosen: NDArray[np.int64]) -> Window:
            if not augmenter:
                return Window(shards.narrowed(shard, chosen), order, steps)
            needed, own_layout, own_changes = narrowed(layout, changes, shard.lengths, chosen)
            own = shards.narrowed(shard, needed)
            return Window(own, order, steps, augmenter.with_graphs(own, own_layout, own_changes))

        sizes = shard.lengths
        if augmenter:  # a window must fit in the buffers before and after it is changed
            grown = np.ceil(changed.lengths / augmenter.augmentation.growth).astype(np.int64)
            sizes = np.maximum(layout.sources(shard.lengths), grown)
        return starmap(window, own_utterances(shards, order, changed.lengths, sizes, self.rows))

    def _pieces(self, shard: Shard) -> Iterator[tuple[slice, Columns]]:
        """Read a shard piece by piece, each with its rows."""
        row = 0
        for piece, reach in self.dataset.read(shard.spans):
            yield slice(row, row + len(reach)), _columns(piece, reach, self.blocks)
            row += len(reach)

    def _transcripts(self, shard: Shard) -> ShardGraphs | None:
        if not (self.spelling and len(shard.utterances)):
            return None
        return self.spelling.graphs(shard.utterances[:, None].tolist(), shard.lengths)

    def _complete(self, shard: Shard, graphs: ShardGraphs | None) -> None:
        """Mark the rows that a shard leaves unused, and write its transcripts."""
        if shard.rows < (rows := self._buffers["reach"].shape[0]):
            self._ops.write(
                np.full((rows - shard.rows, 2), -1, np.int32), self._buffers["reach"][shard.rows :]
            )
        if graphs and self.spelling and self._plain.transcribed:
            graphs.write(self._ops, self._plain.transcribed)
            self._ops.write(self.spelling.labels(shard)[:, None], self._buffers["ids"][: shard.frames])

    def _stage(self, shard: Shard, unwanted: threading.Event) -> ShardGraphs | None:
        """Read a shard into the staging buffers, and make its graphs."""
        for rows, columns in self._pieces(shard):
            if unwanted.is_set():
                return None
            for name, column in columns.items():
                self._staging[name][rows] = column
        return self._transcripts(shard)

    def _fill(self, shard: Shard) -> None:
        """Read a shard straight into the buffers, unless it is there already."""
        if not self._held or self._held != shard.spans:
            self._held.clear()
            for rows, columns in self._pieces(shard):
                for name, column in columns.items():
                    self._ops.write(column, self._buffers[name][rows])
            self._complete(shard, self._transcripts(shard))
            self._held += shard.spans

    def load(self) -> None:
        """Put a data set that is held whole on the device, if it is not there yet."""
        if self.shards.whole and not self.shared:
            self._fill(*self.shards.draw(None))

    def serve(
        self, items: Iterable[T], shard_of: Callable[[T], Shard] = lambda item: cast(Shard, item)
    ) -> Generator[T, None, None]:
        """Give each item once its shard is on the device, where that stays until the next is asked for."""
        if not self._staging:
            for item in items:
                self._fill(shard_of(item))
                yield item
            return
        unwanted, waiting = threading.Event(), iter(items)

        def stage(taken: Iterable[T]) -> list[tuple[T, ShardGraphs | None]]:
            return [(item, self._stage(shard_of(item), unwanted)) for item in taken]

        with ThreadPoolExecutor(1, "tnet-reader") as reader:
            try:
                staged = stage(islice(waiting, 1))
                while staged:
                    item, graphs = staged.pop()
                    shard = shard_of(item)
                    for name, column in self._staging.items() if shard.rows else ():
                        self._ops.write(column[: shard.rows], self._buffers[name][: shard.rows])
                    self._complete(shard, graphs)
                    following = reader.submit(stage, islice(waiting, 1))
                    yield item
                    staged = following.result()
            finally:
                unwanted.set()
