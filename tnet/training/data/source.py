"""Reads one archive, whose frames stay on disk until they are asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5.archive import Archive, read_names
from tnet.speech.frames import GROUP_VALUES, FrameBatch


class Source:
    """One archive of a data set. Of several kinds of target it keeps one, and it holds no file open."""

    def __init__(self, path: Path, targets: Sequence[str]) -> None:
        """`targets` are the datasets that will do, by preference. With none, only the features are read."""
        self.path = path
        self._stamp, self._lists = self._read_stamp(), dict[str, list[str]]()
        with Archive(path) as archive:
            self.frames, self.offsets, empty = archive.frames, archive.offsets, archive.read(0, 0)
        kind = next((name for name in targets or ["features"] if name in empty.columns), None)
        if kind is None:
            raise TnetError(f"{path}: the archive has no labels or targets; add them with tnet-pack --labels")
        if not self.frames:
            raise TnetError(f"{path}: the archive has no frames; check how it was made")
        kept = {"features", "weights", kind} | ({"target_weights"} if kind == "target_ids" else set())
        #: No frames, but the columns' types and shapes, the classes and the audio settings.
        self.head = replace(
            empty, columns={key: column for key, column in empty.columns.items() if key in kept}
        )
        values = sum(int(np.prod(column.shape[1:])) for column in self.head.columns.values())
        self.piece_frames = max(1, GROUP_VALUES // max(16, values))

    def _read_stamp(self) -> tuple[int, int, int]:
        with reading(self.path):
            status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    @contextmanager
    def opened(self) -> Iterator["OpenSource"]:
        """Open the archive, and refuse it if it has changed since it was first read."""
        self._check_unchanged()
        try:
            with hdf5.open_hdf5(self.path) as file:
                yield OpenSource(self, file)
        except Exception:
            self._check_unchanged()  # a change explains any other error
            raise
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if self._read_stamp() != self._stamp:
            raise TnetError(f"{self.path}: the archive changed while it was in use; put the old one back")

    def listed(self, name: str) -> list[str]:
        """Return a list such as `speakers`, which is empty if the archive lacks it."""
        if name not in self._lists:
            with Archive(self.path) as archive:
                self._lists[name] = getattr(archive, name)() or []
        return self._lists[name]

    def pieces(self, *names: str, frames: range | None = None) -> Iterator[FrameBatch]:
        """Yield the frames in bounded pieces. By default these are all frames and all columns."""
        frames = range(self.frames) if frames is None else frames
        with self.opened() as file:
            for start in frames[:: self.piece_frames]:
                yield file.piece(start, min(start + self.piece_frames, frames.stop), *names)


class OpenSource:
    """Reads frames from a source's open file."""

    def __init__(self, source: Source, file: h5py.File) -> None:
        self._source = source
        with hdf5.damage_reported(source.path):
            self._datasets = {name: hdf5.member(file, name) for name in (*source.head.columns, "names")}

    def columns(self, start: int, end: int, *names: str) -> dict[str, NDArray[Any]]:
        """Read some frames of the named columns, or of all."""
        with hdf5.damage_reported(self._source.path):
            return {name: self._datasets[name][start:end] for name in names or self._source.head.columns}

    def piece(self, start: int, end: int, *names: str) -> FrameBatch:
        """Read some frames with their utterances' names, which messages need."""
        offsets, stored = self._source.offsets, self._datasets["names"]
        first, last = np.searchsorted(offsets, [start, end - 1], "right") - 1
        with hdf5.damage_reported(self._source.path):
            listed = read_names(stored, range(first, last + 1), len(offsets) - 1)
        return replace(
            self._source.head,
            columns=self.columns(start, end, *names),
            offsets=offsets[first : last + 2].clip(start, end) - start,
            names=listed,
            speakers=None,
            first_frame=int(start - offsets[first]),
        )
