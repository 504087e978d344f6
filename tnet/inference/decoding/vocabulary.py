"""What a beam search may answer, from `--lm`, `--lexicon` and `--boost`."""

import logging
import math
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import options
from tnet.base.text import read_lines
from tnet.formats.arpa import NgramModel
from tnet.inference.decoding.graph import Term
from tnet.inference.decoding.ngrams import lacks_spaces, read_language_model
from tnet.speech.lexicon import pronunciations, read_lexicon
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import Units

log = logging.getLogger(__name__)

_ANY_WORD = ""
_PHRASE_SPELLINGS = 16
#: A longer phrase is harder to hear by mistake, so its boost grows with its letters, up to this many.
BOOSTED_LETTERS = 8
#: A language model is of no use if the words that can be spelt are a smaller share of its text than this.
_LEAST_COVERAGE = 0.25


@options
class SearchOptions:
    """The flags of the search. Scores are natural logarithms; docs/recognition.md explains the defaults."""

    lm: Path | None = None
    lexicon: Path | None = None
    boost: Path | tuple[str, ...] | None = None  # a file of phrases, or the phrases
    lm_weight: Annotated[float, Field(ge=0, le=100)] = 0.5
    word_bonus: Annotated[float, Field(ge=-100, le=100)] = 1.0
    boost_weight: Annotated[float, Field(ge=0, le=100)] = 1.0
    beam: Annotated[float, Field(ge=1, le=100)] = 12.0

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.lm, self.lexicon, self.boost) if isinstance(path, Path)]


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


class Vocabulary:
    """The `terms` that a search may give, their probabilities in `model`, and the `tokenizer` for them."""

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self.tokenizer, self._chosen = Tokenizer(units), chosen
        self._respelled: dict[str, list[list[int]]] = {}
        listed = self._add_pronunciations(chosen.lexicon) if chosen.lexicon else []
        self.terms: dict[str, Term] = {}
        self.model: NgramModel
        #: Whether the terms are the characters of a script without spaces, so that none needs one after it.
        self.by_character = False
        if chosen.lm:
            if units.type == "characters" and not listed:
                self.by_character = lacks_spaces(chosen.lm, self.tokenizer.orthography)
            self.model = read_language_model(chosen.lm, self.tokenizer.orthography, self.by_character)
            self._add_language_model(chosen.lm)
        elif units.lexicon:  # whose words are in the order of their frequency, so Zipf's law applies
            names = list(dict.fromkeys([*listed, *units.lexicon]))
            self.model = {(name,): (-math.log(rank), 0) for rank, name in enumerate(names, 2)}
            self._add(names)
        else:
            self.model = {(name,): (0, 0) for name in (_ANY_WORD, *listed)}
            self.terms[_ANY_WORD] = Term([], [], 0)
            # A listed word wins a tie with the letters that it is respelled in.
            self.terms |= {name: Term([name], self.spellings(name), 0.01) for name in listed}
        if chosen.boost:
            self._boost(chosen.boost)

    def _add_pronunciations(self, path: Path) -> list[str]:
        """Add a lexicon's entries: phones or, where the units are letters, spellings by sound."""
        units, usable, unusable = self.tokenizer.units, dict[str, list[str]](), []
        for word, ways in pronunciations(read_lexicon(path)).items():
            for way in ways:
                if units.lexicon and self.tokenizer.ids(way.split()):
                    usable[word] = [*dict.fromkeys([*usable.get(word, units.lexicon.get(word, [])), way])]
                elif not units.lexicon and (found := self._respelling(way)):
                    self._respelled.setdefault(word, []).extend(found)
                else:
                    unusable.append(f"{word} {way}")
        kind = "phones" if units.lexicon else "letters"
        _left_out(path, unusable, bool(usable or self._respelled), f"the recogniser lacks their {kind}")
        self.tokenizer = Tokenizer(replace(units, lexicon=units.lexicon | usable))
        return [*usable, *self._respelled]

    def _respelling(self, way: str) -> list[list[int]]:
        """Encode a spelling by sound: a word, words, or single letters with | between the words."""
        fields = way.split()
        text = "".join(fields) if len(fields) > 1 and max(map(len, fields)) == 1 else way
        return self._phrase(self.tokenizer.split(text), own=False)

    def spellings(self, word: str) -> list[list[int]]:
        return self.tokenizer.spellings(word) + self._respelled.get(word, [])

    def _phrase(self, words: list[str], own: bool = True) -> list[list[int]]:
        ways = product(*map(self.spellings if own else self.tokenizer.spellings, words)) if words else ()
        return [self.tokenizer.joined(way) for way in islice(ways, _PHRASE_SPELLINGS)]

    def _add(self, names: list[str]) -> list[str]:
        """Make a term of each name that can be spelt, and give the others."""
        unknown = []
        for name in names:
            words = self.tokenizer.split(name)
            if spellings := self._phrase(words):
                bonus = self._chosen.word_bonus * len(words) if _ANY_WORD not in self.terms else 0
                self.terms[name] = Term(words, spellings, bonus, needs_space=not self.by_character)
            elif words:
                unknown.append(name)
        return unknown

    @property
    def _why_unknown(self) -> str:
        kind = "phones" if self.tokenizer.units.lexicon else "letters"
        return f"the recogniser lacks their {kind}; --lexicon can say how they sound"

    def _add_language_model(self, path: Path) -> None:
        """Add its words. If hardly any can be spelt, all speech would be forced into those few."""
        shares = {
            ngram[0]: math.exp(min(own, 0)) for ngram, (own, _) in self.model.items() if len(ngram) == 1
        }
        unknown = sorted(self._add(list(shares)), key=lambda name: -shares[name])
        usable = sum(shares[name] for name in self.terms)
        whole, lexicon = usable + sum(shares[name] for name in unknown), self.tokenizer.units.lexicon
        # A general model suits a small lexicon, as long as it has most of those words.
        serves_lexicon = lexicon and 2 * len(self.terms) >= len(lexicon)
        if self.terms and usable < _LEAST_COVERAGE * whole and not serves_lexicon:
            raise TnetError(
                f"{path}: the recogniser can spell only {len(self.terms)} of its "
                f"{len(self.terms) + len(unknown)} words, and not {_examples(unknown)}; give a "
                "language model in the recogniser's language and script, or a --lexicon for its words"
            )
        _left_out(path, unknown, bool(self.terms), self._why_unknown)

    def _boost(self, boost: Path | tuple[str, ...]) -> None:
        """Make each phrase at least as likely as an average word, and then give it its boost."""
        lines = (line for _, line in read_lines(boost)) if isinstance(boost, Path) else boost
        phrases = dict.fromkeys(filter(None, (" ".join(self.tokenizer.split(line)) for line in lines)))
        if not phrases:
            return
        average = -math.log(len(self.terms)) if _ANY_WORD not in self.terms else 0
        unknown = self._add(list(phrases))
        source = boost if isinstance(boost, Path) else "boost"
        _left_out(source, unknown, len(unknown) < len(phrases), self._why_unknown)
        for name, term in self.terms.items():
            if (phrase := " ".join(term.words)) in phrases:
                probability, backoff = self.model.get((name,), (average, 0))
                self.model[name,] = max(probability, average), backoff
                gain = self._chosen.boost_weight * min(len(phrase), BOOSTED_LETTERS)
                self.terms[name] = term._replace(bonus=term.bonus + gain)
