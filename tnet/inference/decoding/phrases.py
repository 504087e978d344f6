"""Hearing only listed phrases: a command that is a whole utterance, or keywords wherever they are said."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.inference.decoding.decoder import DecodedTiers, Decoder
from tnet.inference.decoding.phrase_graph import Column, PhraseGraph
from tnet.inference.decoding.vocabulary import SearchOptions, Term, Vocabulary
from tnet.speech.frames import Matrix
from tnet.speech.text import UNSPACED
from tnet.speech.tokenizer import LONG_PAUSE_SECONDS
from tnet.speech.types import Interval
from tnet.speech.units import Units

THRESHOLD = 0.5
#: So many seconds without a unit part two words as a space does. A piece or a syllable takes longer to say.
_GAP_SECONDS, _LONG_GAP_SECONDS = 0.2, 0.4
#: The cost that a phrase may have grows with this power of its units. In proportion, a long one could have a
#: whole word wrong.
_GROWTH = 0.75


class _PhraseDecoder(Decoder):
    """Turns a network's scores into costs, and a phrase's cost into its score."""

    anywhere: bool
    allowance: float  # the cost at which a phrase of one unit has the score 0.5

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        vocabulary = Vocabulary(units, chosen)
        self._tokenizer, self._letters, self._blank = vocabulary.tokenizer, vocabulary.letters, units.blank
        self._terms = [term for term in vocabulary.terms if term.is_boosted]
        if not self._terms:
            source = chosen.files[-1] if chosen.files else "the list"
            raise TnetError(f"{source}: there are no phrases here; give one on each line")
        self._spaces = np.array([letters == " " for letters in self._letters])
        self._beginnings = np.array([letters.startswith(" ") for letters in self._letters])
        self._unspaced = np.array([bool(re.match(f"[{UNSPACED}]", letters)) for letters in self._letters])
        self._gap = _LONG_GAP_SECONDS if units.pieces or self._unspaced.any() else _GAP_SECONDS
        self._graph = PhraseGraph(self._terms, self._letters, self._blank, self.anywhere)
        #: The cost at which each term's score is a half.
        self._halves = self.allowance * self._graph.lengths**_GROWTH
        threshold = THRESHOLD if chosen.threshold is None else chosen.threshold
        self._limits = self._halves * -math.log2(max(threshold, 1e-300))
        self._pause = np.full((1, len(self._letters) + len(Column)), np.inf, np.float32)
        self._pause[0, list(Column)] = 0
        self.reset()

    def reset(self) -> None:
        self._silence = self._frames = 0
        self._graph.reset()
        self._graph.advance(self._pause)

    @property
    def silence(self) -> int:
        return self._silence

    def _costs(self, scores: Matrix) -> tuple[Matrix, NDArray[Any]]:
        """Take the next frames, and give their costs and the silent frames up to each."""
        scores, times = self._tokenizer.with_one_blank(scores), np.arange(len(scores))
        heard = np.where(self._tokenizer.is_spoken[scores.argmax(1)], times, -1 - self._silence)
        silences = times - np.maximum.accumulate(heard)
        self._silence, self._frames = int(silences[-1]), self._frames + len(scores)
        costs = np.zeros((len(scores), self._pause.shape[1]), np.float32)
        units = costs[:, : scores.shape[1]] = scores.max(1, keepdims=True) - scores
        spaces, unspaced, beginnings = (
            units.min(1, where=kind, initial=np.inf)
            for kind in (self._spaces, self._unspaced, self._beginnings)
        )
        gaps = costs[:, Column.GAP] = np.where(silences >= round(self._gap / self.shift), 0, spaces)
        costs[:, Column.QUIET] = np.minimum(gaps, units[:, self._blank])
        costs[:, Column.BEFORE] = np.minimum(gaps, unspaced)
        costs[:, Column.AFTER] = np.minimum(costs[:, Column.BEFORE], beginnings)
        return costs, silences

    def _scores(self) -> NDArray[Any]:
        """Give each term's score if it ends here, or -1 where that is below the threshold."""
        costs = self._graph.costs[self._graph.ends]
        return np.where(costs <= self._limits, 0.5 ** (costs / self._halves), -1)

    def _written(self, term: Term) -> list[str]:
        return [self._tokenizer.written(word) for word in term.text.split("\t")]


