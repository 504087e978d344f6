"""Laying labels with times over an utterance's frames."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.formats.annotations.columns import ENDS_BEFORE_START
from tnet.formats.lists import unknown_label
from tnet.speech.types import Interval

GAP, OVERLAP = -2, -3  # stand for the label of a frame that has none, and of one that has several
OVERRUN_SECONDS = 0.05
# Labels in another unit, or of another recording, mostly end before this share of it.
_LEAST_SHARE, _SHORTFALL_SECONDS = 0.6, 0.25
_ROUNDING = 1.001  # in frames: rounded times leave gaps and overlaps of up to this


def end_early(end: float, duration: float) -> bool:
    return end < min(_LEAST_SHARE * duration, duration - _SHORTFALL_SECONDS)


def check_not_durations(place: str, found: Sequence[Interval], duration: float, shift: float) -> None:
    """Refuse a file whose second numbers, read as durations, make its segments meet where ends do not."""
    if len(found) < 2 or any(
        abs(one.start + one.end - other.start) > shift for one, other in pairwise(found)
    ):
        return
    last, slack = found[-1], shift + OVERRUN_SECONDS
    fills = abs(last.start + last.end - duration) < 2 * shift and last.end < duration - slack
    gaps = len(found) > 2 and any(other.start - one.end > 2 * shift for one, other in pairwise(found))
    if fills or (gaps and last.start + last.end < duration + slack):
        raise TnetError(
            f"{place}line {found[1].line}: each start is the sum of the two numbers before it, so the second "
            "column seems to hold durations; write 'start end label', or give the labels as a CTM"
        )


def _check_extent(end: float, duration: float, shift: float, may_be_short: bool) -> None:
    cause = "are they of another recording, their times in another unit, or ends and durations mixed up?"
    message = f"the labels end at {end:.6g} s, but the utterance at {duration:.2f} s; {cause}"
    if end > duration + shift + OVERRUN_SECONDS:
        raise TnetError(message)
    if not may_be_short and end_early(end, duration):
        raise TnetError(f"{message} If the rest is a pause, name its class with --gaps")


def per_frame(
    place: str,
    found: Sequence[Interval],
    frames: int,
    shift: float,
    lead: float,
    classes: Mapping[str, int],
    may_be_short: bool,
    may_overlap: bool,
) -> NDArray[np.int32]:
    """Give each frame the label at the middle of its window. `lead` is as in `AudioSettings`."""
    found = sorted(found, key=itemgetter(0, 1, 2))
    for interval in found:
        if interval.end < interval.start:
            raise TnetError(f"{place}line {interval.line}: {ENDS_BEFORE_START}")
    _check_extent(
        max((interval.end for interval in found), default=0), (frames + 2 * lead) * shift, shift, may_be_short
    )
    if all(abs(math.remainder(interval.start / shift, 1)) < 1e-3 for interval in found):
        lead = math.floor(lead)  # an aligner's times count frames, and are already those of the windows
    labels = np.full(frames, GAP, np.int32)
    covered, previous = 0.0, None
    for interval in found:
        start, end = interval.start / shift, interval.end / shift
        if not interval.label or start == end:
            continue
        if interval.label not in classes:
            raise TnetError(f"{place}line {interval.line}: {unknown_label(interval.label, classes)}")
        overlaps = start < covered - _ROUNDING
        if previous and overlaps and not may_overlap:
            raise TnetError(
                f"{place}line {interval.line}: {interval.label!r} starts at {interval.start:g} s, before "
                f"{previous.label!r} of line {previous.line} ends at {previous.end:g} s; "
                "give each moment one label"
            )
        start = covered if covered < start < covered + 1 - 1e-3 else start
        first, last = (max(0, math.ceil(time - lead - 0.5 - 1e-6)) for time in (start, end))
        own, number = labels[first:last], classes[interval.label]
        own[:] = np.where((own == GAP) | (own == number), number, OVERLAP) if overlaps else number
        covered, previous = max(covered, end), interval
    return labels
