"""HTK's lists of feature files, and the names that are derived from their entries."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import read_lines

_ENTRY = re.compile(r"(?:([^=\0]+)=)?([^\0]+?)(?:\[(\d{1,10}),(\d{1,10})\])?(?:\{[^{}]*\})?")


@dataclass(frozen=True)
class ScpEntry:
    """One entry of a list, which is written `logical=physical[first,last]`."""

    logical: str
    physical: Path
    span: range | None = None
    place: str = field(default="", compare=False)
    alone: bool = field(default=True, compare=False)  # on its line

    @property
    def name(self) -> str:
        return derived_name(self.logical, "", "")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the entry's place in front of an error."""
        try:
            yield
        except TnetError as error:
            hint = (
                " (every word of this line counts as a feature file, so this cannot be a list of sources "
                "and targets, a Kaldi table, or a name with spaces)"
            )
            place = self.place and f"{self.place}: "
            raise TnetError(f"{place}{error}{'' if self.alone else hint}") from None


def parse_entry(word: str, place: str = "", alone: bool = True) -> ScpEntry:
    parts = _ENTRY.fullmatch(word.replace("\\", "/"))
    if not parts or parts[2].endswith("]") or (parts[3] and int(parts[3]) > int(parts[4])):
        raise TnetError(
            f"{place or 'the command line'}: {word!r:.200} is no list entry; write physical, "
            "logical=physical or logical=physical[first,last], with no spaces and with first <= last"
        )
    span = range(int(parts[3]), int(parts[4]) + 1) if parts[3] else None
    return ScpEntry(parts[1] or parts[2], Path(parts[2]), span, place, alone)


def read_list(path: Path) -> list[ScpEntry]:
    entries = [
        parse_entry(word, f"{path}, line {number}", word == line)
        for number, line in read_lines(path)
        for word in line.split()
    ]
    if not entries:
        raise TnetError(f"{path}: the list is empty; give one feature file a line")
    return entries


def derived_name(logical: str, folder: str | None, extension: str | None) -> str:
    """Make the name of an output or of labels. None keeps that part of the name, and '' drops it."""
    name = logical
    if folder is not None:
        name = logical.partition("/./")[2] or posixpath.basename(logical)
        name = f"{folder.rstrip('/')}/{name}" if folder else name
    if extension is not None:
        name = posixpath.splitext(name)[0] + (extension and f".{extension}")
    return name


def mask_pattern(mask: str) -> re.Pattern[str]:
    """Compile an HTK mask: `*` is any run, `?` one character, and `%` one character that is kept."""
    wildcards = {"?": ".", "%": "(.)"}
    first, *runs = (
        "".join(wildcards.get(character) or re.escape(character) for character in run)
        for run in mask.split("*")
    )
    # The earliest place for a run leaves most for the rest. Trying others would take exponential time.
    return re.compile(
        first + "".join([*(f"(?>.*?{run})" for run in runs[:-1]), *(f".*{run}" for run in runs[-1:])])
    )
