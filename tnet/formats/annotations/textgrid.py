"""Praat's TextGrid, in its long, short and chronological text forms."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import read_text
from tnet.formats.annotations.document import AnnotationFile, Output, Tier
from tnet.speech.types import Interval

# Every form is a row of strings and numbers; the long one only has words between them.
_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|\[[^\]\n]*\]|(?<![^\s=])([-+.\d]\S*)')


def _text(path: Path) -> str:
    """One of Praat's preferences saves Latin-1, and Praat reads as such whatever is not UTF-8."""
    if (start := head(path)).startswith(b"ooBinaryFile"):
        raise TnetError(f"{path}: this TextGrid is binary; save it from Praat as a text file")
    try:
        return read_text(path)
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

    def entry(self, has_points: bool) -> Interval:
        start = self.number()
        return Interval(start, start if has_points else self.number(), self.text(), None, self.line)


def load(path: Path, recording: Path | None = None) -> AnnotationFile:
    values, tiers = _Values(path), list[tuple[str, bool, list[Interval]]]()
    chronological = (form := values.text()).startswith("Praat chronological TextGrid")
    if not chronological and (not form.startswith("ooTextFile") or values.text() != "TextGrid"):
        raise TnetError(f"{path}: this is no TextGrid; save one from Praat as a text file")
    span = values.span()
    for _ in range(int(values.number())):
        has_points, name = values.text() != "IntervalTier", values.text()
        values.span()
        entries = [] if chronological else [values.entry(has_points) for _ in range(int(values.number()))]
        tiers.append((name, has_points, entries))
    while not values.ended:
        number = values.number()
        if not chronological:
            raise values.error("no more than the counts of tiers and intervals promise")
        if number not in range(1, len(tiers) + 1):
            raise values.error("the number of a tier")
        _, has_points, entries = tiers[int(number) - 1]
        entries.append(values.entry(has_points))
    return AnnotationFile(
        path, [Tier(name, entries, has_points=points) for name, points, entries in tiers], span
    )


def read_tiers(path: Path) -> dict[str, list[Interval]]:
    return load(path).interval_tiers()


def _time(seconds: float) -> str:
    """Give every digit, but no exponent, which not every reader takes."""
    return format(Decimal(repr(float(seconds))), "f").removesuffix(".0")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _without_gaps(
    intervals: Iterable[Interval], covered: float, last: float
) -> Iterator[tuple[float, float, str]]:
    for start, end, text in sorted(interval[:3] for interval in intervals):
        start, end = max(covered, start), min(end, last)
        if start < end:
            if covered < start:
                yield covered, start, ""
            yield start, (covered := end), text
    if covered < last:
        yield covered, last, ""


def _long_form(tiers: Sequence[Tier], first: float, last: float) -> str:
    """Write tiers. Praat needs intervals that have a length and fill their tier, so gaps become empty ones.

    What overlaps an earlier interval or lies past `last` is cut off.
    """
    last = max(last, first + 1e-6)
    extent = [f"xmin = {_time(first)}", f"xmax = {_time(last)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        kind, noun = ("TextTier", "points") if tier.has_points else ("IntervalTier", "intervals")
        entries = [
            [f"number = {_time(start)}", f"mark = {_quoted(text)}"]
            if tier.has_points
            else [f"xmin = {_time(start)}", f"xmax = {_time(end)}", f"text = {_quoted(text)}"]
            for start, end, text, *_ in (
                tier.intervals if tier.has_points else _without_gaps(tier.intervals, first, last)
            )
        ]
        own = [f'class = "{kind}"', f"name = {_quoted(tier.name)}", *extent, f"{noun}: size = {len(entries)}"]
        for index, fields in enumerate(entries, 1):
            own += [f"{noun} [{index}]:", *(f"    {line}" for line in fields)]
        lines += [f"    item [{number}]:", *(f"        {line}" for line in own)]
    return "\n".join(lines) + "\n"


def render(output: Output) -> str:
    """Write the source's tiers with their times as they are, and the new ones to the microsecond."""
    kept = output.source_tiers
    added = [
        tier._replace(
            intervals=[
                Interval(round(start, 6), round(end, 6), text) for start, end, text, *_ in tier.intervals
            ]
        )
        for tier in output.tiers
    ]
    span = output.source.span if output.source and output.source.span else (0, round(output.duration, 6))
    times = [*span, *(time for tier in kept for interval in tier.intervals for time in interval[:2])]
    return _long_form([*kept, *added], min(times), max(times))


def long_form(tiers: Mapping[str, Sequence[Interval]], duration: float) -> str:
    """Write interval tiers that are given by name."""
    return render(Output(Path(), None, duration, None, [Tier(*item) for item in tiers.items()]))
