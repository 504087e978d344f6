"""What audio containers say about their own length. Decoders read what there is, so a cut file needs this."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from tnet.base.errors import TnetError, located
from tnet.base.files import reading

_LARGEST = 0xFFFFFFFF
_ARCHIVE_KEY = re.compile(rb"\s*(\S+) RIFF")


#: A program that writes to a pipe puts at least this length into the header.
UNKNOWN_LENGTH = 0x7FFF0000


class _Chunks(NamedTuple):
    """The layout of a container that is a row of named chunks."""

    first: int  # the byte at which they start
    name_bytes: int
    size_bytes: int
    order: Literal["big", "little"]
    alignment: int = 2
    counts_itself: bool = False  # whether a chunk's size includes its name and size


_CHUNKED = {
    b"RIFF": _Chunks(12, 4, 4, "little"),
    b"RF64": _Chunks(12, 4, 4, "little"),
    b"RIFX": _Chunks(12, 4, 4, "big"),
    b"FORM": _Chunks(12, 4, 4, "big"),
    b"riff": _Chunks(40, 16, 8, "little", 8, True),
    b"caff": _Chunks(8, 4, 8, "big", 1),
}
_OVERSTATED_SECONDS = 0.1  # by which the header of an intact WAV may promise too much


def bytes_at(file: IO[bytes], offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


class FilePart(io.RawIOBase):
    """A part of a file as a file of its own, whose first bytes may be replaced by `header`."""

    def __init__(self, file: IO[bytes], start: int, size: int, header: bytes = b"") -> None:
        self._file, self._start, self._size, self._header, self._at = file, start, size, header, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._at))
        data = self._header[self._at :][:count]
        data += bytes_at(self._file, self._start + self._at + len(data), count - len(data))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def _data_chunk(file: IO[bytes], layout: _Chunks, size: int) -> tuple[int, int] | None:
    """Find the byte at which the samples start, and the number of bytes that the header promises."""
    at, header_bytes = layout.first, layout.name_bytes + layout.size_bytes
    while at < size and (header := bytes_at(file, at, header_bytes))[:4].strip(b"\0"):
        length = int.from_bytes(header[layout.name_bytes :], layout.order)
        length, at = max(0, length - header_bytes) if layout.counts_itself else length, at + header_bytes
        if header.startswith((b"data", b"SSND")):
            return at, length
        at += length + -length % layout.alignment
    return None


def checked_pcm(file: IO[bytes], start: bytes) -> Any:
    """Refuse a file that ends before its header says, and mend a WAV header that was never finished."""
    size, kind, data = file.seek(0, os.SEEK_END), start[:4], None
    if kind == b".snd":
        data = int.from_bytes(start[4:8]), int.from_bytes(start[8:12])
    elif kind in _CHUNKED:
        data = _data_chunk(file, _CHUNKED[kind], size)
    if not data:
        return file
    at, length = data
    is_known = length < UNKNOWN_LENGTH
    if kind == b"RF64" and start[12:16] == b"ds64":
        length = int.from_bytes(start[28:36], "little")
        is_known = length < 1 << 62
    bytes_a_second = int.from_bytes(start.partition(b"fmt ")[2][12:16], "little") if kind == b"RIFF" else 0
    if is_known and at + length - size > min(_OVERSTATED_SECONDS * bytes_a_second, length / 4):
        raise cut_short()
    if length or kind not in (b"RIFF", b"RIFX") or at >= size:
        return file
    order, following = _CHUNKED[kind].order, bytes_at(file, at, 8)
    if re.match(rb"[\w ]{4}", following) and int.from_bytes(following[4:], order) < size - at:
        return file  # tags, and no samples
    whole, samples = (min(count, _LARGEST).to_bytes(4, order) for count in (size - 8, size - at))
    return FilePart(file, 0, size, kind + whole + bytes_at(file, 8, at - 12) + samples)


def cut_short() -> TnetError:
    return TnetError("the sound ends before its header says; use an intact copy, or remove it")


def archive_entry(file: IO[bytes], offset: int) -> Any:
    """Give the WAV that starts at a byte of Kaldi's wave archive."""
    size = _entry_size(file, offset)
    if offset + size > file.seek(0, os.SEEK_END):
        raise TnetError("the archive ends before this sound does; use an intact copy")
    return FilePart(file, offset, size)


def _entry_size(file: IO[bytes], offset: int) -> int:
    start = bytes_at(file, offset, 8)
    if not start.startswith(b"RIFF"):
        raise TnetError(f"no WAV starts at byte {offset}; make the archive and its list again")
    return 8 + int.from_bytes(start[4:], "little")


def archive_entries(path: Path) -> Iterator[tuple[str, int]]:
    """Give each key of a wave archive and the byte at which its WAV starts. Other files give nothing."""
    with reading(path), path.open("rb") as file, located(path):
        at = 0
        while (start := bytes_at(file, at, 4096)).strip():
            if not (key := _ARCHIVE_KEY.match(start)):
                if at:
                    raise TnetError(f"byte {at}: expected a key and a WAV; use an intact copy")
                return
            at += key.end(1) + 1
            yield key[1].decode(errors="replace"), at
            at += _entry_size(file, at)
