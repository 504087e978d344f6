"""Cutting a recording and its text into the sentences that were said, in time that grows with its length.

A window moves along the sound and takes the words that it finds there. Where the text is lost, it is looked
for further on, and wherever it resembles the sound. Of all that was found, the best chain in the order of
the text is kept, so a sentence that is quoted early or read twice misleads nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tnet.alignment.acoustic_model import AcousticModel, Passage
from tnet.alignment.loose import Found, Matcher, Role, find
from tnet.engine.hmm.topology import FIRST_PHONE, PAUSE
from tnet.speech.frames import Matrix

#: In frames of 10 ms. One sentence up to this long is one passage.
LONGEST = 4000
# In seconds. The end of a window is not kept, as what follows may still change it.
_WINDOW, _KEPT, _MARGIN = 20.0, 16.0, 0.5
_AHEAD, _FURTHER = 450, (300, 600, 900, 1200)  # phones in a window's text, and where else it is tried
_BEHIND = 150  # phones, in case the last words were found by accident
_SURE = 50.0  # wrong frames. Words in a row that gain so much are no accident.
_FREE_WORDS, _JUMP = 100, 40.0  # passing over more words costs so much for each e-fold
#: Where words fit badly, as in a strange voice, other speech must still cost so much more than they do.
#: A short run that fits so much worse than the rest was an accident.
_ROOM, _MOST_LENIENCY = 0.5, 1.2
_LEAST_HEARD = 20  # phones, to look for in the whole text


class Cut(NamedTuple):
    frames: range
    words: range  # none in a pause or in speech that has no text

    def of(self, whole: Passage) -> Passage:
        frames, words = (slice(span.start, span.stop) for span in self)
        return Passage(whole.observations[frames], whole.words[words])


class _Link(NamedTuple):
    """A sentence that was found, or a part of one, at the end of the best chain that leads to it."""

    cut: Cut
    total: float  # the chain's gain
    sure: int  # the word after the chain's last run that was no accident
    share: float  # what its run costs, as a share of what other speech would; 0 for a long one
    before: "_Link | None"


def _jump(words: int) -> float:
    return _JUMP * math.log(max(1, abs(words) / _FREE_WORDS))


class _Chains:
    """Keeps what was found, and the `best` chain through it."""

    def __init__(self) -> None:
        self.best = self.latest = _Link(Cut(range(0), range(0)), 0.0, 0, 0.0, None)
        self._links = [(self.best, 0.0)]  # each with the best total so far

    def add(self, cut: Cut, gain: float, is_sure: bool, share: float) -> None:
        before, total = self._links[0][0], -math.inf
        for link, most in reversed(self._links):
            if most <= total:
                break
            passed = cut.words.start - link.cut.words.stop
            # A recording may start anywhere in a book.
            own = link.total - _jump(passed) * (1 if link.before else 0.2)
            if passed >= 0 and link.cut.frames.stop <= cut.frames.start and own > total:
                before, total = link, own
        self.latest = _Link(
            cut, total + max(gain, 1), cut.words.stop if is_sure else before.sure, share, before
        )
        self.best = self.latest if self.latest.total > self.best.total else self.best
        self._links.append((self.latest, self.best.total))

    def cuts(self, worst_share: float) -> list[Cut]:
        found, link = [], self.best
        while link.before:
            found += [link.cut] if link.share <= worst_share else []
            link = link.before
        return found[::-1]


class _WindowWords:
    """The words on a window's path, each with its frames, and whether its run was no accident."""

    def __init__(self, found: Found) -> None:
        self.is_other = found.roles == Role.OTHER
        self.numbers, self.starts, self.ends = found.words()
        self.gains = np.diff(np.r_[0, found.gains.cumsum()][np.r_[self.starts, len(found.gains)]])
        self.runs = self.is_other.cumsum()[self.starts]
        costs = -np.add.reduceat(found.scores * (found.roles == Role.PHONE), self.starts)
        gains, costs = (np.bincount(self.runs, values)[self.runs] for values in (self.gains, costs))
        self.is_sure = gains >= _SURE
        self.shares = np.where(gains < 2 * _SURE, costs / np.maximum(costs + gains, 1e-3), 0)
        self._found = found

    def costs(self, end: int) -> tuple[float, float]:
        """Sum what the words before a frame cost, and what other speech would cost in their place."""
        is_phone = self._found.roles[:end] == Role.PHONE
        cost = -float(self._found.scores[:end][is_phone].sum())
        return cost, cost + float(self._found.gains[:end][is_phone].sum())


