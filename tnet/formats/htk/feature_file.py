"""One HTK feature file: big- or little-endian, plain or compressed, or gzipped text."""

import gzip
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, head

BASES = "WAVEFORM LPC LPREFC LPCEPSTRA LPDELCEP IREFC MFCC FBANK MELSPEC USER DISCRETE PLP ANON"
_QUALIFIERS = "ENDACZK0VT"  # from bit 6 up
_HEADER = "iihH"
_HEADER_BYTES = 12
_MAX_WIDTH = 0x7FFF // 4
#: HTK counts time in units of 100 ns.
TICKS_A_SECOND = 10_000_000
DEFAULT_PERIOD = 100_000


@dataclass(frozen=True)
class Kind:
    """What the columns are, as in MFCC_0_D_A."""

    base: str = "ANON"
    qualifiers: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, name: str) -> "Kind":
        base, *qualifiers = name.upper().split("_")
        if base not in BASES.split() or not set(qualifiers) <= set(_QUALIFIERS):
            raise ValueError(
                f"{name!r:.40} is no HTK kind; write one such as MFCC_0_D_A, "
                f"from {', '.join(BASES.split())} and _{' _'.join(_QUALIFIERS)}"
            )
        return cls(base, frozenset(qualifiers))

    def __str__(self) -> str:
        return "_".join([self.base, *(letter for letter in "E0NDATZV" if letter in self.qualifiers)])


@dataclass(frozen=True)
class Header:
    frames: int
    width: int
    period: int = DEFAULT_PERIOD
    kind: Kind = Kind()
    order: str = ">"


def _headers(path: Path, little_endian: bool) -> list[tuple[Header, int]]:
    """The header in each byte order that makes sense of it, and the bytes that the file then lacks."""
    start, bases, found = head(path, _HEADER_BYTES), BASES.split(), []
    for order in ("<>" if little_endian else "><") if len(start) == _HEADER_BYTES else "":
        rows, period, row_bytes, code = struct.unpack(order + _HEADER, start)
        qualifiers = frozenset(letter for bit, letter in enumerate(_QUALIFIERS, 6) if code >> bit & 1)
        # The two float32 vectors of a compressed file count as four rows.
        frames, item = (rows - 4, 2) if "C" in qualifiers else (rows, 4)
        if frames >= 0 and period >= 0 and row_bytes > 0 and row_bytes % item == 0 and code % 64 < len(bases):
            lacking = _HEADER_BYTES + rows * row_bytes - path.stat().st_size
            kind = Kind(bases[code % 64], qualifiers)
            header = Header(frames, row_bytes // item, period or DEFAULT_PERIOD, kind, order)
            found.append((header, 0 if lacking == -2 and "K" in qualifiers else lacking))
    return sorted(found, key=lambda each: abs(each[1]))


def is_htk(path: Path) -> bool:
    return any(not lacking for _, lacking in _headers(path, False))


class HtkFile:
    """The byte order is the one in which the header fits the file's size; `little_endian` decides a tie."""

    def __init__(self, path: Path, little_endian: bool = False) -> None:
        self.path = path
        self._text = _read_gzipped(path) if path.suffix.lower() == ".gz" else None
        if self._text is not None:
            self.header = Header(*self._text.shape)
            return
        headers = _headers(path, little_endian)
        if not headers or headers[0][0].kind.base in ("IREFC", "DISCRETE"):
            raise TnetError(
                f"{path}: this has no header of HTK features in either byte order; "
                "give features of real numbers, not audio or text"
            )
        self.header, lacking = headers[0]
        if lacking:
            raise TnetError(
                f"{path}: the HTK header promises {self.header.frames} frames of {self.header.width} values, "
                f"but the file is {abs(lacking)} bytes too {'short' if lacking > 0 else 'long'}; "
                "use an intact copy"
            )

    def read(self, first: int, end: int) -> NDArray[np.float32]:
        if self._text is not None:
            return self._text[first:end]
        width, order = self.header.width, self.header.order
        compressed = "C" in self.header.kind.qualifiers
        stored = np.dtype(order + ("i2" if compressed else "f4"))
        with self.path.open("rb") as file:
            file.seek(_HEADER_BYTES)
            vectors = np.frombuffer(file.read(8 * width * compressed), order + "f4")
            file.seek(first * width * stored.itemsize, 1)
            rows = np.frombuffer(file.read((end - first) * width * stored.itemsize), stored)
        values = rows.reshape(-1, width).astype(np.float32)
        if compressed:
            with np.errstate(all="ignore"):  # the caller refuses what is not finite, and says where
                values += vectors[width:]
                values /= vectors[:width]
        return values


def _read_gzipped(path: Path) -> NDArray[np.float32]:
    head(path)
    rows: list[NDArray[np.float32]] = []
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file, np.errstate(over="ignore"):
            for number, words in enumerate(map(str.split, file), 1):
                if words and rows and len(words) != len(rows[0]):
                    raise ValueError(f"line {number} has {len(words)} values, not {len(rows[0])}")
                rows += [np.array(words, np.float32)] if words else []
        return np.stack(rows)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise TnetError(
            f"{path}: cannot be read ({error!s:.100}); a .gz file must be gzipped text with one frame a line"
        ) from None


def period_of(frame_shift: float | None) -> int:
    period = (frame_shift or 0) * TICKS_A_SECOND
    return round(period) if 1 <= period < 2**31 - 1 else DEFAULT_PERIOD


def write(
    shape: tuple[int, ...],
    pieces: Iterable[NDArray[np.float32]],
    period: int,
    path: Path,
    little_endian: bool = False,
) -> None:
    """A file of the kind USER."""
    frames, width = shape
    order, text = "<" if little_endian else ">", path.suffix.lower() == ".gz"
    if width > _MAX_WIDTH and not text:
        raise TnetError(f"{path}: HTK holds {_MAX_WIDTH} values a frame, not {width}; write .h5 or .npz")
    with atomic_write(path) as draft, gzip.open(draft, "wb") if text else draft.open("wb") as file:
        if not text:
            file.write(struct.pack(order + _HEADER, frames, period, 4 * width, BASES.split().index("USER")))
        for values in pieces:
            if text:
                np.savetxt(file, values, "%.9g")
            else:
                file.write(values.astype(order + "f4").tobytes())
