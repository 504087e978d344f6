"""Kaldi's primitives, in text and binary: tokens, numbers, vectors and matrices."""

import codecs
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.formats import decimals

T = TypeVar("T")
BINARY = b"\0B"
_BLOCK, _LARGEST_READ, _LONGEST_WORD = 1 << 16, 1 << 22, 4096
_SPACE, _WORD = re.compile(rb"\s*+"), re.compile(rb"\S{0,%d}+" % _LONGEST_WORD)
_SIZED_RUN, _SIZED = re.compile(rb"(?s:\x04....)*+"), np.dtype([("size", "u1"), ("value", "<i4")])
_ELEMENTS = {"F": "<f4", "D": "<f8"}


def quoted(found: str | bytes, most: int = 60) -> str:
    """Quote the start of what was read, for a message."""
    if isinstance(found, str) and not found.isprintable():  # binary data where a token should be
        found = found.encode("utf-8", "surrogateescape")
    return repr(found[:most]).removeprefix("b")


class Reader:
    """Reads a stream that need not be seekable, and never waits for bytes beyond the item asked for.

    `offset` is where in its file the stream stands. Call `begin` before each file or table entry.
    """

    def __init__(self, stream: BufferedIOBase, name: object, offset: int = 0) -> None:
        self._stream, self.name, self.binary = stream, name, False
        self._buffer, self._at, self._offset = b"", 0, offset
        self._lines = None if offset else 0  # before the buffer; unknown after a seek or binary data
        self._mark = 0  # where in the buffer the item that was read last begins
        if not offset:
            self._skip(codecs.BOM_UTF8)

    def error(self, message: str, lines_on: int = 0) -> TnetError:
        """Make an error that names the place of the item that was read last."""
        if self._lines is None:
            return TnetError(f"{self.name}, byte {self._offset + self._mark}: {message}")
        line = self._lines + self._buffer.count(b"\n", 0, max(0, self._mark)) + 1 + lines_on
        return TnetError(f"{self.name}, line {line}: {message}")

    def unexpected(self, wanted: str, found: str | bytes) -> TnetError:
        shown = quoted(found, 40)
        return self.error(f"expected {wanted} but found {shown}; is the file damaged, or of another kind?")

    def cut_short(self, wanted: str) -> TnetError:
        return self.error(f"the data ends before the end of {wanted}; is it damaged or cut short?")

    def _fill(self, size: int = _BLOCK) -> bool:
        """Read more into the buffer, and tell whether there was more."""
        more = self._stream.read1(size)
        if not more:
            return False
        if self._lines is not None:
            self._lines += self._buffer.count(b"\n", 0, self._at)
        self._offset, self._mark = self._offset + self._at, self._mark - self._at
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return True

    def _skip(self, prefix: bytes) -> bool:
        """Read `prefix` if it comes next, and tell whether it did."""
        while True:
            there = self._buffer[self._at : self._at + len(prefix)]
            if there == prefix:
                self._at += len(prefix)
                return True
            if not (prefix.startswith(there) and self._fill()):
                return False

    def _ahead(self, pattern: re.Pattern[bytes], margin: int = 1) -> bytes:
        """Give what `pattern` matches here, once `margin` more bytes show that the match is whole."""
        while True:
            match = pattern.match(self._buffer, self._at)
            assert match
            if match.end() + margin <= len(self._buffer) or not self._fill():
                return match[0]

    def _skip_space(self) -> None:
        length = len(self._ahead(_SPACE))
        self._at += length

    def _take(self, size: int, wanted: str) -> bytearray:
        # Grown as data arrives, so that a false size never leads to a large allocation.
        taken = bytearray()
        while True:
            end = min(len(self._buffer), self._at + size - len(taken))
            taken += memoryview(self._buffer)[self._at : end]
            self._at = end
            if len(taken) == size:
                return taken
            if not self._fill(max(_BLOCK, min(_LARGEST_READ, size - len(taken)))):
                raise self.cut_short(wanted)

    def begin(self) -> "Reader":
        """Learn from its first bytes whether what follows is binary."""
        self.binary = self._skip(BINARY)
        self._lines = None if self.binary else self._lines
        return self

    def peek(self) -> str:
        """Give the next token without reading past it, or nothing at the end of the data."""
        self._skip_space()
        return self._ahead(_WORD).decode("utf-8", "surrogateescape")

    def token(self, wanted: str = "a token") -> str:
        word = self.peek()
        self._mark = self._at
        if not word:
            raise self.cut_short(wanted)
        self._at += len(word.encode("utf-8", "surrogateescape"))
        after = self._buffer[self._at : self._at + 1]
        if after.strip():
            raise self.unexpected(wanted, word)
        if after in (b" ", b"\t"):  # a line end stays, since it may be all of an empty alignment
            self._at += 1
        return word

    def expect(self, token: str) -> None:
        found = self.token(repr(token))
        if found != token:
            raise self.unexpected(repr(token), found)

    def accept(self, token: str) -> bool:
        """Read `token` if it comes next."""
        return self.peek() == token and bool(self.token())

    def line(self) -> bytes:
        """Read the rest of the line, with its end; nothing at the end of the data."""
        end = self._buffer.find(b"\n", self._at) + 1
        while not end and self._fill():
            end = self._buffer.find(b"\n", self._at) + 1
        self._mark, self._at = self._at, end or len(self._buffer)
        return self._buffer[self._mark : self._at]

    def skip_past(self, token: str, wanted: str) -> None:
        """Leave out everything up to `token`, and that too."""
        mark = token.encode("utf-8", "surrogateescape")
        while self._buffer.find(mark, self._at) < 0:
            self._mark = self._at = max(self._at, len(self._buffer) - len(mark))
            if not self._fill():
                raise self.cut_short(wanted)
        self._at = self._buffer.find(mark, self._at) + len(mark)

    def numbers(self, words: list[bytes], dtype: DTypeLike, lines_on: int = 0) -> NDArray[Any]:
        """Parse words of the text that was read last."""
        try:
            return decimals.parse(words, dtype)
        except decimals.BadNumber as bad:
            wanted = "a whole number" if np.dtype(dtype).kind == "i" else "a finite number"
            raise self.error(f"expected {wanted} but found {bad.found!r}; correct it", lines_on) from None

    def _scalar(self, wanted: str, codes: dict[bytes, str], dtype: DTypeLike) -> Any:
        if not self.binary:
            return self.numbers([self.token(wanted).encode("utf-8", "surrogateescape")], dtype).item()
        self._mark = self._at
        size = bytes(self._take(1, wanted))
        if size not in codes:
            raise self.unexpected(wanted, size + self._buffer[self._at : self._at + 7])
        return struct.unpack(codes[size], self._take(size[0], wanted))[0]

    def integer(self, wanted: str = "a whole number") -> int:
        return int(self._scalar(wanted, {b"\4": "<i"}, np.int32))

    def count(self, wanted: str = "a size") -> int:
        value = self.integer(wanted)
        if value < 0:
            raise self.unexpected(wanted, str(value))
        return value

    def real(self, wanted: str = "a number") -> float:
        return float(self._scalar(wanted, {b"\4": "<f", b"\x08": "<d"}, np.float64))

    def boolean(self) -> bool:
        self._skip_space()
        self._mark = self._at
        letter = bytes(self._take(1, "T or F"))
        if letter not in (b"T", b"F"):
            raise self.unexpected("T or F", letter)
        return letter == b"T"

    def sized_run(self) -> NDArray[np.int32]:
        """Read the bits of all binary ints and float32 values up to the next item that is neither.

        Unlike the other methods, this has to wait for the start of that item.
        """
        parts = []
        while run := self._ahead(_SIZED_RUN, 0) or self._ahead(_SIZED_RUN, _SIZED.itemsize):
            parts.append(run)
            self._at += len(run)
        return np.frombuffer(b"".join(parts), _SIZED)["value"].astype(np.int32)

    def _bracketed(self, wanted: str) -> Iterator[bytes]:
        """Read the text between `[` and `]`, in pieces of whole lines."""
        self._skip_space()
        self._mark = self._at
        if not self._skip(b"["):
            raise self.unexpected(f"{wanted} in [ ]", self.token(wanted))
        while True:
            close = self._buffer.find(b"]", self._at)
            end = close if close >= 0 else max(self._at, self._buffer.rfind(b"\n", self._at) + 1)
            self._mark, self._at = self._at, end + (close >= 0)
            yield self._buffer[self._mark : end]
            if close >= 0:
                return
            self._mark = self._at
            if not self._fill(max(_BLOCK, len(self._buffer) - self._at)):
                raise self.cut_short(wanted)

    def _text_vector(self, dtype: DTypeLike) -> NDArray[Any]:
        return np.concatenate([self.numbers(piece.split(), dtype) for piece in self._bracketed("a vector")])

    def _bare(self, element: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Read binary numbers that have no header."""
        size = int(np.prod(shape, dtype=object)) * np.dtype(element).itemsize
        values = np.frombuffer(self._take(size, f"{' x '.join(map(str, shape))} numbers"), element)
        with np.errstate(all="ignore"):  # whoever needs finite values checks for them
            return values.reshape(shape).astype(dtype, copy=False)

    def integers(self) -> NDArray[np.int32]:
        return self._bare("<i4", (self.count(),), np.int32) if self.binary else self._text_vector(np.int32)

    def vector(self, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        if not self.binary:
            return self._text_vector(dtype)
        kind = self.token("a vector")
        if kind not in ("FV", "DV"):
            raise self.unexpected("a vector (FV or DV)", kind)
        return self._bare(_ELEMENTS[kind[0]], (self.count(),), dtype)

    def matrix(self, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Read a matrix, plain or compressed. One in text is known to be finite; a binary one is not."""
        if not self.binary:
            return self._text_matrix(dtype)
        kind = self.token("a matrix")
        if kind in ("CM", "CM2", "CM3"):
            with np.errstate(all="ignore"):
                return np.ascontiguousarray(self._compressed(kind), dtype)
        if kind not in ("FM", "DM"):
            raise self.unexpected("a matrix (FM, DM, CM, CM2 or CM3)", kind)
        return self._bare(_ELEMENTS[kind[0]], self._shape(self.integer(), self.integer()), dtype)

    def rows(self) -> NDArray[Any]:
        """Read features. A vector, such as a speaker's embedding, is one row."""
        return self.vector()[None] if self.binary and self.peek() in ("FV", "DV") else self.matrix()

    def _shape(self, rows: int, columns: int) -> tuple[int, int]:
        if rows < 0 or columns < 0 or (rows and not columns):
            raise self.unexpected("the size of a matrix", f"{rows} x {columns}")
        return (rows, columns) if rows else (0, 0)

    def _text_matrix(self, dtype: DTypeLike) -> NDArray[Any]:
        rows: list[NDArray[Any]] = []
        for piece in self._bracketed("a matrix"):
            for index, line in enumerate(piece.splitlines()):
                for words in filter(None, map(bytes.split, line.split(b";"))):
                    rows.append(self.numbers(words, dtype, index))
                    if len(words) != len(rows[0]):
                        message = f"this row has {len(words)} numbers but the first has {len(rows[0])}"
                        raise self.error(f"{message}; make the rows equally long", index)
        return np.array(rows) if rows else np.zeros((0, 0), dtype)

    def _compressed(self, kind: str) -> NDArray[Any]:
        least, extent, *size = struct.unpack("<ffii", self._take(16, "a matrix's header"))
        rows, columns = self._shape(*size)
        if not rows:
            self._skip(bytes(4))  # Kaldi gives an empty matrix a longer header than any other

        def levels(element: str, shape: tuple[int, int]) -> NDArray[Any]:
            step = np.float32(extent / np.iinfo(element).max)
            return np.asarray(np.float32(least) + step * self._bare(element, shape, np.float32))

        if kind != "CM":
            return levels("<u2" if kind == "CM2" else "u1", (rows, columns))
        knots = levels("<u2", (columns, 4))
        shares = np.array([np.interp(np.arange(256), [0, 64, 192, 255], unit) for unit in np.eye(4)])
        return np.take_along_axis(knots @ shares, self._bare("u1", (columns, rows), np.uint8), 1).T


def read_file(path: Path | str, read: Callable[[Reader], T]) -> T:
    """Read the one object of a plain file, whose name cannot stand for a command or an offset."""
    with reading(Path(path)), Path(path).open("rb") as file:
        return read(Reader(file, path).begin())


class Writer:
    """Writes text or binary, and counts the bytes in `position`. Call `begin` before each file or entry."""

    def __init__(self, stream: IO[bytes], binary: bool) -> None:
        self._stream, self.binary, self.position = stream, binary, 0

    def raw(self, data: bytes) -> None:
        self._stream.write(data)
        self.position += len(data)

    def begin(self) -> "Writer":
        self.raw(BINARY if self.binary else b"")
        return self

    def newline(self) -> None:
        """End a line of text. Binary files have no lines."""
        self.raw(b"" if self.binary else b"\n")

    def token(self, token: str) -> None:
        self.raw(f"{token} ".encode())

    def integer(self, value: int) -> None:
        self.raw(struct.pack("<bi", 4, value) if self.binary else b"%d " % value)

    def real(self, value: float) -> None:
        self.raw(struct.pack("<bf", 4, value) if self.binary else b"%.9g " % value)

    def boolean(self, value: bool) -> None:
        self.raw((b"T" if value else b"F") + (b"" if self.binary else b" "))

    def integers(self, values: Sequence[int] | NDArray[Any]) -> None:
        if self.binary:
            self.integer(len(values))
            self.raw(np.asarray(values, "<i4").tobytes())
        else:
            self.raw(b"[ %s]\n" % b"".join(b"%d " % value for value in values))

    def array(self, shape: tuple[int, ...], pieces: Iterable[ArrayLike], double: bool = False) -> None:
        """Write a vector, or a matrix whose rows may come in several pieces."""
        precision, filled = "D" if double else "F", all(shape)
        if self.binary:
            self.token(precision + "VM"[len(shape) - 1])
            for size in shape:
                self.integer(size if filled else 0)  # Kaldi knows no empty matrix but 0 x 0
        self.raw(b"" if self.binary else b" [")
        for piece in pieces:
            values = np.asarray(piece, _ELEMENTS[precision])
            if self.binary:
                self.raw(values.tobytes())
            elif filled:
                start = "\n  " if len(shape) == 2 else " "
                for row in np.atleast_2d(values):
                    self.raw((start + decimals.spaced(row, 17 if double else 9)).encode())
        self.raw(b"" if self.binary else b" ]\n")

    def vector(self, values: ArrayLike, double: bool = False) -> None:
        self.array(np.shape(values), [values], double)

    matrix = vector
