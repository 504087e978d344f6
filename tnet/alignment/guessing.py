"""Guessing the phones of a word that a lexicon lacks, from how the lexicon says the same letters."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.speech.lexicon import LexiconEntries
from tnet.speech.text import letters

_MOST_WORDS, _LONGEST_WORD = 5000, 20  # that are learnt from; the second in letters
_MOST_PHONES = 3  # of one letter
_ROUNDS, _FURTHER_PHONE = 4, -2.0  # the second is the log weight of each phone after a letter's first
#: How many letters before and after a letter decide its phones. The first that the lexicon has is taken.
_CONTEXTS = ((2, 3), (2, 2), (1, 2), (1, 1), (0, 1), (0, 0))
_LEAST_COUNT = 5  # of a letter in the lexicon

Phones = tuple[str, ...]


def _numbered(rows: Sequence[Sequence[str]]) -> NDArray[np.int64]:
    """Number the symbols from 1, and fill the rows with 0."""
    numbers, found = dict[str, int](), np.zeros((len(rows), max(map(len, rows))), np.int64)
    for row, symbols in zip(found, rows, strict=True):
        row[: len(symbols)] = [numbers.setdefault(symbol, len(numbers) + 1) for symbol in symbols]
    return found


def _best_cuts(
    spelt: NDArray[np.int64], said: NDArray[np.int64], weights: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Find how many phones precede each letter. `weights` are by letter and phone, and phone 0 is none."""
    best = np.where(np.arange(said.shape[1] + 1) == 0, np.zeros((len(said), 1)), -np.inf)
    choices = []
    for letter in spelt.T:
        sums = np.pad(weights[letter[:, None], said].cumsum(1), ((0, 0), (1, 0)))
        ways = np.full((_MOST_PHONES + 1, *best.shape), -np.inf)
        ways[0] = best + weights[letter, :1]
        for count in range(1, _MOST_PHONES + 1):
            ways[count, :, count:] = (
                (best - sums)[:, :-count] + sums[:, count:] + _FURTHER_PHONE * (count - 1)
            )
        ways[1:, letter == 0] = -np.inf
        best = ways.max(0)
        choices.append(ways.argmax(0))
    cuts = [(said > 0).sum(1)]
    for choice in reversed(choices):
        cuts.append(cuts[-1] - choice[np.arange(len(said)), cuts[-1]])
    return np.column_stack(cuts[::-1])


def _cuts(spellings: Sequence[Sequence[str]], pronunciations: Sequence[Phones]) -> NDArray[np.int64]:
    """Share out each word's phones among its letters, by Viterbi training from even shares."""
    spelt, said = _numbered(spellings), _numbered(pronunciations)
    shares = np.minimum(1, np.arange(spelt.shape[1] + 1) / (spelt > 0).sum(1, keepdims=True))
    cuts = (shares * (said > 0).sum(1, keepdims=True)).round().astype(np.int64)
    for _ in range(_ROUNDS):
        counts, lengths = np.full((spelt.max() + 1, said.max() + 1), 0.1), np.diff(cuts)
        np.add.at(counts, (spelt.ravel().repeat(lengths.ravel()), said[said > 0]), 1)
        np.add.at(counts[:, 0], spelt[lengths == 0], 1)
        cuts = _best_cuts(spelt, said, np.log(counts / counts.sum(1, keepdims=True)))
    return np.asarray(cuts)


def _contexts(spelling: Sequence[str]) -> Iterator[list[tuple[str, ...]]]:
    """Give each letter's contexts, from the widest to the letter alone."""
    margin = ("",) * max(map(max, _CONTEXTS))
    padded = (*margin, *spelling, *margin)
    for at in range(len(margin), len(margin) + len(spelling)):
        yield [padded[at - before : at + after + 1] for before, after in _CONTEXTS]


class Guesser:
    """Gives each letter the phones that it most often has in the lexicon, between the same letters."""

    def __init__(self, entries: LexiconEntries) -> None:
        self._entries = entries

    @cached_property
    def _said(self) -> dict[tuple[str, ...], list[Phones]]:
        """Give the phones that the lexicon's letters have in each context. Their lengths tell these apart."""
        words = list(self._entries)[:: len(self._entries) // _MOST_WORDS + 1]
        examples = [
            (spelling, phones)
            for spelling, phones in ((letters(word), next(iter(self._entries[word]))) for word in words)
            if len(phones) <= _MOST_PHONES * len(spelling) and len(spelling) <= _LONGEST_WORD
        ]
        found = defaultdict[tuple[str, ...], list[Phones]](list)
        all_cuts = _cuts(*zip(*examples, strict=True)).tolist() if examples else []
        for (spelling, phones), cuts in zip(examples, all_cuts, strict=True):
            for contexts, (start, end) in zip(_contexts(spelling), pairwise(cuts), strict=False):
                for context in contexts:
                    found[context].append(phones[start:end])
        return dict(found)

    def __call__(self, word: str) -> Phones:
        """Guess a word's phones. A letter that is rare in the lexicon is a phone of its own."""
        phones = list[str]()
        for contexts in _contexts(letters(word)):
            if len(self._said.get(contexts[-1], ())) < _LEAST_COUNT:
                phones += contexts[-1]
            else:
                phones += Counter(next(filter(None, map(self._said.get, contexts)))).most_common(1)[0][0]
        return tuple(phones)
