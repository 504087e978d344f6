"""HTK's master label files."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.kinds import FileKind, starts_as
from tnet.base.spill import Spill
from tnet.base.text import first_line, read_lines
from tnet.formats.annotations import columns, label_lines
from tnet.formats.annotations.columns import ENDS_BEFORE_START, LabelOptions, NoLabelsError
from tnet.formats.htk.feature_file import TICKS_A_SECOND
from tnet.formats.htk.scp import mask_pattern
from tnet.formats.lists import tails, unknown_label
from tnet.speech.text import composed
from tnet.speech.types import Origin, Utterance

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
        """Give the numbered lines. Of several alternatives, as in a list of hypotheses, the first counts."""
        lines = enumerate(self.text.partition("\n///")[0].split("\n"), self.line + 1)
        return ((number, line) for number, line in lines if line)

    def utterance(self, path: Path, options: LabelOptions) -> Utterance:
        """Read the labels with their times in seconds, as the tier `labels`."""
        intervals = label_lines.parse(self.lines(), 1 / TICKS_A_SECOND, path, options)
        return Utterance(name_in(self.pattern), tiers={"labels": intervals}, origin=Origin(path, self.line))

    def segments(self, period: int, classes: Mapping[str, int]) -> tuple[list[int], list[int]]:
        """Give the classes in turn, and the frame at which each ends. They cover every frame from 0, once."""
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


def name_in(pattern: str) -> str:
    """Give the name of the utterance that a pattern such as `*/u1.lab` stands for."""
    return posixpath.splitext(pattern.removeprefix("*/"))[0]


def per_frame(labels: list[int], ends: list[int], frames: int) -> NDArray[np.int32]:
    """Labels past `frames` are dropped, so that no time in a file decides how much is allocated."""
    return np.repeat(np.array(labels, np.int32), np.diff(np.minimum([0, *ends], frames)))


def recognizes(path: Path) -> bool:
    return path.suffix.lower() == ".mlf" or starts_as(FileKind.MLF, first_line(path).upper().encode())


def _records(path: Path) -> Iterator[MlfRecord]:
    lines = read_lines(path)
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


def read(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    return (record.utterance(path, options) for record in _records(path))


class _WildPatterns:
    """Each is filed under its rarest run of plain characters, so that a name is tried against few."""

    def __init__(self, patterns: Collection[str]) -> None:
        runs = {pattern: re.split("[*?%]+", pattern) for pattern in patterns}
        counts = Counter(run for own in runs.values() for run in own)
        self._by_run: dict[str, list[str]] = defaultdict(list)
        for pattern, own in runs.items():
            self._by_run[min(own, key=lambda run: (not run, counts[run], -len(run)))].append(pattern)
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
        for record in _records(path):
            if (pattern := record.pattern) not in self.by_pattern:
                self.by_pattern[pattern] = record
                if record.is_wild:
                    wild.append(pattern)
        self._wild = _WildPatterns(wild)

    def find(self, name: str) -> MlfRecord:
        """Find the earliest record whose pattern matches the name of a label file, as in TNet."""
        name = composed(name)
        keys = [name, *(f"*/{tail}" for tail in tails(name)), *self._wild.matching(name)]
        found = [self.by_pattern[key] for key in keys if key in self.by_pattern]
        if not found:
            similar = self._by_stem.get(posixpath.basename(name_in(name)))
            hint = (
                f"line {self.by_pattern[similar].line} has {similar!r}, so check folder and extension"
                if similar
                else "add them, or remove the utterance"
            )
            raise NoLabelsError(f"no labels under the name {name!r}; {hint}")
        return min(found, key=lambda record: record.line)

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {posixpath.basename(name_in(pattern)): pattern for pattern in reversed(list(self.by_pattern))}
