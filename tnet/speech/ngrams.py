"""Back-off n-gram models in sorted arrays, and their estimation from sentences."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError

BEGIN, END = "<s>", "</s>"
#: The number of any word that a model lacks.
OTHER = -1
#: The log probability with which ARPA files say "never".
NEVER = -99.0
#: The most n-grams in a model, and the most words in the text for one. Each takes 60 bytes to prepare.
MOST = 100_000_000
#: Estimates are rounded so, and therefore come back from an ARPA file unchanged.
DECIMALS = 5
# The usual estimate is 0 or 1 for a few lines, or for lines that are all repeated.
_LEAST_DISCOUNT, _MOST_DISCOUNT = 0.5, 0.9
_LEAST_OTHER, _MOST_OTHER = 0.01, 0.5

#: The entries of the n-grams that a text ends in, from the shortest up.
History = tuple[int, ...]
#: The n-grams of one order: their keys, their counts, and their entries without the first word.
_Level = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class NgramModel:
    """Has an entry for the empty n-gram, then one for each word, and then those of each higher order.

    An entry's key is `len(words)` times the entry of its first words, plus the number of its last word. So
    the keys are sorted. Probabilities and back-off weights are logarithms to base 10.
    """

    words: list[str]
    keys: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    backoffs: NDArray[np.float32]

    @cached_property
    def starts(self) -> list[int]:
        """The first entry of each order, and at last the number of entries."""
        starts = [1]
        while starts[-1] < len(self.keys):
            starts.append(int(self.keys.searchsorted(starts[-1] * len(self.words))))
        return starts

    @property
    def unigrams(self) -> NDArray[np.float32]:
        return self.probabilities[1 : len(self.words) + 1]

    @cached_property
    def begin(self) -> History:
        return (self.words.index(BEGIN) + 1,) if BEGIN in self.words else ()

    @cached_property
    def end(self) -> int:
        """The number of `END`. If that can never come, a sentence ends as if an unknown word followed."""
        if END not in self.words:
            return OTHER
        number = self.words.index(END)
        if self.unigrams[number] > NEVER or (self.keys[self.starts[1] :] % len(self.words) == number).any():
            return number
        return OTHER

    @cached_property
    def other(self) -> float:
        """The log probability of all words that the model lacks: after Good, that of its rarest words."""
        shares = 10.0 ** np.minimum(self.unigrams[self.unigrams > NEVER], 0)
        rarest = shares[shares <= 1.5 * shares.min(initial=1)].sum()
        return math.log10(np.clip(rarest, _LEAST_OTHER, _MOST_OTHER))

    @cached_property
    def _views(self) -> tuple[Any, Any, Any]:
        """Python reads single numbers from these several times faster than from the arrays."""
        return self.keys.data, self.probabilities.data, self.backoffs.data

    def score(self, history: History, word: int) -> tuple[float, History]:
        """Give a word's log probability, and the history after it. `OTHER` gets only back-off weights."""
        keys, probabilities, backoffs = self._views
        if word == OTHER:
            return sum(backoffs[entry] for entry in history), ()
        score, found = probabilities[word + 1], [word + 1]
        for entry in history:
            key = entry * len(self.words) + word
            longer = bisect_left(keys, key, entry)
            if longer < len(keys) and keys[longer] == key:
                score = probabilities[longer]
                found.append(longer)
            else:
                score += backoffs[entry]
        return score, tuple(found[:-1] if found[-1] >= self.starts[-2] else found)


def _numbered(sentences: Iterable[Iterable[str]], source: object) -> tuple[list[str], NDArray[np.int32]]:
    """Give the words, and the text as their numbers. `BEGIN` is 0 and `END` is 1."""
    numbers, text = defaultdict[str, int](count(2).__next__, {BEGIN: 0, END: 1}), array("i")
    for sentence in filter(None, sentences):
        text.extend([0, *map(numbers.__getitem__, sentence), 1])
        if len(text) > MOST:
            raise TnetError(f"{source}: a model is estimated from up to {MOST:,} words; give fewer")
    return list(numbers), np.frombuffer(text, np.int32)


def _count(text: NDArray[np.int32], size: int, order: int) -> list[_Level]:
    counts = np.bincount(text, minlength=size)
    levels: list[_Level] = [(np.arange(size), counts, np.zeros(size, np.int32))]
    entries, start = text + 1, size + 1  # of the n-gram that ends at each place, or 0
    for _ in range(1, order):
        keys = np.roll(entries, 1).astype(np.int64) * size + text
        keys[(text == 0) | (keys < size)] = -1  # these reach back into another sentence
        places = keys.argsort().astype(np.int32)
        keys = keys[places]
        is_first = np.append(False, keys[1:] != keys[:-1])
        firsts = np.flatnonzero(is_first)
        keys = keys[firsts]
        levels.append((keys, np.diff(firsts, append=len(text)).astype(np.int32), entries[places[firsts]]))
        ranks = is_first.cumsum(dtype=np.int32)
        entries[places] = np.where(ranks, ranks + (start - 1), 0)
        start += len(keys)
    return levels


def _smoothed(levels: list[_Level], size: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give each entry's probability and back-off weight."""
    starts = np.cumsum([0, 1, *(len(keys) for keys, _, _ in levels)])
    probabilities, backoffs = np.full(starts[-1], 1 / (size - 1), np.float32), np.ones(starts[-1], np.float32)
    for index, (keys, counts, shorter) in enumerate(levels):
        before, first, end = starts[index : index + 3]
        if index + 1 < len(levels):  # count the different words that an n-gram follows, if it follows any
            followed = np.bincount(levels[index + 1][2] - first, minlength=len(keys))
            counts = np.where(followed > 0, followed, counts) if index else followed
        once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
        discount = min(max(once / max(once + 2 * twice, 1), _LEAST_DISCOUNT), _MOST_DISCOUNT)
        histories = keys // size - before
        totals = np.bincount(histories, counts, first - before).astype(np.float32).clip(1)
        kinds = np.bincount(histories, counts > 0, first - before).astype(np.float32)
        backoffs[before:first] = np.where(kinds, discount * kinds / totals, 1)
        probabilities[first:end] = probabilities[shorter] * backoffs[before:first][histories]
        probabilities[first:end] += (counts.astype(np.float32) - discount).clip(0) / totals[histories]
    return probabilities, backoffs


def estimate(sentences: Iterable[Iterable[str]], order: int = 3, source: object = "the text") -> NgramModel:
    """Estimate a model by interpolated Kneser-Ney smoothing."""
    words, text = _numbered(sentences, source)
    if not len(text):
        raise TnetError(f"{source}: there are no words in this file; check how it was made")
    levels = _count(text, len(words), order)
    del text
    probabilities, backoffs = (np.log10(values).round(DECIMALS) for values in _smoothed(levels, len(words)))
    probabilities[:2], backoffs[0] = NEVER, 0  # the empty n-gram, and `BEGIN`
    return NgramModel(
        words, np.concatenate([[-1], *(keys for keys, _, _ in levels)]), probabilities, backoffs
    )
