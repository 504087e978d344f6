"""The graph that the beam search walks: CTC's rules over a tree of the vocabulary's beginnings of words.

Only the part that a search reaches is built, so neither many words nor many units make it slow. A score is
given as early as it can be guessed, letter by letter, and put right where the word ends.
"""

import math
import re
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.inference.decoding.best_path import Ending
from tnet.inference.decoding.vocabulary import SearchOptions, Term, Vocabulary
from tnet.speech.ngrams import OTHER, History, NgramModel, estimate
from tnet.speech.text import UNSPACED

#: It ends a word as a unit would, but takes no frame.
PAUSE = -1
#: A longer phrase is harder to hear by mistake, so its boost grows with its letters, up to this many.
BOOSTED_LETTERS = 8
#: The spelling of other words is judged by n-grams of the letters in so many words of the language model.
_SPELLING_ORDER, _SPELLING_WORDS = 3, 20_000
#: What it costs to spell a word that the language model lacks, beyond its probability.
_OTHER_COST = 1.0
#: What a closed vocabulary charges for a space, or for a word's last letters, that no frame shows.
_MISSING = 8.0
_MOST_HOMOPHONES = 20
_MOST_ARCS = 200_000
_UNSPACED = re.compile(f"[{UNSPACED}]").match


class _Prefix(NamedTuple):
    """The beginning of a word."""

    letters: str | None  # none if no term begins so
    spelling: History  # of its letters
    is_unspaced: bool = False
    other: float = 0.0  # its score as the beginning of a word that the language model lacks
    given: float = 0.0  # the guess at its score that a hypothesis has got


class TreeNode:
    """A beginning of a word, after a frame with `unit`."""

    __slots__ = ("arcs", "prefix", "unit")

    def __init__(self, prefix: _Prefix, unit: int) -> None:
        self.prefix, self.unit = prefix, unit
        self.arcs: dict[int, list[Arc]] = {unit: [(self, 0.0, None)]}


#: Where a unit leads, what it adds to the score, and the word that it ends.
Arc = tuple[TreeNode, float, Ending | None]


