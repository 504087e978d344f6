"""An utterance's text as the aligner takes it: its words, its sentences, and the ways to say each word."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tnet.alignment.acoustic_model import Passage
from tnet.alignment.pronouncing import NOISE, Lexicon
from tnet.engine.hmm.topology import BREAK, UNKNOWN
from tnet.speech.frames import Matrix
from tnet.speech.numbers import from_roman, is_number, readings
from tnet.speech.sentences import sentence_spans
from tnet.speech.text import Orthography, words
from tnet.speech.types import Utterance

#: In seconds. Somebody heard the words of a segment up to this long, so it is one sentence, and was said.
_LONGEST_MARKED = 39.9
_ROMAN_WEIGHT = -10.0  # since `I` and `vi` are more often words


class Script:
    """A text with its words. Each of the `sentences` is a range of them."""

    def __init__(self, utterance: Utterance, orthography: Orthography) -> None:
        self.text = " ".join((utterance.text or "").split())
        self.words = words(self.text, orthography)
        is_current = " ".join(utterance.lines).split() == self.text.split()
        lines = utterance.lines if is_current else (utterance.text or "").splitlines()
        self._starts, at = list[int](), 0
        for word in self.words:
            self._starts.append(at := self.text.index(word.written, at))
            at += len(word.written)
        self._ends = [*self._starts[1:], len(self.text)]
        is_marked = utterance.end is not None and utterance.end - utterance.start <= _LONGEST_MARKED
        found = [(0, len(self.text))] if is_marked else sentence_spans(lines)
        spans = {bisect_left(self._starts, start): (start, end) for start, end in found}
        spans.pop(len(self.words), None)
        self.sentences = [range(*bounds) for bounds in pairwise([*spans, len(self.words)])]
        for sentence, (start, end) in zip(self.sentences, spans.values(), strict=True):
            self._starts[sentence[0]], self._ends[sentence[-1]] = start, end

    def written(self, span: range) -> str:
        """Give some words with the punctuation around them, and with the space that follows the last."""
        return self.text[self._starts[span[0]] : self._ends[span[-1]]]


class Way(NamedTuple):
    """One way to say a written word."""

    spoken: tuple[str, ...]  # the word itself, or those of a number
    labels: Sequence[str]  # one for each phone
    phones: Sequence[int]
    weight: float = 0.0


class Pronouncer:
    """Gives the ways to say each word, by a model's `look_up`, and for numbers by the rules of `language`.

    `is_listed` tells the numbers that the model has as words.
    """

    def __init__(
        self, look_up: Callable[[str], list[Way]], is_listed: Callable[[str], bool], language: str | None
    ) -> None:
        self._look_up, self._is_listed, self._language = look_up, is_listed, language
        self.ways = cache(self._ways)

    @classmethod
    def of(cls, lexicon: Lexicon, language: str | None) -> "Pronouncer":
        def look_up(word: str) -> list[Way]:
            pairs = zip(lexicon.pronunciations(word), lexicon.encode(word), strict=True)
            return [Way((word,), labels, *encoded) for labels, encoded in pairs]

        def is_listed(word: str) -> bool:
            if lexicon.entries is None:
                return not language and UNKNOWN not in lexicon.encode(word)[0][0]
            return word in lexicon.entries

        return cls(look_up, is_listed, language)

    def _ways(self, word: str) -> list[Way]:
        if self._language and (digits := from_roman(word)):
            return self._look_up(word) + [way._replace(weight=_ROMAN_WEIGHT) for way in self.ways(digits)]
        if not is_number(word):
            return self._look_up(word)
        listed = self._look_up(word) if self._is_listed(word) else []
        if self._language:
            return listed + [self.in_turn(reading) for reading in readings(word, self._language)]
        digit = Way((), [NOISE] * 2, [UNKNOWN] * 2)
        return listed or [_joined((word,), [digit] * sum(map(str.isdecimal, word)))]

    def in_turn(self, spoken: Sequence[str]) -> Way:
        """Say the words of a number one after another, each in its likeliest way."""
        found = (self.ways(word) if is_number(word) else self._look_up(word) for word in spoken)
        return _joined(tuple(spoken), [max(ways, key=lambda way: way.weight) for ways in found])

    def passage(self, observations: Matrix, script: Script) -> Passage:
        ways = {word.spelling: [way[2:] for way in self.ways(word.spelling)] for word in set(script.words)}
        starts = [sentence.start for sentence in script.sentences]
        clauses = [at for at, word in enumerate(script.words, 1) if not word.written[-1].isalnum()]
        return Passage(observations, [ways[word.spelling] for word in script.words], starts, clauses)


def _joined(spoken: tuple[str, ...], parts: Sequence[Way]) -> Way:
    """Join the parts of a number, between which a speaker may pause."""
    labels = [label for part in parts for label in ("", *part.labels)]
    return Way(spoken, labels[1:], [phone for part in parts for phone in (BREAK, *part.phones)][1:])


def spoken_vocabulary(written: Counter[str], lexicon: Lexicon, language: str | None) -> Counter[str]:
    """Count words as they are said, with numbers spelt out.

    Without a lexicon or a language, digits count as letters only in a text that has little else.
    """
    numbers = Counter({word: count for word, count in written.items() if is_number(word)})
    if not language:
        return written if lexicon.entries or 2 * numbers.total() > written.total() else written - numbers
    spoken = written.copy()
    for word in numbers.keys() - (lexicon.entries or ()):
        del spoken[word]
        spoken.update(readings(word, language)[0] * numbers[word])
    return spoken
