"""A corpus's frames on the device: all of them for good, or window by window while a thread reads ahead.

Each rank reads its share of the rows from the archives, and gets the rest from the other ranks.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Targets
from tnet.backends.ops import Ops
from tnet.corpus.frames import as_targets, reach_of
from tnet.corpus.labelled import target_kind
from tnet.engine.plan import Frames
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.dataset import Dataset
from tnet.training.data.shards import Window, Windows

Columns = dict[str, NDArray[Any]]
_NO_REACH = np.zeros((0, 2), np.int32)


def _columns(piece: FrameBatch, reach: NDArray[np.int32], blocks: Sequence[int]) -> Columns:
    """The arrays that the ops read."""
    columns = {"features": piece.features.astype(np.float32, copy=False), "reach": reach}
    if target_kind(piece) != "features":
        targets = as_targets(piece, blocks)
        columns |= {name: getattr(targets, name) for name in ("ids", "values", "weights")}
    return {name: column for name, column in columns.items() if column is not None}


def frame_bytes(
    corpus: Dataset, blocks: Sequence[int], listed: bool, augmentation: Augmentation | None = None
) -> tuple[int, int]:
    """What a frame costs when the corpus is held whole, and in a window, which is held twice."""
    stored = sum(
        each.itemsize * prod(each.shape[1:]) for each in _columns(corpus.head, _NO_REACH, blocks).values()
    )
    ordering = 64 if listed else 32  # the tables of a pass's order, while they are made
    ordering += corpus.spelling.bytes_a_frame(corpus.frames) if corpus.spelling else 0
    twice = ceil((2 * stored + ordering) * (augmentation.growth if augmentation else 1))
    return twice if augmentation else stored + ordering, twice


class Loader:
    def __init__(
        self,
        ops: Ops,
        corpus: Dataset,
        blocks: Sequence[int],
        windows: Windows,
        augmentation: Augmentation | None = None,
    ) -> None:
        """`blocks` are those of the softmax. Augmented frames are read again in each epoch."""
        self._ops, self._blocks, self.windows, self._augmentation = ops, blocks, windows, augmentation
        self.spelling = corpus.spelling
        self._corpus = corpus if windows.offsets is corpus.offsets else corpus.cut(windows.offsets)
        self._loaded = threading.Event()  # shared with the feeds that share the buffers
        self._rows = ceil(windows.capacity * (augmentation.growth if augmentation else 1))
        self._stored = _columns(corpus.head, _NO_REACH, blocks)  # with no rows
        columns = self._stored | ({"ids": np.zeros((0, 1), np.int32)} if self.spelling else {})
        self._buffers: dict[str, Array] = {}
        for name, column in columns.items():
            shape = (self._rows, *column.shape[1:])
            self._buffers[name] = ops.zeros((prod(shape),), column.dtype).reshape(shape)  # with no padding
        held_twice = {} if windows.whole and not augmentation else self._buffers
        self._staging = {name: ops.staging(each.shape, each.dtype) for name, each in held_twice.items()}
        placed = {name: self._buffers.get(name) for name in ("ids", "values", "weights")}
        targets = Targets(**placed) if self.spelling else None  # type: ignore[arg-type]
        if target_kind(corpus.head) != "features":
            targets = replace(as_targets(corpus.head, blocks), **placed)  # type: ignore[arg-type]
        said = self.spelling.buffers(ops, windows, self._rows) if self.spelling else None
        self.frames = Frames(
            self._buffers["features"], self._buffers["reach"], targets, windows.offsets, said
        )

    @property
    def can_arrange_ahead(self) -> bool:
        """The CPU has no core to spare for it, and augmentation changes the lengths that it goes by."""
        return not (self._ops.shares_host_memory or self._augmentation)

    def sharing(self, windows: Windows) -> "Loader":
        """The same buffers in another arrangement, for use while this one rests."""
        other = copy.copy(self)
        other.windows = windows
        return other

    def _read(self, window: Window, rows: range, into: Columns, unwanted: Callable[[], bool] = bool) -> None:
        """This rank's share of these rows of the window. `into` begins with the first of them."""
        own = self._ops.ranks.share(len(rows))
        row = own.start
        for piece, reach in self._corpus.read(window.spans, rows[own.start : own.stop]):
            for name, column in _columns(piece, reach, self._blocks).items():
                into[name][row : row + len(reach)] = column
            row += len(reach)
            if unwanted():
                return

    def _landing(self, window: Window) -> tuple[int, Columns]:
        """Where a window is read to. Frames that will be augmented lie last, and then move to the front."""
        first = self._rows - window.frames if self._augmentation and window.seed else 0
        return first, {name: self._staging[name][first : first + window.rows] for name in self._stored}

    def _complete(self, window: Window) -> tuple[Window, int]:
        """Gives the window as it lies in the buffers, and how many rows it fills."""
        staging, rows, (first, columns) = self._staging, window.rows, self._landing(window)
        for column in columns.values():
            self._ops.ranks.fill_in(column)
        if self.spelling and len(window.utterances):
            staging["ids"][first : first + window.frames, 0] = self.spelling.labels(window)
        if self._augmentation and window.seed:
            fewest = self.spelling.fewest_frames[window.utterances] if self.spelling else 1
            random = np.random.default_rng(window.seed)
            lengths = self._augmentation.apply(staging, first, window.lengths, fewest, random)
            window, rows = replace(window, lengths=lengths), int(lengths.sum())
            staging["reach"][:rows] = reach_of(offsets_of(lengths))
        staging["reach"][rows:] = -1
        return window, rows

    def _stage(self, window: Window, unwanted: threading.Event) -> Callable[[], tuple[Window, int]]:
        """Gives what is left for the main thread, since only that one may call MPI."""
        self._read(window, range(window.rows), self._landing(window)[1], unwanted.is_set)
        if self._ops.ranks.size > 1 or unwanted.is_set():
            return partial(self._complete, window)
        completed = self._complete(window)
        return lambda: completed

    def _write_graphs(self, window: Window) -> None:
        if self.spelling and self.frames.transcribed and len(window.utterances):
            self.spelling.write(self._ops, window, self.frames.transcribed)

    def load(self) -> None:
        """Place a corpus that is held whole."""
        if not self._staging and not self._loaded.is_set():
            (window,) = self.windows.draw(None)
            step = self._ops.ranks.size * self._corpus.sources[0].piece_frames
            for first in range(0, window.rows, step):
                rows = range(first, min(first + step, window.rows))
                held = {
                    name: np.empty((len(rows), *each.shape[1:]), each.dtype)
                    for name, each in self._stored.items()
                }
                self._read(window, rows, held)
                for name, column in held.items():
                    self._ops.ranks.fill_in(column)
                    self._ops.write(column, self._buffers[name][first : rows.stop])
            if self.spelling and len(window.utterances):
                self._ops.write(self.spelling.labels(window)[:, None], self._buffers["ids"][: window.frames])
            self._write_graphs(window)
            self._loaded.set()

    def serve(self, windows: Sequence[Window]) -> Iterator[Window]:
        """Each window once it is on the device, where it stays until the next is asked for."""
        if not self._staging:
            self.load()
            yield from windows
            return
        unwanted = threading.Event()
        with ThreadPoolExecutor(1, "tnet-reader") as reader:
            try:
                ahead = reader.submit(self._stage, windows[0], unwanted)
                for following in [*windows[1:], None]:
                    window, rows = ahead.result()()
                    for name, buffer in self._buffers.items():
                        filled = slice(None if name == "reach" else rows)
                        self._ops.write(self._staging[name][filled], buffer[filled])
                    self._write_graphs(window)
                    if following:
                        ahead = reader.submit(self._stage, following, unwanted)
                    yield window
            finally:
                unwanted.set()