class PrefixTree:
    """Makes nodes and their arcs on demand."""

    def __init__(self, vocabulary: Vocabulary, chosen: SearchOptions) -> None:
        self._vocabulary, self._boost = vocabulary, chosen.boost_weight
        self._bonus = max(chosen.word_bonus, 0) if chosen.lm else 0
        self._blank = vocabulary.tokenizer.units.blank
        self._terms = sorted(vocabulary.terms, key=attrgetter("letters"))
        self._keys = [term.letters for term in self._terms]
        self._scores = np.array([term.score for term in self._terms])
        self._is_boosted = np.array([term.is_boosted for term in self._terms]) if chosen.boost else None
        self._spelling: NgramModel | None = None
        if chosen.lm and vocabulary.is_open:
            sample = self._keys[:: math.ceil(len(self._keys) / _SPELLING_WORDS)]
            self._spelling = estimate(" ".join(sample).split(), _SPELLING_ORDER)
            self._signs = {sign: number for number, sign in enumerate(self._spelling.words)}
            self._signs[" "] = self._spelling.end
            unseen = set("".join(vocabulary.letters)) - set(self._signs)
            self._unseen = self._spelling.other - math.log10(len(unseen) + 1)
        other = vocabulary.other - _OTHER_COST * bool(chosen.lm) if vocabulary.is_open else -math.inf
        self._start = _Prefix("", self._spelling.begin if self._spelling else (), other=other)
        self._nodes: dict[tuple[_Prefix, int], TreeNode] = {}
        self._arcs = 0

    def root(self) -> TreeNode:
        return self._node(self._start, self._blank)

    def _node(self, prefix: _Prefix, unit: int) -> TreeNode:
        return self._nodes.get((prefix, unit)) or self._nodes.setdefault(
            (prefix, unit), TreeNode(prefix, unit)
        )

    def _spelt(self, prefix: _Prefix, letters: str) -> tuple[float, History]:
        """Score more letters as part of a word that the language model lacks."""
        total, history = prefix.other, prefix.spelling
        if not self._spelling:
            return total, history
        for sign in letters:
            number = self._signs.get(sign, OTHER)
            score, history = self._spelling.score(history, number)
            total += self._vocabulary.weight * (score + self._unseen * (number == OTHER))
            if sign == " ":
                total, history = total + self._start.other, self._start.spelling
        return total, history

    def _beginning_with(self, letters: str) -> slice:
        first = bisect_left(self._keys, letters)
        return slice(first, bisect_left(self._keys, letters + "\U0010ffff", first))

    def _guesses(self, terms: slice, length: int) -> NDArray[Any]:
        """Give the scores of some terms, with the boost for as many letters as have been heard."""
        scores: NDArray[Any] = self._scores[terms]
        if self._is_boosted is not None:
            scores = scores + self._is_boosted[terms] * (self._boost * min(length, BOOSTED_LETTERS))
        return scores

    def _longer(self, prefix: _Prefix, letters: str, unit: int) -> list[tuple[TreeNode, float]]:
        """Go on with a word, if it can go on so."""
        if prefix.letters is not None and prefix.letters[-1:] in ("", " "):  # spare spaces count for nothing
            letters = letters.lstrip(" ")
        if not letters:
            return [(self._node(prefix, unit), 0.0)]
        (other, spelling), is_unspaced = self._spelt(prefix, letters), bool(_UNSPACED(letters[-1]))
        if prefix.letters is not None:
            terms = self._beginning_with(whole := prefix.letters + letters)
            if terms.start < terms.stop:
                guess = max(other, float(self._guesses(terms, len(whole)).max()))
                longer = _Prefix(whole, spelling, is_unspaced, other, guess)
                return [(self._node(longer, unit), guess - prefix.given)]
        if other == -math.inf or letters[0] == " ":
            return []
        return [(self._node(_Prefix(None, spelling, is_unspaced), unit), other - prefix.given)]

    def _endings(self, prefix: _Prefix, is_break: bool) -> list[tuple[Term | None, float]]:
        """List the words that may end here, each with its score out of context."""
        found: list[tuple[Term | None, float]] = []
        if letters := prefix.letters:
            terms = slice(bisect_left(self._keys, letters), bisect_right(self._keys, letters))
            found += zip(self._terms[terms], self._guesses(terms, len(letters)).tolist(), strict=True)
            found = sorted(found, key=lambda ending: -ending[1])[:_MOST_HOMOPHONES]
        if self._vocabulary.is_open:
            other = self._spelt(prefix, " ")[0] - self._start.other * bool(self._spelling)
            other -= 0 if is_break else self._bonus  # or it would pay to cut any run of letters into words
            found += [] if found and found[0][1] > other else [(None, other)]
        elif letters and is_break and not found:
            terms = self._beginning_with(letters)
            missing = np.fromiter(map(len, self._keys[terms]), int) - len(letters)
            scores = self._scores[terms] - _MISSING * missing
            found.append((self._terms[terms.start + scores.argmax()], float(scores.max())))
        return found

    def arcs(self, node: TreeNode, unit: int) -> list[Arc]:
        """Make the arcs of a unit, or of `PAUSE`."""
        if self._arcs > _MOST_ARCS:
            for old in self._nodes.values():
                old.arcs = {old.unit: old.arcs[old.unit]}
            self._nodes, self._arcs = {}, 0
        self._arcs += 1
        prefix, is_pause = node.prefix, unit == PAUSE
        letters = "" if is_pause or unit == self._blank else self._vocabulary.letters[unit]
        last, is_break = self._blank if is_pause else unit, is_pause or letters.startswith(" ")
        arcs: list[Arc] = node.arcs.setdefault(unit, [])
        if prefix is self._start or not is_pause:
            arcs += [(target, gain, None) for target, gain in self._longer(prefix, letters, last)]
        if prefix is self._start or unit == self._blank:
            return arcs
        # In a script without spaces, a word may end before any unit.
        is_free = is_break or prefix.is_unspaced or bool(_UNSPACED(letters))
        if is_free or not self._vocabulary.is_open:
            is_joined = is_free and not is_break
            for term, score in self._endings(prefix, is_break):
                score -= prefix.given + (0 if is_free else _MISSING)
                arcs += [
                    (target, score + gain, Ending(term, is_joined))
                    for target, gain in self._longer(self._start, letters, last)
                ]
        return arcs
