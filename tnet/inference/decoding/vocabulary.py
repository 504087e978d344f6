"""The words that a beam search knows, from `--lm`, `--lexicon` and `--boost`."""

import logging
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count, islice, product, repeat
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from tnet.base.cache import Arrays, as_array, as_text, cached
from tnet.base.errors import TnetError
from tnet.base.options import options
from tnet.base.text import read_lines
from tnet.formats.lists import read_phrases
from tnet.inference.decoding.language_model import read_language_model
from tnet.speech.lexicon import pronunciations, read_lexicon
from tnet.speech.ngrams import OTHER, History, NgramModel
from tnet.speech.text import composed, join_words
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import SPACE, Units

log = logging.getLogger(__name__)

_PHRASE_SPELLINGS = 16
#: A language model is of no use if the words that can be spelt are a smaller share of its text than this.
_LEAST_COVERAGE = 0.25
#: With it, a listed word wins a tie with the letters that it is respelled in.
_TIE = 0.01
#: A word that can only follow certain others has no probability by itself. It is taken to have this one.
_RAREST = -8.0
_IRREGULAR = "\0"
_FIRST_PHONE = 0x10000  # a phone's letter is of no script that lacks spaces


@options
class SearchOptions:
    """The flags of the search. Scores are natural logarithms; benchmarks/README.md explains the defaults."""

    lm: Path | None = None
    closed_vocabulary: bool = False
    lexicon: Path | None = None
    boost: Path | tuple[str, ...] | None = None  # a file of phrases, or the phrases
    lm_weight: Annotated[float, Field(ge=0, le=100)] = 0.5
    word_bonus: Annotated[float, Field(ge=-100, le=100)] = 2.0
    boost_weight: Annotated[float, Field(ge=0, le=100)] = 1.0
    beam: Annotated[float, Field(ge=1, le=100)] = 12.0
    commands: Path | tuple[str, ...] | None = None
    keywords: Path | tuple[str, ...] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None

    @property
    def phrases(self) -> Path | tuple[str, ...] | None:
        """The one list of phrases that a search can have."""
        return self.boost or self.commands or self.keywords

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.lm, self.lexicon, self.phrases) if isinstance(path, Path)]


def _examples(words: list[str]) -> str:
    return ", ".join(f"{word!r:.40}" for word in words[:5])


def _left_out(source: object, words: list[str], usable: bool, why: str) -> None:
    """Name the words that cannot be used, and stop if no other is `usable`."""
    if not usable:
        raise TnetError(
            f"{source}: none of its words can be used, such as {_examples(words)}: {why}"
            if words
            else f"{source}: there are no words in this file; check how it was made"
        )
    if words:
        log.warning("%s: %d word(s) are left out, such as %s: %s", source, len(words), _examples(words), why)


class Term(NamedTuple):
    """One way to spell a word, or a phrase that is taken as one."""

    letters: str
    text: str  # with tabs between the words of a phrase, since a lexicon's word may hold spaces
    numbers: tuple[int, ...]  # of its words in the language model
    score: float  # out of context
    is_boosted: bool = False
    parts: tuple[int, ...] = ()  # of a phrase: how many words the units make of each of its own but the last


def _pronunciations(path: Path) -> Iterator[tuple[str, str]]:
    """Give each word of a lexicon with each of its pronunciations."""

    def columns() -> Arrays:
        rows = [(word, way) for word, ways in pronunciations(read_lexicon(path)).items() for way in ways]
        return tuple(as_array("\n".join(row[side] for row in rows)) for side in (0, 1))

    words, ways = (as_text(column).split("\n") for column in cached(path, "lexicon", 2, columns))
    return zip(words, ways, strict=True)


