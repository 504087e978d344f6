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
from tnet.base.kinds import HTK_HEADER, HTK_HEADER_BYTES, HtkHeader, htk_headers

BASES = "WAVEFORM LPC LPREFC LPCEPSTRA LPDELCEP IREFC MFCC FBANK MELSPEC USER DISCRETE PLP ANON"
_QUALIFIERS = "ENDACZK0VT"  # from bit 6 up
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


def _decoded(stored: HtkHeader) -> Header:
    qualifiers = frozenset(letter for bit, letter in enumerate(_QUALIFIERS, 6) if stored.code >> bit & 1)
    # The two float32 vectors of a compressed file count as four rows.
    frames, item = (stored.rows - 4, 2) if "C" in qualifiers else (stored.rows, 4)
    kind = Kind(BASES.split()[stored.code % 64], qualifiers)
    return Header(frames, stored.row_bytes // item, stored.period or DEFAULT_PERIOD, kind, stored.order)


class HtkFile:
    """An HTK file whose header has been checked.

    The byte order is the one in which the header fits the file's size; `little_endian` decides a tie.
    """

    def __init__(self, path: Path, little_endian: bool = False) -> None:
        self.path = path
        self._text = _read_gzipped(path) if path.suffix.lower() == ".gz" else None
        if self._text is not None:
            self.header = Header(*self._text.shape)
            return
        head(path, 0)  # refuses a pipe or a missing file
        headers = htk_headers(path, "<>" if little_endian else "><")
        if not headers or _decoded(headers[0]).kind.base in ("IREFC", "DISCRETE"):
            raise TnetError(
                f"{path}: this has no header of HTK features in either byte order; "
                "give features of real numbers, not audio or text"
            )
        self.header, lacking = _decoded(headers[0]), headers[0].lacking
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
            file.seek(HTK_HEADER_BYTES)
            vectors = np.frombuffer(file.read(8 * width if compressed else 0), order + "f4")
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
                if words:
                    rows.append(np.array(words, np.float32))
        return np.stack(rows)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise TnetError(
            f"{path}: cannot be read ({error!s:.100}); a .gz file must be gzipped text with one frame a line"
        ) from None


def period_of(frame_shift: float | None) -> int:
    """Turn a frame shift in seconds into HTK's units, or give the usual 10 ms."""
    period = (frame_shift or 0) * TICKS_A_SECOND
    return round(period) if 1 <= period < 2**31 - 1 else DEFAULT_PERIOD


def write(
    shape: tuple[int, ...],
    pieces: Iterable[NDArray[np.float32]],
    period: int,
    path: Path,
    little_endian: bool = False,
) -> None:
    """Write frames, which may come in pieces, as a file of the kind USER, or as gzipped text."""
    frames, width = shape
    order, text = "<" if little_endian else ">", path.suffix.lower() == ".gz"
    if width > _MAX_WIDTH and not text:
        raise TnetError(f"{path}: HTK holds {_MAX_WIDTH} values a frame, not {width}; write .h5 or .npz")
    with atomic_write(path) as draft, gzip.open(draft, "wb") if text else draft.open("wb") as file:
        if not text:
            file.write(
                struct.pack(order + HTK_HEADER, frames, period, 4 * width, BASES.split().index("USER"))
            )
        for values in pieces:
            if text:
                np.savetxt(file, values, "%.9g")
            else:
                file.write(values.astype(order + "f4").tobytes())
