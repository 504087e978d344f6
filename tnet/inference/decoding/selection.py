"""Choosing the segments that a user wants: of some classes, long enough, and with room around them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tnet.base.errors import TnetError, suggest
from tnet.speech.text import composed
from tnet.speech.types import Interval

_ROUNDING = 1e-7  # in seconds


def chosen_classes(texts: Sequence[str], classes: Sequence[str]) -> frozenset[str]:
    """Find the classes that are named. Spaces and commas part the names, unless a class has them in its."""
    known = {composed(name): name for name in classes}
    words = [word for text in texts for word in ([text] if composed(text) in known else text.split())]
    names = [name for word in map(composed, words) for name in ([word] if word in known else word.split(","))]
    for name in list(filter(None, names)) or [" ".join(texts)]:
        if name not in known:
            raise TnetError(f"--keep: the network has no class {name!r}; {suggest(name, classes[:50])}")
    return frozenset(known[name] for name in names if name)


@dataclass(frozen=True)
class Selection:
    """Which segments to keep, and how much to add at their ends. The times are in seconds."""

    keep: frozenset[str] | None = None  # None is every class
    min_duration: float = 0.0
    pad: float = 0.0

    def _long_enough(self, segments: Iterable[Interval]) -> list[Interval]:
        found, touching = list[Interval](), False
        for start, end, label, *_ in segments:
            if self.keep is not None and label not in self.keep:
                touching = False
            elif end - start > self.min_duration - _ROUNDING:
                if touching and found[-1].label == label:  # only short segments lay between
                    start = found.pop().start
                found.append(Interval(start, end, label))
                touching = True
        return found

    def of(self, segments: Iterable[Interval], duration: float) -> list[Interval]:
        """Choose among adjacent segments. Padding joins those of one class; others meet in the middle."""
        joined: list[Interval] = []
        for start, end, label, *_ in self._long_enough(segments):
            if joined and joined[-1].label == label and start - joined[-1].end < 2 * self.pad + _ROUNDING:
                start = joined.pop().start
            joined.append(Interval(start, end, label))
        limits = [0, *((one.end + other.start) / 2 for one, other in pairwise(joined)), duration]
        return [
            Interval(max(start - self.pad, first), min(end + self.pad, last), label)
            for (start, end, label, *_), (first, last) in zip(joined, pairwise(limits), strict=False)
        ]
