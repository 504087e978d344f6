"""Reading users' text files. Every reader goes through `open_text`, so all take the same encodings."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from tnet.base.errors import TnetError
from tnet.base.files import head, reading

_JOINT = re.compile(r"(?<=[^\s,;|\"])\ufeff")
codecs.register_error("tnet-zero", lambda error: ("\0", getattr(error, "end", 0)))


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, or UTF-16 with a byte-order mark, gzipped or not. Bytes that are no text read as zeros."""
    with reading(path), path.open("rb") as raw:
        try:
            file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "tnet-zero") as text:
                yield text
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TnetError(f"{path}: the compressed file is damaged ({error}); use an intact copy") from None


def raw_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Give every line with its number, as it is written."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise TnetError(f"{path}, line {number}: this is not UTF-8 text; save it as UTF-8")
            yield number, line


def read_lines(path: Path, keep_blank: bool = False) -> Iterator[tuple[int, str]]:
    """Give the lines with their numbers, without the white space around them."""
    for number, line in raw_lines(path):
        # Joined files keep their byte-order marks. One that follows a word stands for a missing line end.
        for part in _JOINT.split(line) if "\ufeff" in line else [line]:
            text = part.replace("\ufeff", "").strip()
            if text or keep_blank:
                yield number, text


def read_text(path: Path) -> str:
    return "".join(line for _, line in raw_lines(path))


def first_line(path: Path, skipping: str | tuple[str, ...] = ()) -> str:
    """Give the first line that is not blank and does not start with `skipping`, to tell a file's format.

    A file that is no text gives an empty line.
    """
    head(path, 0)  # refuses a pipe, since the file will be read again
    with open_text(path) as file, suppress(UnicodeError):
        lines = map(str.strip, file.read(1 << 14).split("\n"))
        line = next((line for line in lines if line and not line.startswith(skipping)), "")
        return "" if "\0" in line else line
    return ""
