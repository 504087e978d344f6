"""Praat's TextGrid, in its long, short and chronological text forms."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import read_lines
from tnet.formats.annotations import timeline
from tnet.formats.annotations.columns import LabelOptions
from tnet.speech.text import composed
from tnet.speech.types import Interval, Origin, Utterance

# Every form is a row of strings and numbers; the long one only has words between them.
_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|\[[^\]\n]*\]|(?<![^\s=])([-+.\d]\S*)')


def _text(path: Path) -> str:
    """One of Praat's preferences saves Latin-1, and Praat reads as such whatever is not UTF-8."""
    if (start := head(path)).startswith(b"ooBinaryFile"):
        raise TnetError(f"{path}: this TextGrid is binary; save it from Praat as a text file")
    try:
        return "\n".join(line for _, line in read_lines(path, keep_blank=True))
    except TnetError:
        if not start[:1].isascii() or re.search(b"[\0\x80-\x9f]", path.read_bytes()):
            raise
        return path.read_text("latin-1")


class _Values:
    def __init__(self, path: Path) -> None:
        self._path, self.line = path, 1
        self._tokens = self._scan(_text(path))
        self._next = next(self._tokens, None)

    def _scan(self, text: str) -> Iterator[tuple[int, re.Match[str]]]:
        line, previous = 1, 0
        for token in _TOKEN.finditer(text):
            line += text.count("\n", previous, token.start())
            previous = token.start()
            if token.lastindex:
                yield line, token

    def _take(self) -> re.Match[str] | None:
        self.line, token = self._next or (self.line, None)
        self._next = next(self._tokens, None)
        return token

    @property
    def ended(self) -> bool:
        return not self._next

    def error(self, wanted: str) -> TnetError:
        return TnetError(
            f"{self._path}, line {self.line}: expected {wanted}; is the TextGrid damaged or cut short? "
            "Save it again from Praat as a text file"
        )

    def text(self) -> str:
        if not (token := self._take()) or token[1] is None:
            raise self.error("a text in quotes")
        return token[1].replace('""', '"')

    def number(self) -> float:
        token = self._take()
        if not token or not re.fullmatch(r"[-+]?(\d{1,20}\.?\d*|\.\d+)([eE][-+]?\d\d?)?", token[2] or ""):
            raise self.error("a number")
        return float(token[2])

    def span(self) -> tuple[float, float]:
        return self.number(), self.number()

    def entry(self, kind: str) -> Interval | None:
        """An interval, or nothing for a point."""
        if kind == "IntervalTier":
            return Interval(*self.span(), composed(self.text()), None, self.line)
        self.number(), self.text()
        return None


def read_tiers(path: Path) -> dict[str, list[Interval]]:
    """Read the interval tiers. A name that occurs again is kept apart by a space at its end."""
    values, tiers = _Values(path), list[tuple[str, str, list[Interval | None]]]()
    chronological = (form := values.text()).startswith("Praat chronological TextGrid")
    if not chronological and (not form.startswith("ooTextFile") or values.text() != "TextGrid"):
        raise TnetError(f"{path}: this is no TextGrid; save one from Praat as a text file")
    values.span()
    for _ in range(int(values.number())):
        kind, name = values.text(), values.text()
        values.span()
        entries = [] if chronological else [values.entry(kind) for _ in range(int(values.number()))]
        tiers.append((kind, composed(name), entries))
    while not values.ended:
        number = values.number()
        if not chronological:
            raise values.error("no more than the counts of tiers and intervals promise")
        if number not in range(1, len(tiers) + 1):
            raise values.error("the number of a tier")
        kind, _, entries = tiers[int(number) - 1]
        entries.append(values.entry(kind))
    found: dict[str, list[Interval]] = {}
    for kind, name, entries in tiers:
        if kind == "IntervalTier":
            while name in found:
                name += " "
            found[name] = list(filter(None, entries))
    return found


def read(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    yield Utterance(path.stem, tiers=read_tiers(path), origin=Origin(path))


def _time(seconds: float) -> str:
    """Not every reader takes an exponent."""
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _without_gaps(intervals: Iterable[Interval], duration: float) -> Iterator[tuple[float, float, str]]:
    covered = 0.0
    for start, end, text in sorted(interval[:3] for interval in intervals):
        start, end = max(covered, round(start, 6)), min(round(end, 6), duration)
        if start < end:
            if covered < start:
                yield covered, start, ""
            yield start, (covered := end), text
    if covered < duration:
        yield covered, duration, ""


def long_form(tiers: Mapping[str, Iterable[Interval]], duration: float) -> str:
    """Write tiers. Praat needs intervals that have a length and fill their tier, so gaps become empty ones.

    What overlaps an earlier interval or lies past `duration` is cut off.
    """
    duration = max(round(duration, 6), 1e-6)
    extent = ["xmin = 0", f"xmax = {_time(duration)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        filled = list(_without_gaps(intervals, duration))
        tier = ['class = "IntervalTier"', f"name = {_quoted(name)}", *extent]
        tier.append(f"intervals: size = {len(filled)}")
        for index, (start, end, text) in enumerate(filled, 1):
            fields = f"xmin = {_time(start)}", f"xmax = {_time(end)}", f"text = {_quoted(text)}"
            tier += [f"intervals [{index}]:", *(f"    {line}" for line in fields)]
        lines += [f"    item [{number}]:", *(f"        {line}" for line in tier)]
    return "\n".join(lines) + "\n"


def write(utterances: Iterable[Utterance]) -> Iterator[str]:
    """Write one TextGrid for the utterances of one recording."""
    own = list(utterances)
    tiers = timeline.merged_tiers(own)
    ends = (interval.end for tier in tiers.values() for interval in tier)
    recording = own[0].recording
    yield long_form(tiers, timeline.duration(recording) if recording else own[0].end or max(ends, default=0))
