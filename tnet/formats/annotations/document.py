"""A file of tiers about one recording, whatever its format. Every time is on that recording's clock."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from tnet.speech.text import composed
from tnet.speech.types import Interval

_ROUNDING = 1e-4  # in seconds


class Tier(NamedTuple):
    name: str  # empty for subtitles that name no voice
    intervals: Sequence[Interval]
    participant: str = ""
    parent: str = ""  # the tier that it depends on
    has_points: bool = False  # then each interval ends where it starts
    #: Where `intervals` may have interpolated times: the same text, joined up to times that are known.
    anchored: Sequence[Interval] | None = None

    @property
    def speaker(self) -> str:
        return self.participant or self.name.strip().removesuffix(" - text")

    @property
    def kind(self) -> str:
        """What it holds, if it is named as aligners name theirs: `words` for `Anna - words`."""
        return self.name.strip().rpartition(" - ")[2].casefold().rstrip(" 0123456789")

    @property
    def texts(self) -> list[Interval]:
        """The stretches that have text."""
        intervals = () if self.has_points else self.anchored or self.intervals
        return [interval for interval in intervals if interval.label.strip()]


@dataclass(frozen=True)
class AnnotationFile:
    path: Path
    tiers: Sequence[Tier]
    span: tuple[float, float] | None = None  # if the file states one
    is_subtitles: bool = False
    draft_notes: Sequence[str] = ()  # as `drafts` wrote them

    def interval_tiers(self) -> dict[str, list[Interval]]:
        """Give the interval tiers by name. A name that occurs again is kept apart by a space at its end."""
        found: dict[str, list[Interval]] = {}
        for tier in (tier for tier in self.tiers if not tier.has_points):
            name = composed(tier.name)
            while name in found:
                name += " "
            found[name] = [
                Interval(start, end, composed(label), score, line)
                for start, end, label, score, line in tier.intervals
            ]
        return found


@dataclass(frozen=True)
class Output:
    """What a file of tiers is to hold: all of its `source`, and then further `tiers`."""

    path: Path
    recording: Path | None
    duration: float
    source: AnnotationFile | None
    tiers: Sequence[Tier]
    draft_note: str = ""

    @property
    def source_tiers(self) -> list[Tier]:
        """The source's tiers, each with one interval at a time. Subtitles without voices are no tier."""
        source = self.source
        tiers = [tier for tier in source.tiers if tier.name or not source.is_subtitles] if source else []
        return [part for tier in tiers for part in _without_overlaps(tier)]


def relative_link(target: Path, file: Path) -> str:
    """Name `target` as seen from the folder of `file`. On another drive, that is its whole path."""
    try:
        path = Path(os.path.relpath(target.parent.resolve() / target.name, file.parent.resolve())).as_posix()
    except ValueError:
        return target.absolute().as_posix()
    return path if path.startswith("../") else f"./{path}"


def _without_overlaps(tier: Tier) -> list[Tier]:
    """Move what overlaps, and text without a length, to further tiers. Neither ELAN nor Praat takes them."""
    if tier.has_points:
        return [tier]
    lanes, points = [list[Interval]()], []
    for interval in sorted(tier.intervals, key=itemgetter(0)):
        if interval.end <= interval.start:
            points += [interval._replace(end=interval.start)] if interval.label else []
        elif free := [lane for lane in lanes if not lane or lane[-1].end <= interval.start + _ROUNDING]:
            free[0].append(interval)
        elif interval.label:
            lanes.append([interval])
    more = [Tier(tier.name, lane, tier.participant) for lane in lanes[1:]]
    more += [Tier(tier.name, points, tier.participant, has_points=True)] if points else []
    return [tier._replace(intervals=lanes[0]), *with_distinct_names(more, [tier])]


def with_distinct_names(tiers: Sequence[Tier], earlier: Sequence[Tier] = ()) -> list[Tier]:
    """Number each tier whose name an earlier one has."""
    taken, found = {tier.name for tier in earlier}, []
    for tier in tiers:
        names = chain([tier.name], (f"{tier.name} {number}" for number in count(2)))
        found.append(tier._replace(name=next(name for name in names if name and name not in taken)))
        taken.add(found[-1].name)
    return found
