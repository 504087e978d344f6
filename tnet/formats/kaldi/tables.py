"""Kaldi's tables: archives (`ark:`) and lists of locations (`scp:`), whatever objects they hold."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tnet.base.errors import TnetError, located, suggest
from tnet.base.files import Inputs, replacing_together
from tnet.base.kinds import FileKind
from tnet.base.spill import Spill
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.primitives import BINARY, Reader, Writer
from tnet.speech.types import Origin

log = logging.getLogger(__name__)

T = TypeVar("T")
_SPECIFIER = re.compile(r"(?:\w+, ?)*(?:ark|scp)(?:, ?\w+)*:")
_READ_FLAGS = ("ark", "scp", "s", "cs", "o", "p", "ns", "ncs", "no", "np", "bg", "t", "b")
_WRITE_FLAGS = ("ark", "scp", "t", "b", "f", "nf", "p")
_SPAN = r"(?::|([0-9]{1,10}):([0-9]{1,10}))"
_RANGE = re.compile(rf"\[{_SPAN}(?:,{_SPAN})?\]")
# Times rounded to frames may reach this far past an utterance's last row.
_OVERSHOOT = 3


def is_specifier(text: object) -> bool:
    return bool(_SPECIFIER.match(str(text)))


def _parse(specifier: str, known: tuple[str, ...]) -> tuple[list[str], str]:
    start, _, location = specifier.partition(":")
    if not is_specifier(specifier) or not location.strip():
        raise TnetError(f"{specifier!r} names no Kaldi table; write ark:FILE, ark:- or scp:FILE")
    flags = [flag.strip() for flag in start.split(",")]
    for flag in flags:
        if flag not in known:
            raise TnetError(f"{specifier}: unknown flag '{flag}'; {suggest(flag, known)}")
    return flags, location.strip()


def _is_on(flags: list[str], flag: str, negation: str) -> bool:
    """Tell whether `flag` is given, and later than its negation."""
    return [negation, *(given for given in flags if given in (flag, negation))][-1] == flag


def _is_key(key: str) -> bool:
    return key.isprintable() and key.split() == [key]


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of an scp list."""

    key: str
    location: str
    part: str  # such as [0:9,3:5], or nothing
    place: Origin


def check_allowed(command: str, place: object, commands: bool) -> None:
    if not commands:
        raise TnetError(
            f"{place}: {command!r:.200} is a command; if you trust this list, give --allow-commands"
        )


def _read_list(location: str, commands: bool) -> list[Entry]:
    entries = []
    with kaldi_streams.opened(location) as reader:
        for number, line in enumerate(iter(reader.line, b""), 1):
            words = line.decode("utf-8", "surrogateescape").strip().split(None, 1)
            if not words:
                continue
            place = Origin(str(reader.name), number)
            if len(words) < 2 or not _is_key(words[0]) or "\0" in words[1]:
                raise TnetError(
                    f"{place}: {bytes(line[:60].strip())!r} is no list entry; write a key and a location, in "
                    "UTF-8 (an archive takes ark:, and an HTK list no prefix)"
                )
            start = words[1].rfind("[") if words[1].endswith("]") else len(words[1])
            entries.append(Entry(words[0], words[1][:start].strip(), words[1][start:], place))
            if kaldi_streams.is_command(entries[-1].location):
                check_allowed(words[1], place, commands)
    return entries


def _cut(entry: Entry, value: Any) -> Any:
    """Take the rows and columns of a matrix that an entry's range names."""
    bounds = _RANGE.fullmatch(entry.part)
    if not bounds or not isinstance(value, np.ndarray) or value.ndim != 2:
        raise TnetError(f"{entry.part} is no range of a matrix; write [first:last], or [rows,first:last]")
    parts = []
    for axis, (what, size) in enumerate(zip(("rows", "columns"), value.shape, strict=True)):
        first, last = bounds.group(2 * axis + 1, 2 * axis + 2)
        limit = size + _OVERSHOOT if what == "rows" else size
        if first and not (int(first) <= min(int(last), size - 1) and int(last) < limit):
            raise TnetError(
                f"the range {entry.part} does not fit {what} 0 to {size - 1}; correct it (both ends count)"
            )
        if first and int(last) >= size:
            log.warning("%s: the range %s is cut at the last row, %d", entry.place, entry.part, size - 1)
        parts.append(slice(int(first), int(last) + 1) if first else slice(None))
    return value[tuple(parts)]


