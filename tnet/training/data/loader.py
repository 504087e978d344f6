"""A data set's frames on the device: all of them for good, or shard by shard while a thread reads ahead.

Each rank reads its share of the rows from the archives, and gets the rest from the other ranks.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Targets
from tnet.backends.ops import Ops
from tnet.corpus.frames import as_targets
from tnet.corpus.labelled import target_kind
from tnet.engine.plan import Frames
from tnet.speech.frames import FrameBatch
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.augmenter import Augmenter
from tnet.training.data.dataset import Dataset
from tnet.training.data.shards import Shard, Shards
from tnet.training.data.spelling import ShardGraphs

Columns = dict[str, NDArray[Any]]
_NO_REACH = np.zeros((0, 2), np.int32)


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
    ) -> None:
        """`blocks` are those of the softmax. If there is an `augmenter`, apply it to each shard."""
        self._ops, self._blocks, self.shards = ops, blocks, shards
        self.spelling = dataset.spelling
        self._dataset = dataset if shards.offsets is dataset.offsets else dataset.cut(shards.offsets)
        self._loaded = threading.Event()  # shared with the loaders that share the buffers
        self._stored = _columns(dataset.head, _NO_REACH, blocks)  # with no rows
        columns = self._stored | ({"ids": np.zeros((0, 1), np.int32)} if self.spelling else {})
        self._buffers: dict[str, Array] = {}
        for name, column in columns.items():
            shape = (shards.capacity, *column.shape[1:])
            self._buffers[name] = ops.zeros((prod(shape),), column.dtype).reshape(shape)  # with no padding
        staged = {} if shards.whole else {name: self._buffers[name] for name in self._stored}
        self._staging = {name: ops.staging(buffer.shape, buffer.dtype) for name, buffer in staged.items()}
        placed = {name: self._buffers.get(name) for name in ("ids", "values", "weights")}
        targets = Targets(**placed) if self.spelling else None  # type: ignore[arg-type]
        if target_kind(dataset.head) != "features":
            targets = replace(as_targets(dataset.head, blocks), **placed)  # type: ignore[arg-type]
        transcribed = self.spelling.buffers(ops, shards, shards.capacity) if self.spelling else None
        self._plain = Frames(
            self._buffers["features"], self._buffers["reach"], targets, shards.offsets, transcribed
        )
        self.augmenter = augmentation and Augmenter(ops, augmentation, self._plain, shards, self.spelling)
        self.frames = self.augmenter.frames if self.augmenter else self._plain

    @property
    def can_arrange_ahead(self) -> bool:
        """Whether a thread may make the next order during the steps. The CPU has no core to spare for it."""
        return not self._ops.shares_host_memory

    def unaugmented(self, shards: Shards) -> "Loader":
        """The same frames as they are, in another arrangement, for use while this loader rests."""
        other = copy.copy(self)
        other.shards, other.augmenter, other.frames = shards, None, self._plain
        return other

    def _read(self, shard: Shard, rows: range, into: Columns, unwanted: Callable[[], bool] = bool) -> None:
        """Read this rank's share of these rows of the shard. `into` begins with the first of them."""
        own = self._ops.ranks.share(len(rows))
        row = own.start
        for piece, reach in self._dataset.read(shard.spans, rows[own.start : own.stop]):
            for name, column in _columns(piece, reach, self._blocks).items():
                into[name][row : row + len(reach)] = column
            row += len(reach)
            if unwanted():
                return

    def _transcripts(self, shard: Shard) -> ShardGraphs | None:
        if not (self.spelling and len(shard.utterances)):
            return None
        return self.spelling.graphs(shard.utterances[:, None].tolist(), shard.lengths)

    def _write_transcripts(self, shard: Shard, graphs: ShardGraphs | None) -> None:
        if graphs and self.spelling and self._plain.transcribed:
            graphs.write(self._ops, self._plain.transcribed)
            self._ops.write(self.spelling.labels(shard)[:, None], self._buffers["ids"][: shard.frames])

    def _stage(self, shard: Shard, unwanted: threading.Event) -> ShardGraphs | None:
        """Read this rank's share of a shard into the staging buffers, and make its graphs."""
        self._read(shard, range(shard.rows), self._staging, unwanted.is_set)
        self._staging["reach"][shard.rows :] = -1
        return None if unwanted.is_set() else self._transcripts(shard)

    def load(self) -> None:
        """Put a data set that is held whole on the device, if it is not there yet."""
        if not self._staging and not self._loaded.is_set():
            (shard,) = self.shards.draw(None)
            step = self._ops.ranks.size * self._dataset.sources[0].piece_frames
            for first in range(0, shard.rows, step):
                rows = range(first, min(first + step, shard.rows))
                held = {
                    name: np.empty((len(rows), *each.shape[1:]), each.dtype)
                    for name, each in self._stored.items()
                }
                self._read(shard, rows, held)
                for name, column in held.items():
                    self._ops.ranks.fill_in(column)
                    self._ops.write(column, self._buffers[name][first : rows.stop])
            self._write_transcripts(shard, self._transcripts(shard))
            self._loaded.set()

    def serve(self, shards: Sequence[Shard]) -> Iterator[Shard]:
        """Give each shard once it is on the device, where it stays until the next is asked for."""
        if not self._staging:
            self.load()
            yield from shards
            return
        unwanted = threading.Event()
        with ThreadPoolExecutor(1, "tnet-reader") as reader:
            try:
                staged = reader.submit(self._stage, shards[0], unwanted)
                for shard, following in zip(shards, [*shards[1:], None], strict=True):
                    graphs = staged.result()
                    for name, column in self._staging.items():
                        self._ops.ranks.fill_in(column[: shard.rows])  # only the main thread may call MPI
                        filled = slice(None if name == "reach" else shard.rows)
                        self._ops.write(column[filled], self._buffers[name][filled])
                    self._write_transcripts(shard, graphs)
                    if following:
                        staged = reader.submit(self._stage, following, unwanted)
                    yield shard
            finally:
                unwanted.set()