class Commands(_PhraseDecoder):
    """Gives the words of the one phrase that a whole utterance is, or none. Each has the phrase's score."""

    anywhere, allowance = False, 2.2

    def reset(self) -> None:
        super().reset()
        self._heard: list[Matrix] = []

    def feed(self, scores: Matrix) -> None:
        if len(scores):
            costs, _ = self._costs(scores)
            if self._graph.costs.min() <= self._limits.max():
                self._heard.append(costs)
                self._graph.advance(costs)

    def partial(self) -> DecodedTiers:
        """Give nothing, since a program would act on a command that further speech may undo."""
        return {"words": []}

    def _words(self, term: Term, score: float) -> Iterator[Interval]:
        """Find the times of a phrase's words, by a second pass that keeps the way back."""
        graph, steps = PhraseGraph([term], self._letters, self._blank, anywhere=False), []
        for costs in np.concatenate([self._pause, *self._heard, self._pause]):
            graph.advance(costs[None])
            steps.append(graph.before.astype(np.int32))
        path = [graph.ends[0]]
        for before in steps[:1:-1]:
            path.append(before[path[-1]])
        path = path[::-1]
        spaces = np.array([prefix.count(" ") - 1 for prefix in graph.prefixes])
        owners = np.searchsorted(np.cumsum(term.parts), spaces[path], "right")
        for index, word in enumerate(self._written(term)):
            frames = np.flatnonzero(graph.is_spoken[path] & (owners == index))
            yield Interval(int(frames[0]), int(frames[-1]) + 1, word, score)

    def finish(self) -> DecodedTiers:
        self._graph.advance(self._pause)
        # The cheapest phrase is the likeliest, although a longer one may have a higher score.
        best = int(self._graph.costs[self._graph.ends].argmin())
        score = float(self._scores()[best]) if self._silence < self._frames else -1
        words = list(self._words(self._terms[best], score)) if score >= 0 else []
        self.reset()
        return {"words": words}


class Keywords(_PhraseDecoder):
    """Gives an interval for each listed word or phrase that is said.

    Of those that overlap, it keeps the one that leaves the most of its allowed cost: a phrase rather than a
    word in it.
    """

    anywhere, allowance = True, 0.9  # less than for a command, since it is tried at every word

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        super().__init__(units, chosen)
        self._graph.limits[self._graph.ends] = self._limits
        self._most_left = self._graph.most_ahead(self._halves)
        self._between_words = np.array([prefix.endswith(" ") for prefix in self._graph.prefixes])

    def reset(self) -> None:
        super().reset()
        self._found: list[Interval] = []
        self._waiting: list[tuple[float, Interval]] = []  # hits that a path under way may still beat

    def _note_hits(self) -> None:
        graph, scores = self._graph, self._scores()
        for index in np.flatnonzero(scores >= 0):
            state, label = graph.ends[index], " ".join(self._written(self._terms[index]))
            hit = Interval(int(graph.firsts[state]), int(graph.lasts[state]), label, float(scores[index]))
            left = self._halves[index] - graph.costs[state]
            if all(other < left for other, rival in self._waiting if rival.end > hit.start):
                self._waiting = [*(pair for pair in self._waiting if pair[1].end <= hit.start), (left, hit)]

    def _settle(self, may_go_on: NDArray[np.bool_] | bool) -> None:
        """Accept the hits that no path can beat that `may_go_on`, and end the paths that overlap them."""
        graph = self._graph
        while self._waiting:
            left, hit = self._waiting[0]
            overlaps = (graph.firsts >= 0) & (graph.firsts < hit.end)
            if (self._most_left - graph.costs)[overlaps & may_go_on].max(initial=left) > left:
                break
            graph.costs[overlaps] = np.inf
            self._found.append(self._waiting.pop(0)[1])

    def _search(self, costs: Matrix) -> None:
        while len(costs):
            count = 1 if self._waiting else len(costs)
            count -= len(self._graph.advance(costs[:count]))
            self._note_hits()
            self._settle(self._between_words if costs[count - 1, Column.GAP] == 0 else True)
            costs = costs[count:]

    def feed(self, scores: Matrix) -> None:
        if len(scores):
            costs, silences = self._costs(scores)
            # No phrase goes on after a long pause.
            pauses = np.flatnonzero(silences == math.ceil(LONG_PAUSE_SECONDS / self.shift))
            *ended, rest = np.split(costs, pauses + 1)
            for stretch in ended:
                self._search(stretch)
                self._settle(may_go_on=False)
                self._graph.costs[self._graph.firsts >= 0] = np.inf
            self._search(rest)

    def partial(self) -> DecodedTiers:
        return {"words": list(self._found)}

    def take(self) -> list[Interval]:
        """Give the hits that are certain by now, and forget them."""
        found, self._found = self._found, []
        return found

    def finish(self) -> DecodedTiers:
        self._search(self._pause)
        self._settle(may_go_on=False)
        return super().finish()


def choose_phrases(units: Units, chosen: SearchOptions) -> Decoder:
    """Make the decoder for `commands` or `keywords`, and refuse the options that it would not use."""
    if chosen.commands is None and chosen.keywords is None:
        raise TnetError("--threshold is for --commands and --keywords; give one of them, or leave it out")
    name, other = ("keywords", "commands") if chosen.commands is None else ("commands", "keywords")
    for unused in (other, "lm", "boost", "closed_vocabulary"):
        if getattr(chosen, unused) not in (None, False):
            flag = unused.replace("_", "-")
            raise TnetError(f"--{name} gives only its own phrases, so --{flag} has no use; leave one out")
    return Keywords(units, chosen) if chosen.commands is None else Commands(units, chosen)