class Table:
    """Reads the table that an rspecifier names. `commands` lets a list's lines run as shell commands."""

    def __init__(self, specifier: str, commands: bool = False) -> None:
        flags, self._location = _parse(specifier, _READ_FLAGS)
        if "ark" in flags and "scp" in flags:
            raise TnetError(f"{specifier}: a table is read from one of the two; write ark: or scp:")
        self._specifier, self._permissive = specifier, _is_on(flags, "p", "np")
        #: The lines of a list; None for an archive.
        self.entries = _read_list(self._location, commands) if "scp" in flags else None
        locations = {self._location, *(entry.location for entry in self.entries or [])}
        self.path = kaldi_streams.file_read(self._location)
        #: Every file that is read.
        self.files = list(set(map(kaldi_streams.file_read, locations)))
        #: Whether the next object may be long in coming.
        self.is_stream = self.entries is None and kaldi_streams.is_stream(self._location)

    def __str__(self) -> str:
        return self._specifier

    @contextmanager
    def _permitting(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except TnetError as error:
            if not self._permissive:
                raise
            log.warning("%s (%s)", error, outcome)

    def items(self, read: Callable[[Reader], T]) -> Iterator[tuple[str, T]]:
        """Read keys and objects in the table's order. `read` reads one object, as `Reader.matrix` does."""
        if self.entries is None:
            with kaldi_streams.opened(self._location) as reader, self._permitting("the rest is skipped"):
                while reader.peek():
                    key = reader.token("a key")
                    if key.encode(errors="replace").startswith(BINARY):
                        raise reader.error("this object has no key, so this is no archive; list it in an scp")
                    if not _is_key(key):
                        raise reader.unexpected("a key in UTF-8", key)
                    try:
                        value = read(reader.begin())
                    except TnetError as error:
                        raise TnetError(f"{error} (at the key {key!r})") from None
                    yield key, value
        for entry in self.entries or []:
            with self._permitting("skipped"), located(entry.place):
                value = kaldi_streams.read_object(entry.location, read)
                yield entry.key, _cut(entry, value) if entry.part else value

    def by_key(self, read: Callable[[Reader], T]) -> Spill[str, T]:
        """Read the whole table, to look its objects up by key."""
        found = Spill[str, T]()
        for key, value in self.items(read):
            if key in found:
                raise TnetError(f"{self}: the key {key!r} occurs twice; keep one")
            found[key] = value
        return found


@contextmanager
def writing(
    specifier: str, write: Callable[[Writer, T], None], inputs: Inputs, commands: bool = False
) -> Iterator[Callable[[str, T], None]]:
    """Open the table that a wspecifier names, and give a function that adds a key and its object."""
    flags, location = _parse(specifier, _WRITE_FLAGS)
    binary, index, places = not _is_on(flags, "t", "b"), None, {}
    with ExitStack() as stack:
        if "ark" not in flags:
            places = {entry.key: entry.location + entry.part for entry in _read_list(location, commands)}
        elif "scp" in flags:
            location, _, listing = location.partition(",")
            if (
                flags.index("scp") < flags.index("ark")
                or not (location and listing)
                or kaldi_streams.is_stream(location)
                or Path(location).resolve() == Path(listing).resolve()
            ):
                raise TnetError(f"{specifier}: name two files, the archive first: ark,scp:a.ark,a.scp")
            stack.enter_context(replacing_together())
            index = stack.enter_context(kaldi_streams.created(listing, inputs, FileKind.INDEX))
        if "ark" in flags:
            stream = stack.enter_context(kaldi_streams.created(location, inputs, FileKind.TABLE))
            writer = Writer(stream, binary)

        def append(key: str, value: T) -> None:
            if not _is_key(key):
                raise TnetError(f"{specifier}: {key!r} cannot be a key; rename the utterance, without spaces")
            writer.token(key)
            offset = writer.position
            write(writer.begin(), value)
            stream.flush()
            if index:
                index.write(key.encode() + os.fsencode(f" {location}:{offset}\n"))
                index.flush()

        def place(key: str, value: T) -> None:
            if key in places:
                with kaldi_streams.created(places.pop(key), inputs, FileKind.TABLE) as file:
                    write(Writer(file, binary).begin(), value)
            elif "p" not in flags:
                raise TnetError(f"{location}: no line is left for {key!r}; add one, or write scp,p: to skip")

        yield append if "ark" in flags else place
