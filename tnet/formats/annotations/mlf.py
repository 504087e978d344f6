"""HTK's master label files."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.spill import Spill
from tnet.formats.annotations import columns
from tnet.formats.htk.scp import mask_pattern
from tnet.formats.labels.segments import ENDS_BEFORE_START, NoLabelsError
from tnet.formats.lists import composed, encoding_of, streamed_lines, tails, unknown_label

_MAGIC = "#!MLF!#"
_NAME = re.compile(r"""(["'])(.+)\1|([^\s"']+)""")
_BEYOND_ASCII = re.compile(r"(?:\\[23][0-7]{2})+")


@dataclass(frozen=True)
class MlfRecord:
    pattern: str
    line: int
    # Kept as one string until it is needed: a large file has tens of millions of segments.
    text: str

    @property
    def is_wild(self) -> bool:
        return bool(re.search("[*?%]", self.pattern.removeprefix("*/")))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Of several alternatives, as in a list of the best hypotheses, the first."""
        lines = enumerate(self.text.partition("\n///")[0].split("\n"), self.line + 1)
        return (each for each in lines if each[1])

    def segments(self, period: int, classes: Mapping[str, int]) -> tuple[list[int], list[int]]:
        """The classes in turn, and the frame at which each ends. They cover every frame from 0, once."""
        labels, ends, covered = [], [], 0
        for number, line in self.lines():
            words = line.split(None, 2)
            if len(words) < 3 or not all(word.isdecimal() and len(word) < 19 for word in words[:2]):
                raise TnetError(
                    f"line {number}: {line!r:.40} has no times, so it labels no frames; "
                    "write 'start end label' in units of 100 ns, as a forced alignment does"
                )
            start, end = ((int(time) + period // 2) // period for time in words[:2])
            if end < start:
                raise TnetError(f"line {number}: {ENDS_BEFORE_START}")
            if start == end:
                continue
            if start != covered:
                count = "no label" if start > covered else "two labels"
                first, last = min(start, covered), max(start, covered) - 1
                raise TnetError(
                    f"line {number}: frames {first} to {last} have {count}; "
                    "make the first segment start at 0, and each other where the one before it ends "
                    "(the second time is the end, not the duration)"
                )
            if (label := columns.label_in(words[2], columns.ANY_WORD, htk=True)[0]) not in classes:
                raise TnetError(f"line {number}: {unknown_label(label, classes)}")
            labels.append(classes[label])
            ends.append(covered := end)
        return labels, ends


def per_frame(labels: list[int], ends: list[int], frames: int) -> NDArray[np.int32]:
    """Labels past `frames` are dropped, so that no time in a file decides how much is allocated."""
    return np.repeat(np.array(labels, np.int32), np.diff(np.minimum([0, *ends], frames)))


def is_mlf(path: Path) -> bool:
    start = head(path).decode(encoding_of(path), "replace").lstrip()
    return path.suffix.lower() == ".mlf" or start.upper().startswith(_MAGIC)


def _records(path: Path) -> Iterator[MlfRecord]:
    lines = streamed_lines(path)
    if next(lines, (0, ""))[1].upper() != _MAGIC:
        raise TnetError(f"{path}: this is not a master label file; its first line must be {_MAGIC}")
    for start, line in lines:
        if line.startswith("#"):  # files that were joined repeat the first line
            continue
        if not (name := _NAME.fullmatch(line)):
            raise TnetError(
                f'{path}, line {start}: expected a name such as "*/u1.lab" but found {line!r:.60}; '
                "put each utterance's labels in this file, under its quoted name"
            )
        body, previous = [], start
        for number, segment in lines:
            if segment.startswith("."):
                break
            if segment.startswith('"') and segment.endswith('"') and "." in segment[2:]:
                raise TnetError(f"{path}, line {number}: the record before has no end; add a line with a '.'")
            body.append("\n" * (number - previous - 1) + segment)
            previous = number
        else:
            raise TnetError(
                f"{path}, line {start}: this record does not end in a '.'; is the file cut short? "
                "Use an intact copy, or add that line"
            )
        # Any other backslash parts the folders of a Windows path.
        pattern = _BEYOND_ASCII.sub(lambda escapes: columns.unescaped(escapes[0]), name[2] or name[3])
        yield MlfRecord(composed(pattern).replace("\\", "/"), start, "\n".join(body))


class _WildPatterns:
    """Each is filed under its rarest run of plain characters, so that a name is tried against few."""

    def __init__(self, patterns: Collection[str]) -> None:
        runs = {pattern: re.split("[*?%]+", pattern) for pattern in patterns}
        counts = Counter(run for each in runs.values() for run in each)
        self._by_run: dict[str, list[str]] = defaultdict(list)
        for pattern, each in runs.items():
            self._by_run[min(each, key=lambda run: (not run, counts[run], -len(run)))].append(pattern)
        self._lengths = set(map(len, self._by_run))

    def matching(self, name: str) -> Iterator[str]:
        rooted = f"/{name}"
        for run in {rooted[at : at + size] for size in self._lengths for at in range(len(rooted))}:
            for pattern in self._by_run.get(run, ()):
                if any(map(mask_pattern(pattern).fullmatch, (name, rooted))):
                    yield pattern


class Mlf:
    def __init__(self, path: Path) -> None:
        self.path, self.by_pattern = path, Spill[str, MlfRecord]()
        wild = []
        self._by_tail: dict[str, list[str]] = defaultdict(list)
        for record in _records(path):
            if (pattern := record.pattern) not in self.by_pattern:
                self.by_pattern[pattern] = record
                if record.is_wild:
                    wild.append(pattern)
                for tail in tails(posixpath.splitext(pattern.removeprefix("*"))[0]):
                    self._by_tail[tail].append(pattern)
        self._wild = _WildPatterns(wild)

    def _ending_in(self, name: str) -> list[MlfRecord]:
        return [self.by_pattern[pattern] for pattern in self._by_tail.get(name, [])[:2]]

    def find(self, name: str) -> MlfRecord:
        """The earliest record whose pattern matches the name of a label file, as in TNet."""
        name = composed(name)
        keys = [name, *(f"*/{tail}" for tail in tails(name)), *self._wild.matching(name)]
        found = [self.by_pattern[key] for key in keys if key in self.by_pattern]
        if not found:
            similar = self._ending_in(posixpath.splitext(posixpath.basename(name))[0])
            hint = (
                f"line {similar[0].line} has {similar[0].pattern!r}, so check folder and extension"
                if similar
                else "add them, or remove the utterance"
            )
            raise NoLabelsError(f"no labels under the name {name!r}; {hint}")
        return min(found, key=lambda record: record.line)

    def find_utterance(self, name: str) -> MlfRecord:
        """The record that is named after an utterance, in whatever folder and with whatever extension."""
        found = self._ending_in(composed(name))
        if len(found) > 1:
            raise TnetError(
                f"lines {found[0].line} and {found[1].line} both have labels for this name; "
                "remove one, or give the utterance a name with its folder"
            )
        return found[0] if found else self.find(f"{name}.lab")
