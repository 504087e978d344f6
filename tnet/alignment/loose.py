"""Finding words in a window of sound, where text may have been left out and other things may be said.

Scores and weights are counted in wrong frames: 1 is what 10 ms of speech cost under a wrong transcript.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import Passage
from tnet.engine.graphs import StateGraph
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import FILLER, PAUSE, Hmm, Topology
from tnet.speech.frames import Matrix

_NATS = 7.0  # what a wrong frame weighs against a pronunciation's or a pause's log probability
_DEPARTURE = 10.0  # leaving the text, for other speech or to pass over some of it
#: Each sentence must earn this, so that a short heading does not hide in other speech.
_SENTENCE = 4.0
_ABRUPT = 4.0  # leaving the text or coming back without a pause
_MIDWAY, _SKIPPED_WORD = 15.0, 1.5  # leaving it or coming back within a sentence; and each word passed there
_SKIPPED_SENTENCE = 1.0
# For each 10 ms. Words without a pronunciation must not draw other speech to them, nor any word long pauses.
_UNKNOWN_COST, _INNER_PAUSE_COST, _OTHER_PAUSE_COST = 0.02, 0.03, 0.005


class Role(IntEnum):
    """What a frame is taken for. The negative ones are the columns that are added to a model's scores."""

    OTHER = -3  # speech without text, or a pause in it
    UNKNOWN = -2  # a word without a pronunciation
    INNER_PAUSE = -1
    PAUSE = 0
    PHONE = 1


class Matcher(NamedTuple):
    """A model as the search takes it: an aligner's, or a recogniser's."""

    topology: Topology
    search: Search
    scores: Callable[[Matrix], Matrix]  # of each unit in each frame, with 0 for the best
    shift: float  # the seconds from one frame to the next
    reward: float = 0.0  # of each phone that is said
    leniency: float = 1.0  # multiplies that and the cost of other speech, so that worse words are still taken

    def window(self, observations: Matrix) -> Matrix:
        """Score some frames for `find`."""
        scores, length = self.scores(observations), self.shift / 0.01
        pause, filler = scores[:, PAUSE], self.leniency * scores[:, FILLER]
        other = np.maximum(pause, filler) - _OTHER_PAUSE_COST * length
        added = [other, filler - _UNKNOWN_COST * length, pause - _INNER_PAUSE_COST * length]
        return np.column_stack([scores, *added]).astype(np.float32, copy=False)


class Found(NamedTuple):
    """A window's best path. The arrays have a row for each frame."""

    score: float
    places: NDArray[np.int32]  # as in `Hmm`, with words counted in the whole text
    roles: NDArray[np.int32]
    entered: NDArray[np.bool_]  # whether a phone starts
    scores: NDArray[np.float32]
    gains: NDArray[np.float32]  # how much better the words fit than other speech would, without leniency

    def words(self) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
        """Give the words that were said, with the first frame of each and its end."""
        frames = np.flatnonzero(self.places[:, 1] >= 0)
        numbers, firsts, counts = np.unique(self.places[frames, 0], return_index=True, return_counts=True)
        return numbers, frames[firsts], frames[firsts] + counts


