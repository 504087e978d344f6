"""Cutting a long recording and its words into passages, in time and memory that grow only with its length."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import AcousticModel, Passage
from tnet.engine.hmm.topology import FILLER, PAUSE

#: In frames. An utterance up to this long is one passage.
LONGEST = 4000
_WINDOW, _KEPT = 2000, 1500  # the end of a window is not kept, as what follows may still change it
_FASTEST = 4  # frames a phone, over a whole window
_FARTHEST = 2000  # phones of unspoken text that can be passed over
_ANCHOR = 250  # so many frames of words in a row are no accident
_SKIP_WEIGHT = -100.0


class Cut(NamedTuple):
    frames: range
    words: range

    def of(self, whole: Passage) -> Passage:
        frames, words = (slice(span.start, span.stop) for span in self)
        return Passage(whole.observations[frames], whole.words[words])


def _anchored(places: NDArray[np.int32]) -> int:
    """Find the frame up to which a path can be believed: the end of its last long run of words."""
    spoken, extra = places[:, 1] >= 0, (places[:, 1] < 0) & (places[:, 2] == FILLER)
    if 4 * extra.sum() <= spoken.sum():
        return len(places)
    bounds = pairwise([0, *np.flatnonzero(extra).tolist(), len(places)])
    return max((end for start, end in bounds if end - start >= _ANCHOR <= spoken[start:end].sum()), default=0)


def _cut_point(places: NDArray[np.int32], end: int) -> int:
    """Choose a cut: late in a pause of the second half, or else at the start of a word."""
    between = (places[:, 1] < 0) & (places[:, 2] == PAUSE)
    if places[end, 1] < 0 and not between[end]:
        return end
    for candidates in (between[:-4] & between[4:], np.diff(places[:, 0]) > 0):
        if len(found := np.flatnonzero(candidates[end // 2 : end])):
            return int(end // 2 + found[-1] + 1)
    return end


def cuts(acoustic_model: AcousticModel, whole: Passage) -> Iterator[Cut]:
    """Cut an utterance into passages. They cover every frame, but not the words that were not found.

    A window moves along the audio and takes as many of the next words as it finds there.
    """
    frames, frame, word = len(whole.observations), 0, 0
    if frames <= LONGEST:
        yield Cut(range(frames), range(len(whole.words)))
        return
    phones = np.cumsum([0, *(min(len(way) for way, _ in ways) for ways in whole.words)])
    while frame < frames:
        last = frames - frame <= _WINDOW
        scores = acoustic_model.scores([whole.observations[frame : frame + _WINDOW]])
        for phones_ahead, late_start in ((_WINDOW // _FASTEST, None), (_FARTHEST, _SKIP_WEIGHT)):
            ahead = whole.words[word : np.searchsorted(phones, phones[word] + phones_ahead)]
            hmm = acoustic_model.hmm(ahead, open_end=True, late_start=late_start)
            places = hmm.places[acoustic_model.best_paths(scores, [hmm])[0]]
            if (end := _anchored(places)) or (last and late_start is None and len(places) < 2 * _ANCHOR):
                break
        if end and not (last and end == len(places)):
            end = _cut_point(places, min(end, _KEPT))
            first, stop = word + int(places[0, 0]), word + int(places[end, 0])
        elif end:
            first, stop = word + int(places[0, 0]), word + int(places[-1, 0]) + int(places[-1, 1] >= 0)
        else:
            end, first, stop = len(places) if last else _WINDOW // 2, word, word
        if frame + end == frames and _FASTEST * (phones[-1] - phones[first]) <= end:
            stop = len(whole.words)  # nothing obliged the window to phones_ahead the last words
        yield Cut(range(frame, frame + end), range(first, stop))
        frame, word = frame + end, stop
