"""Laying labels with times over an utterance's frames."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.formats.labels.segments import ENDS_BEFORE_START, Segment
from tnet.formats.lists import unknown_label

GAP, OVERLAP = -2, -3  # stand for the label of a frame that has none, and of one that has several
OVERRUN_SECONDS = 0.05
# Labels in another unit, or of another recording, mostly end before this share of it.
_LEAST_SHARE, _SHORTFALL_SECONDS = 0.6, 0.25
_ROUNDING = 1.001  # in frames: rounded times leave gaps and overlaps of up to this


def end_early(end: float, duration: float) -> bool:
    return end < min(_LEAST_SHARE * duration, duration - _SHORTFALL_SECONDS)


def check_not_durations(place: str, found: Sequence[Segment], duration: float, shift: float) -> None:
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
    found: Sequence[Segment],
    frames: int,
    shift: float,
    lead: float,
    classes: Mapping[str, int],
    may_be_short: bool,
) -> NDArray[np.int32]:
    """Each frame's label is the one at the middle of its window. `lead` is as in `AudioSettings`."""
    found = sorted(found)
    for each in found:
        if each.end < each.start:
            raise TnetError(f"{place}line {each.line}: {ENDS_BEFORE_START}")
    _check_extent(
        max((each.end for each in found), default=0), (frames + 2 * lead) * shift, shift, may_be_short
    )
    if all(abs(math.remainder(each.start / shift, 1)) < 1e-3 for each in found):
        lead = math.floor(lead)  # an aligner's times count frames, and are already those of the windows
    labels = np.full(frames, GAP, np.int32)
    covered, previous = 0.0, None
    for each in found:
        start, end = each.start / shift, each.end / shift
        if not each.label or start == end:
            continue
        if each.label not in classes:
            raise TnetError(f"{place}line {each.line}: {unknown_label(each.label, classes)}")
        overlaps = start < covered - _ROUNDING
        if previous and overlaps and not each.may_overlap:
            raise TnetError(
                f"{place}line {each.line}: {each.label!r} starts at {each.start:g} s, before "
                f"{previous.label!r} of line {previous.line} ends at {previous.end:g} s; "
                "give each moment one label"
            )
        start = covered if covered < start < covered + 1 - 1e-3 else start
        first, last = (max(0, math.ceil(time - lead - 0.5 - 1e-6)) for time in (start, end))
        own, number = labels[first:last], classes[each.label]
        own[:] = np.where((own == GAP) | (own == number), number, OVERLAP) if overlaps else number
        covered, previous = max(covered, end), each
    return labels
