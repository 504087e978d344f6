"""Text in HDF5 files.

Strings of variable length lie in a heap that has no checksum, and one flipped bit there can make the
library loop for ever. So tnet writes none, and checks the heaps of other files before it reads from them.
"""

import io
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import file_state
from tnet.base.kinds import HDF5_DAMAGE
from tnet.base.spill import Spill

_LISTS = ("names", "speakers", "transcripts", "recordings", "classes", "seqTags", "seq_names")
_HEADER = 16  # bytes, of a heap and of each object in it
_CHUNK_BYTES = 1 << 16


def as_attribute(text: str) -> Any:
    """Give text in the one form outside the heap that h5py reads back as `str`, and not as `bytes`."""
    return np.array(text, h5py.opaque_dtype(np.array(text).dtype))


def read_strings(dataset: h5py.Dataset, part: slice = slice(None)) -> list[str]:
    if dataset.dtype.kind in "iu":
        return [str(number) for number in dataset[part]]
    chosen, texts = range(len(dataset))[part], dataset.asstr("utf-8")
    rows = max(1, 16 * _CHUNK_BYTES // dataset.dtype.itemsize)  # each is padded to the longest
    return [text for at in chosen[::rows] for text in texts[at : min(at + rows, chosen.stop)]]


class StringList:
    """A dataset of fixed-length strings, which is written once the longest is known."""

    def __init__(self) -> None:
        self._parts, self._width, self.count = Spill[int, list[bytes]](), 1, 0

    def extend(self, texts: Sequence[str]) -> None:
        for text in texts:
            if "\0" in text:
                raise TnetError(f"{text!r:.80} holds a zero byte, which an archive cannot store; remove it")
        self._parts[self.count] = encoded = [text.encode() for text in texts]
        self._width, self.count = max([self._width, *map(len, encoded)]), self.count + len(encoded)

    def write(self, file: h5py.File, name: str) -> None:
        dtype, rows = h5py.string_dtype("utf-8", self._width), max(1, _CHUNK_BYTES // self._width)
        dataset = file.create_dataset(
            name, (self.count,), dtype, chunks=(min(rows, self.count),), compression=1, fletcher32=True
        )
        for first, part in self._parts.items():
            for at in range(0, len(part), rows):
                piece = np.array(part[at : at + rows], dtype)
                dataset[first + at : first + at + len(piece)] = piece


class _HeapChecker(io.FileIO):
    """A file that refuses to hand out a heap whose objects do not add up to its size."""

    damaged = False

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        if count >= _HEADER and bytes(buffer[:5]) == b"GCOL\1":
            size = int.from_bytes(buffer[8:_HEADER], "little")
            self.seek(start)
            heap, at = self.read(min(size, os.fstat(self.fileno()).st_size)), _HEADER
            self.seek(start + count)
            while at + _HEADER <= len(heap):
                index, length = struct.unpack_from("<H6xQ", heap, at)
                step = _HEADER + -(-length // 8) * 8 if index else length  # object 0 is the free space
                if not 0 < step <= len(heap) - at:
                    self.damaged = True
                    buffer[:4] = bytes(4)  # which the library refuses
                    break
                at += step
        return count


@lru_cache(maxsize=4096)
def _check_heaps(path: Path, stamp: object) -> None:
    with _HeapChecker(path) as raw:
        # Other faults are reported by whoever needs that part of the file.
        with suppress(*HDF5_DAMAGE), h5py.File(raw, "r") as file:
            for name in file.attrs:
                with suppress(OSError, TypeError):
                    file.attrs[name]
            for name in _LISTS:
                stored = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
                if isinstance(stored, h5py.Dataset) and stored.dtype.kind == "O":
                    for at in range(0, min(len(stored), stored.id.get_storage_size()), 1 << 14):
                        stored[at : at + (1 << 14)]
        if raw.damaged:
            raise OSError("its strings do not fit their heap")


def check_heaps(path: Path) -> None:
    """Refuse a file whose strings would make the library hang. Each state of a file is checked once."""
    _check_heaps(path, file_state(path))