class _Translation(dict[int, str]):
    """A table for `str.translate` that is filled as signs are met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        super().__init__({ord("\n"): "\n"})
        self._translate = translate

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._translate(chr(code)))


class Vocabulary:
    """The `terms` that a search knows, their language `model`, and each unit's `letters`.

    Terms are spelt in letters rather than units, so any way to cut a word into pieces finds it. A phone
    counts as a letter, and a unit that begins a word has a space as its first.
    """

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self.tokenizer, self._chosen = Tokenizer(units), chosen
        self.letters = [
            chr(_FIRST_PHONE + unit) if units.lexicon and symbol != SPACE else symbol.replace(SPACE, " ")
            for unit, symbol in enumerate(units.symbols)
        ]
        self._phones = dict(zip(units.symbols, self.letters, strict=True))
        self._plain = _Translation(self._plain_sign)
        self._respelled: dict[str, list[str]] = {}
        self._numbers: dict[str, int] = {}
        #: What turns the language model's logarithms into scores.
        self.weight = chosen.lm_weight * math.log(10)
        #: Whether any other word may be spelt. Phones spell none.
        self.is_open = not (chosen.closed_vocabulary or units.lexicon)
        self.terms: list[Term] = []
        listed = self._add_pronunciations(chosen.lexicon) if chosen.lexicon else []
        lexicon = self.tokenizer.units.lexicon
        #: The score of all the words that the language model lacks.
        self.other = chosen.word_bonus if chosen.lm or lexicon else 0.0
        if chosen.lm:
            self.model = read_language_model(chosen.lm, self.tokenizer.orthography, lexicon)
            self.other += self.weight * self.model.other
            self._add_language_model(chosen.lm)
        else:
            self.model = NgramModel([], np.array([-1]), *np.zeros((2, 1), np.float32))
        if not (chosen.lm and chosen.closed_vocabulary):
            # A lexicon's words are in the order of their frequency, so Zipf's law applies.
            others = (word for word in dict.fromkeys([*listed, *lexicon]) if word not in self._numbers)
            whole = math.log(len(lexicon) + 2)  # about the sum of 1 / rank
            for rank, word in enumerate(others, 2):
                share = -chosen.lm_weight * math.log(rank * whole if lexicon else len(listed))
                score = self.other + share if chosen.lm or lexicon else _TIE
                if not self._add_plain(word, word.translate(self._plain), OTHER, score):
                    self._add((word,), (OTHER,), score)
        if chosen.phrases:
            self._boost(chosen.phrases)
        if not (self.terms or self.is_open):
            raise TnetError("--closed-vocabulary needs the words; give them with --lm")

    def score(self, history: History, numbers: Iterable[int]) -> tuple[float, History]:
        """Give the weighted log probability of some words, and the history after them."""
        total = 0.0
        for number in numbers:
            score, history = self.model.score(history, number)
            total += score
        return self.weight * total, history

    def score_alone(self, numbers: Iterable[int]) -> float:
        return max(self.score((), numbers)[0], self.weight * _RAREST)

    def _add_pronunciations(self, path: Path) -> list[str]:
        """Add a lexicon's entries: phones or, where the units are letters, spellings by sound."""
        units, usable, unusable = self.tokenizer.units, dict[str, list[str]](), []
        phones = set(units.symbols) - {units.symbols[units.blank]}
        for word, way in _pronunciations(path):
            if not units.lexicon and (found := self._respelling(way)):
                self._respelled.setdefault(word, []).extend(found)
            elif units.lexicon and phones.issuperset(way.split()):
                known = usable.get(word) or units.lexicon.get(word, [])
                usable[word] = known if way in known else [*known, way]
            else:
                unusable.append(f"{word} {way}")
        kind = "phones" if units.lexicon else "letters"
        _left_out(path, unusable, bool(usable or self._respelled), f"the recogniser lacks their {kind}")
        self.tokenizer = Tokenizer(replace(units, lexicon=units.lexicon | usable))
        return [*usable, *self._respelled]

    def _respelling(self, way: str) -> list[str]:
        """Read a spelling by sound: a word, words, or single letters with | between the words."""
        text = way.replace(" ", "") if len(way) == 2 * way.count(" ") + 1 else way
        if _IRREGULAR not in (letters := self.tokenizer.orthography.lower(text).translate(self._plain)):
            return [letters.lstrip(" ")]
        ways = product(*map(self._own_spellings, self.tokenizer.split(text)))
        return list(filter(None, map(" ".join, islice(ways, _PHRASE_SPELLINGS))))

    def _own_spellings(self, word: str) -> list[str]:
        if ways := self.tokenizer.units.lexicon.get(word):
            return list(map(self._of_phones, ways))
        return [self._in_letters(way).lstrip(" ") for way in self.tokenizer.spellings(word)]

    def _of_phones(self, way: str) -> str:
        return "".join(map(self._phones.__getitem__, way.split()))

    def _in_letters(self, units: list[int]) -> str:
        return "".join(self.letters[unit] for unit in units)

    def _plain_sign(self, sign: str) -> str:
        """Give the letters of a sign that is spelt alike in every word. Most words need no more."""
        kind = unicodedata.category(sign)[0]
        if kind in "LM" and not self.tokenizer.units.lexicon:
            if ways := self.tokenizer.spellings(sign):
                # Pieces spell a sign alone with the space before a word.
                return self._in_letters(ways[0]).removeprefix(" " if self.tokenizer.units.pieces else "")
            if kind == "M" and sign in "".join(self.letters):  # it shares a unit with its letter
                return sign
        return _IRREGULAR

    def _add(
        self, words: tuple[str, ...], numbers: tuple[int, ...], score: float, is_boosted: bool = False
    ) -> bool:
        """Add a term for each spelling of some words, and tell whether there is any."""
        spellings = [self._own_spellings(word) + self._respelled.get(word, []) for word in words]
        for way in dict.fromkeys(islice(product(*spellings), _PHRASE_SPELLINGS)):
            parts = tuple(letters.count(" ") + 1 for letters in way[:-1])
            self.terms.append(Term(" ".join(way), "\t".join(words), numbers, score, is_boosted, parts))
        return all(spellings)

    def _add_plain(self, word: str, letters: str, number: int, score: float) -> bool:
        """Add a word as `_add` does, but quickly, if it is listed or its `letters` are plain."""
        is_plain, ways = _IRREGULAR not in letters, self._respelled.get(word, ())
        if is_plain and letters not in ways:
            self.terms.append(Term(letters.lstrip(" "), word, (number,), score))
        for way in self.tokenizer.units.lexicon.get(word, ()):
            self.terms.append(Term(self._of_phones(way), word, (number,), score))
        for way in ways if is_plain else ():
            self.terms.append(Term(way, word, (number,), score))
        return is_plain or word in self.tokenizer.units.lexicon

    @property
    def _why_unknown(self) -> str:
        kind = "phones" if self.tokenizer.units.lexicon else "letters"
        return f"the recogniser lacks their {kind}; --lexicon can say how they sound"

    def _add_language_model(self, path: Path) -> None:
        """Add its words. If hardly any can be spelt, it is the model of another language or script."""
        unigrams, lexicon = self.model.unigrams.astype(float), self.tokenizer.units.lexicon
        bonus = self._chosen.word_bonus
        scores, used, unknown = (self.weight * np.maximum(unigrams, _RAREST)).tolist(), [], []
        text = composed(self.tokenizer.orthography.lower("\n".join(self.model.words)))
        spelt = repeat(_IRREGULAR) if lexicon else text.translate(self._plain).split("\n")
        for number, score, word, letters in zip(count(), scores, text.split("\n"), spelt):
            if not self._add_plain(word, letters, number, score + bonus):
                words = tuple(self.tokenizer.split(self.model.words[number]))
                if not (words and self._add(words, (number,), score + bonus * len(words))):
                    unknown += [number] if words else []
                    continue
                word = " ".join(words)
            self._numbers.setdefault(word, number)
            used.append(number)
        shares = 10 ** np.minimum(unigrams, 0)
        names = [self.model.words[number] for number in sorted(unknown, key=lambda number: -shares[number])]
        # A general model suits a small lexicon, as long as it has most of those words.
        serves_lexicon = lexicon and 2 * len(used) >= len(lexicon)
        if (
            used
            and shares[used].sum() < _LEAST_COVERAGE * shares[used + unknown].sum()
            and not serves_lexicon
        ):
            raise TnetError(
                f"{path}: the recogniser can spell only {len(used)} of its {len(used) + len(unknown)} words, "
                f"and not {_examples(names)}; give a language model in the recogniser's language and script, "
                "or say with --lexicon how the words sound"
            )
        _left_out(path, names, bool(used), self._why_unknown)

    def _boost(self, boost: Path | tuple[str, ...]) -> None:
        """Add each phrase as a term that is at least as likely as an average word."""
        lines: Iterable[str] = (line for _, line in read_lines(boost)) if isinstance(boost, Path) else boost
        if isinstance(boost, Path) and not self._chosen.boost:
            lines = read_phrases(boost, are_sentences=bool(self._chosen.commands))
        phrases, unknown = (
            dict.fromkeys(filter(None, (tuple(self.tokenizer.split(line)) for line in lines))),
            [],
        )
        size = len(self._numbers) or len(self.tokenizer.units.lexicon)
        for phrase in phrases:
            is_usable = False
            # In a script without spaces, the recogniser may part the words or not.
            for words in dict.fromkeys([phrase, tuple(join_words(phrase).split())]):
                numbers = tuple(self._numbers.get(word, OTHER) for word in words)
                score = -math.inf if OTHER in numbers else self.score_alone(numbers)
                score = max(score, -self._chosen.lm_weight * math.log(size or 1))
                is_usable |= self._add(
                    words, numbers, score + self._chosen.word_bonus * len(words) * bool(size), True
                )
            unknown += [] if is_usable else [" ".join(phrase)]
        if phrases:
            source = boost if isinstance(boost, Path) else "boost" if self._chosen.boost else "the list"
            _left_out(source, unknown, len(unknown) < len(phrases), self._why_unknown)
