"""Cutting recognised words into stretches, at their pauses."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from tnet.speech.types import Interval

Tiers = Mapping[str, Sequence[Interval]]

_SHORTEST, LONGEST = 3.0, 15.0  # seconds of a stretch, where there is a choice


def pieces_of(tiers: Tiers) -> Iterator[Interval]:
    """Give what may be cut apart: words with their spaces, or the characters of a long unspaced word."""
    characters = tiers.get("characters", ())
    starts = [character.start for character in characters]
    for word in tiers["words"]:
        own = characters[bisect_left(starts, word.start) : bisect_left(starts, word.end)]
        parts = own if own and word.end - word.start > _SHORTEST else [word]
        score = (word.score or 0) ** (1 / len(parts))
        for place, part in enumerate(parts, 1):
            yield Interval(part.start, part.end, part.label + " " * (place == len(parts)), score)


def text_of(pieces: Sequence[Interval]) -> str:
    return "".join(piece.label for piece in pieces).strip()


def _runs(pieces: list[Interval], pause: float, longest: float) -> Iterator[range]:
    """Divide pieces into runs. Each ends at a `pause`, or else at the longest pause within its reach."""
    pauses = [after.start - before.end for before, after in pairwise(pieces)]
    first, pauses = 0, [*pauses, math.inf]
    while first < len(pieces):
        last, start = first, pieces[first].start
        while pauses[last] < pause and pieces[last + 1].end - start <= longest:
            last += 1
        ends = (place for place in range(first, last + 1) if pieces[place].end - start >= _SHORTEST)
        last = max(ends, key=pauses.__getitem__, default=last)
        yield range(first, last + 1)
        first = last + 1


def stretches(
    tiers: Tiers, start: float, end: float, pause: float, margin: float
) -> Iterator[tuple[Interval, list[Interval]]]:
    """Give each stretch between `start` and `end` with its text, and the pieces in it.

    A stretch has up to `margin` seconds of sound on each side, since a word begins before its first unit is
    recognised and ends after its last.
    """
    pieces = list(pieces_of(tiers))
    for run in _runs(pieces, pause, LONGEST - 2 * margin):
        own = pieces[run.start : run.stop]
        before = (pieces[run.start - 1].end + own[0].start) / 2 if run.start else start
        after = (own[-1].end + pieces[run.stop].start) / 2 if run.stop < len(pieces) else end
        yield (
            Interval(max(before, own[0].start - margin), min(after, own[-1].end + margin), text_of(own)),
            own,
        )