class _Cutter:
    def __init__(self, matcher: Matcher, whole: Passage) -> None:
        self._matcher, self._whole, self._chains = matcher, whole, _Chains()
        self._window, self._kept, self._margin = (
            max(1, round(seconds / matcher.shift)) for seconds in (_WINDOW, _KEPT, _MARGIN)
        )
        self._phones = [[phone for phone in ways[0][0] if phone >= 0] for ways in whole.words]
        self._offsets = np.cumsum([0, *(max(1, len(phones)) for phones in self._phones)])
        self._starts = {*whole.starts, len(whole.words)}

    def _after(self, word: int, phones: int) -> int:
        """Find the word so many phones on."""
        return min(int(np.searchsorted(self._offsets, self._offsets[word] + phones)), len(self._phones))

    @cached_property
    def _spelt(self) -> str:
        return "".join(chr(phone + 1) for phones in self._phones for phone in phones or [-1])

    def _resembling(self, scores: Matrix, word: int) -> list[int]:
        """Find where in the whole text the likeliest phones of a window stand, if there are enough."""
        from rapidfuzz import distance, process

        topology = self._matcher.topology
        units = scores[:, FIRST_PHONE : topology.units].argmax(1)
        best = np.where(scores[:, PAUSE] < 0, units // topology.states, -1)
        firsts = np.flatnonzero(np.diff(best, prepend=-2))
        lasting = best[firsts[np.diff(firsts, append=len(best)) >= topology.states]]
        heard = "".join(chr(phone + 1) for phone in lasting if phone >= 0)
        if len(heard) < _LEAST_HEARD:
            return []
        offsets = np.arange(0, len(self._spelt), len(heard) // 4)
        blocks = [self._spelt[offset : offset + len(heard) * 5 // 4] for offset in offsets.tolist()]
        shared = process.cdist([heard], blocks, scorer=distance.LCSseq.similarity)[0]
        # Of equal places, the next one is the likeliest.
        distances = (offsets - self._offsets[word]) % len(self._spelt) / len(self._spelt)
        offset = offsets[(shared - 0.05 * len(heard) * np.sqrt(distances)).argmax()]
        return [int(np.searchsorted(self._offsets, max(0, offset - _AHEAD // 4)))]

    def _search(self, scores: Matrix, is_last: bool, hints: Sequence[int]) -> _WindowWords:
        """Find a window's words after the best chain, or else in the other likely places."""
        chains = self._chains
        word = chains.best.cut.words.stop

        def tried(first: int, origin: int) -> Found:
            words = range(first, self._after(origin, _AHEAD))
            found = find(self._matcher, scores, self._whole, words, origin, is_last)
            assert found
            return found._replace(score=found.score - _jump(origin - word) - 10 * (origin != word))

        found = tried(max(chains.best.sure, self._after(word, -_AHEAD)), word)
        near, spoken = _WindowWords(found), scores[:, PAUSE] < 0
        if not spoken.any() or (near.is_sure[:1].any() and near.numbers[0] == word and near.runs[0] == 0):
            return near
        is_lost = 2 * (spoken & near.is_other).sum() > spoken.sum() or not near.is_sure.any()
        further = [self._after(word, phones) for phones in _FURTHER if is_lost]
        origins = [
            chains.latest.cut.words.stop,
            self._after(word, -_BEHIND),
            *self._resembling(scores, word),
            *further,
        ]
        for origin in dict.fromkeys([*hints, *origins]):
            if origin not in (word, len(self._phones)):
                other = tried(origin, origin)
                found = other if other.score > found.score and _WindowWords(other).is_sure.any() else found
        return _WindowWords(found)

    def _is_late(self, words: _WindowWords) -> bool:
        """Tell whether a window finds the text again at its very start, so that it was also said before."""
        if not (words.is_sure[:1].any() and words.starts[0] < 2 * self._margin):
            return False
        return int(words.numbers[0]) not in (
            self._chains.best.cut.words.stop,
            self._chains.latest.cut.words.stop,
        )

    def _settled(self, words: _WindowWords) -> tuple[int, int]:
        """Count the words of a window that later sound cannot change, and give the frame to go on from."""
        count, following = int((words.ends <= self._kept).sum()), np.r_[words.starts[1:], self._window]
        if words.is_sure[:count].any():  # what follows a departure is searched again, and then also far away
            count = int((words.runs[:count] <= words.runs[words.is_sure][0]).sum())
        elif count == len(words.ends) or not count or words.runs[count] != words.runs[count - 1]:
            before = int(np.r_[words.starts, self._window][count]) - self._margin
            last = int(words.ends[count - 1]) if count else 0
            return count, min(self._kept, max(last, before)) if count or before > 0 else self._kept
        ends, pauses = words.ends[:count], (following - words.ends)[:count]
        is_end = np.array([number + 1 in self._starts for number in words.numbers[:count].tolist()])
        last = int((ends + self._kept / 4 * (is_end * 1.0 + (pauses > 0))).argmax())
        return last + 1, int(ends[last] + min(pauses[last] // 2, self._margin))

    def _keep(self, words: _WindowWords, count: int, frames: range) -> None:
        """Add the first words of a window, cut at the ends of sentences and at whatever is no text."""
        numbers, starts, ends = words.numbers.tolist(), words.starts, words.ends
        is_first = [
            not at or numbers[at] in self._starts or words.runs[at] != words.runs[at - 1]
            for at in range(count)
        ]
        bounds = [*np.r_[0, (ends[:-1] + starts[1:]) // 2][:count].tolist(), len(frames)]
        for first, stop in pairwise([*np.flatnonzero(is_first).tolist(), count]):
            start = max(bounds[first], starts[first] - self._margin)
            end = min(bounds[stop], ends[stop - 1] + self._margin)
            start += np.flatnonzero(np.r_[True, words.is_other[start : starts[first]]])[-1]
            end = ends[stop - 1] + np.r_[words.is_other[ends[stop - 1] : end], True].argmax()
            cut = Cut(frames[start:end], range(numbers[first], numbers[stop - 1] + 1))
            self._chains.add(
                cut, float(words.gains[first:stop].sum()), bool(words.is_sure[first]), words.shares[first]
            )

    def said(self, progress: Callable[[float], object]) -> tuple[list[Cut], float]:
        """Give the passages that were said, and what their words cost as a share of other speech."""
        frame, frames, costs = 0, len(self._whole.observations), np.zeros(2)
        returned, hints = 0, list[int]()
        while frame < frames:
            is_last = frames - frame <= self._window
            scores = self._matcher.window(self._whole.observations[frame : frame + self._window])
            words, hints = self._search(scores, is_last, hints), []
            if frame > returned and self._is_late(words):
                hints = [self._after(int(words.numbers[0]), -_BEHIND)]
                returned, frame = frame, max(0, frame - self._window // 2)
                progress((frame - returned) * self._matcher.shift)
                continue
            is_done = is_last and (len(set(words.runs[words.is_sure])) < 2 or words.ends[0] > self._kept)
            count, end = (len(words.ends), len(scores)) if is_done else self._settled(words)
            self._keep(words, count, range(frame, frame + end))
            costs += words.costs(end)
            frame += end
            progress(end * self._matcher.shift)
        share = costs[0] / max(costs[1], _SURE)
        return self._chains.cuts(share + _ROOM), share


def is_one_passage(whole: Passage, shift: float = 0.01) -> bool:
    """Tell whether an utterance is one short sentence, whose words are all taken to be said."""
    return len(whole.observations) * shift <= LONGEST * 0.01 and len(whole.starts) < 2


def loose_cuts(
    matcher: Matcher, whole: Passage, progress: Callable[[float], object] = float
) -> Iterator[Cut]:
    """Cut an utterance into passages. They cover every frame, but not the words that were not said.

    `progress` is told the seconds of sound as they are done.
    """
    frames, frame, longest = len(whole.observations), 0, round(_WINDOW / matcher.shift)
    if is_one_passage(whole, matcher.shift):
        progress(frames * matcher.shift)
        yield Cut(range(frames), range(len(whole.words)))
        return
    said, share = _Cutter(matcher, whole).said(progress)
    if (leniency := min(_MOST_LENIENCY, share + _ROOM)) > 1.05:
        said = _Cutter(matcher._replace(leniency=leniency), whole).said(float)[0]
    for cut in [*said, Cut(range(frames, frames), range(0))]:
        between = [*range(frame, cut.frames.start, longest), cut.frames.start]
        yield from (Cut(range(*span), range(0)) for span in pairwise(between))
        yield from [cut] if cut.words else []
        frame = cut.frames.stop


def cuts(
    acoustic_model: AcousticModel, whole: Passage, progress: Callable[[float], object] = float
) -> Iterator[Cut]:
    """Cut an utterance by an aligner's model."""

    def scores(observations: Matrix) -> Matrix:
        return acoustic_model.scores([observations])[0] / np.float32(acoustic_model.usual.wrong)

    return loose_cuts(Matcher(acoustic_model.topology, acoustic_model.search, scores, 0.01), whole, progress)
