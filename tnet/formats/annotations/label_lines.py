"""Files with a segment on each line: `start end label` as in TIMIT, HTK and Audacity, or ESPS's form."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import first_line, read_lines
from tnet.formats.annotations import columns, timeline
from tnet.formats.annotations.columns import LabelOptions, times
from tnet.formats.htk.feature_file import TICKS_A_SECOND
from tnet.speech.types import Interval, Origin, Utterance

Lines = Sequence[tuple[int, str]]

_IN_TICKS = (".lab", ".rec")
_LINE = re.compile(r'"?([^\s"]+)"?\s+"?([^\s"]+)"?(\s+|$)(.*)')
# Audacity puts a label's frequencies after a backslash. A spreadsheet's #VALUE! is no comment.
_COMMENT = re.compile(r"[;\\]|#(?![A-Z/0]+[!?]\t|N/A\t)")
_HEADING = re.compile(r"(start|begin|onset|tmin)\S*\s+(end|stop|offset|tmax)\S*\s", re.IGNORECASE)
_ESPS_LINE = re.compile(r"(\S+)\s+(-?\d{1,9})(?:\s+(.*))?")


def _further_column(rests: Iterable[str]) -> re.Pattern[str]:
    """In `speaker 1` the number is part of the label, but not if it follows each of several labels."""
    rows = [rest.split() for rest in rests if rest]
    if all(len(row) > 1 and columns.NUMBER.fullmatch(row[1]) for row in rows) and (
        len({row[0] for row in rows}) > 1 or not all(row[1].isdecimal() for row in rows)
    ):
        return columns.NUMBER
    return columns.SCORE


def parse(lines: Iterable[tuple[int, str]], unit: float, path: Path, options: LabelOptions) -> list[Interval]:
    """Read `start end label` lines. Times that are all whole numbers count in `unit`; others are seconds."""
    rows, whole = list[tuple[int, tuple[float, float], int, str]](), True
    for number, line in lines:
        if _COMMENT.match(line) or (not rows and _HEADING.match(line)):
            continue
        if not (fields := _LINE.match(line)) or not (span := times([fields[1], fields[2]])):
            raise TnetError(f"line {number}: {line!r:.40} has no times; write 'start end label'")
        whole = whole and (fields[1] + fields[2]).isdecimal()
        rows.append((number, span, fields[3].count("\t"), fields[4]))
    unit, found = unit if whole else 1, []
    htk = unit == 1 / TICKS_A_SECOND
    after_space = columns.ANY_WORD if htk else _further_column(rest for *_, rest in rows)
    after_tab = columns.NUMBER if htk else columns.NO_WORD
    # Where tabs part further columns too, a second one leaves the label empty.
    table = any(tabs == 1 and "\t" in rest for _, _, tabs, rest in rows)
    for number, (start, end), tabs, rest in rows:
        text = "" if table and tabs > 1 else rest
        label, joined = columns.label_in(text, after_tab if tabs else after_space, htk)
        if joined and not tabs:
            options.note_joined(Origin(path, number), label)
        found.append(Interval(start * unit, end * unit, label, None, number))
    return found


def _as_esps(lines: Lines) -> list[Interval] | None:
    """A header ends in a line `#`, and `end colour label` follows. Festival writes this too."""
    header = list(takewhile(lambda line: line != "#", (line for _, line in lines)))
    if len(header) == len(lines) or any(line[0].isdecimal() for line in header):
        return None
    body, certain = lines[len(header) + 1 :], any(line[0].isalpha() for line in header)
    separator = next((line[-1] for line in header if re.fullmatch(r"separator\s+\S", line)), ";")
    found, numbers, start = [], list[float](), 0.0
    for number, line in body:
        if not (fields := _ESPS_LINE.fullmatch(line)) or not (span := times([fields[1], "0"])):
            if not certain:
                return None
            raise TnetError(f"line {number}: {line!r:.40} is no ESPS label; write 'end colour label'")
        text = fields[3] or ""
        label = columns.label_in(text[:1] + text[1:].partition(separator)[0], columns.NO_WORD)[0]
        found.append(Interval(start, start := span[0], label, None, number))
        numbers += span[0], int(fields[2])
    # The `#` may also be an empty comment among starts and ends. Those rise, as ends and colours do not.
    rising = all(first <= second for first, second in pairwise(numbers))
    plain = rising and (len(body) != 1 or body[0][1].split()[0].isdecimal())
    return None if plain and not certain else found


def recognizes(path: Path) -> bool:
    return bool(times(first_line(path, ("#", ";")).split()[:2]))


def read(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    """Give one utterance, with the tier `labels`."""
    lines = list(read_lines(path))
    unit = 1 / (TICKS_A_SECOND if path.suffix.lower() in _IN_TICKS else options.sample_rate)
    try:
        intervals = _as_esps(lines)
        if intervals is None:
            intervals = parse(lines, unit, path, options)
    except TnetError as error:
        raise TnetError(f"{path}, {error}") from None
    yield Utterance(path.stem, tiers={"labels": intervals}, origin=Origin(path))


def write(utterances: Iterable[Utterance]) -> Iterator[str]:
    """Write Audacity's labels for one recording, with all tiers in one."""
    tiers = (tier for utterance in utterances for tier in timeline.main_tiers(utterance))
    for start, end, label in sorted(interval[:3] for tier in tiers for interval in tier):
        yield f"{start:.6f}\t{end:.6f}\t{' '.join(label.split())}\n"