def loosened(
    hmm: Hmm, is_start: NDArray[np.bool_], origin: int | None, ends: str, nats: float = _NATS
) -> StateGraph:
    """Let the paths of an HMM pass over text, from the filler before one word to that before another.

    `is_start` tells the words that start sentences, and last whether one ends after them all. Paths
    start best at the word `origin`, and without one they pass over nothing. They end `anywhere`, or best
    between sentences: at the `last` word, or else `early`, with text left over.
    """
    graph, (word, choice, phone) = hmm.graph, hmm.places.T
    sources, targets, midway = graph.sources, graph.targets, _MIDWAY * ~is_start
    is_other, is_word = (choice < 0) & (phone == FILLER), choice >= 0
    others, gap = np.flatnonzero(is_other), word + is_word  # the word that follows each state
    entry = np.where(
        is_other, _DEPARTURE + midway[word], _SENTENCE * (is_start[word] & is_word & (phone == 0))
    )
    is_new = (hmm.places[sources] != hmm.places[targets]).any(1)
    is_abrupt = (is_other[sources] & is_word[targets]) | (is_word[sources] & is_other[targets])
    weights = graph.weights - nats * (is_new * entry[targets] + _ABRUPT * is_abrupt)
    start, final = graph.start - nats * entry, graph.final.copy()
    if origin is None:
        return replace(graph, start=start, weights=weights)

    if origin:
        start[:] = -np.inf
        start[(word == origin) & ~is_word] = 0
    passed = np.cumsum(np.r_[0, is_start[1:]])
    start[others] = -nats * (_DEPARTURE + midway + _SKIPPED_SENTENCE * abs(passed - passed[origin]))
    if ends == "anywhere":
        final[:] = 0
    else:
        rest = (gap < len(is_start) - 1) | (ends == "early")
        stopping = -nats * rest * (np.where(is_other, 0, _DEPARTURE) + midway[gap])
        final = np.where(~is_word | np.isfinite(final), stopping, -np.inf)
    firsts = others[is_start]
    by_word = _SKIPPED_WORD + midway[1:] * is_start[:-1]
    skips = np.r_[by_word, np.full(max(0, len(firsts) - 1), _SKIPPED_SENTENCE)]
    sources, targets = np.r_[sources, others[:-1], firsts[:-1]], np.r_[targets, others[1:], firsts[1:]]
    return StateGraph(graph.units, start, final, sources, targets, np.r_[weights, -nats * skips], 1)


def sentence_starts(starts: Sequence[int], words: range, total: int) -> NDArray[np.bool_]:
    found = np.zeros(len(words) + 1, bool)
    own = starts[bisect_left(starts, words.start) : bisect_left(starts, words.stop + 1)]
    found[np.array(own, int) - words.start] = True
    found[-1] |= words.stop == total
    return found


def find(
    matcher: Matcher, scores: Matrix, text: Passage, words: range, origin: int | None, is_last: bool = True
) -> Found | None:
    """Find some `words` of a text in a window, which is expected to start with the word `origin`.

    Without an `origin`, all of them must be said. That gives None if they cannot fit.
    """
    hmm = matcher.topology.hmm(text.words[words.start : words.stop], extra_speech=0)
    units, is_word = hmm.graph.units, hmm.places[:, 1] >= 0
    roles = np.select(
        [units == PAUSE, units == FILLER],
        [np.where(is_word, Role.INNER_PAUSE, Role.PAUSE), np.where(is_word, Role.UNKNOWN, Role.OTHER)],
        Role.PHONE,
    )
    units[roles < 0] = scores.shape[1] + roles[roles < 0]
    ends = "anywhere" if not is_last else "early" if words.stop < len(text.words) else "last"
    is_start = sentence_starts(text.starts, words, len(text.words))
    graph = loosened(hmm, is_start, None if origin is None else origin - words.start, ends)
    is_phone = roles == Role.PHONE
    rewards = _NATS * matcher.leniency * matcher.reward * is_phone
    is_new = graph.sources != graph.targets
    graph = replace(
        graph, start=graph.start + rewards, weights=graph.weights + is_new * rewards[graph.targets]
    )
    for _, score, path in matcher.search.best_paths([scores], [graph], lambda rows: rows * np.float32(_NATS)):
        if np.isfinite(score):
            places, own = (
                hmm.places[path] + np.array([words.start, 0, 0], np.int32),
                scores[np.arange(len(path)), units[path]],
            )
            entered = is_phone[path] & (np.diff(path, prepend=-1) != 0)
            is_checked = is_word[path] & (roles[path] != Role.UNKNOWN)
            gains = own - np.maximum(scores[:, PAUSE], scores[:, FILLER]) + matcher.reward * entered
            return Found(score / _NATS, places, roles[path], entered, own, gains * is_checked)
    return None
