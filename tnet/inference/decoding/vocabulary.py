"""What a beam search may answer, from `--lm`, `--lexicon` and `--boost`."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import read_lines
from tnet.formats.arpa import NgramModel
from tnet.inference.decoding.graph import Term
from tnet.inference.decoding.ngrams import read_language_model
from tnet.speech.lexicon import pronunciations, read_lexicon
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import Units

log = logging.getLogger(__name__)

_ANY_WORD = ""
_PHRASE_SPELLINGS = 16
#: A longer phrase is harder to hear by mistake, so its boost grows with its letters, up to this many.
BOOSTED_LETTERS = 8


@dataclass(frozen=True)
class SearchOptions:
    """Scores are natural logarithms. docs/recognition.md says how the defaults were chosen."""

    lm: Path | None = None
    lexicon: Path | None = None
    boost: Path | None = None
    lm_weight: float = 0.5
    word_bonus: float = 1.0
    boost_weight: float = 1.0
    beam: float = 12.0


def _left_out(path: Path, words: list[str], usable: bool, why: str) -> None:
    listed = ", ".join(f"{word!r:.40}" for word in words[:5])
    if not usable:
        raise TnetError(
            f"{path}: none of its words can be used, such as {listed}: {why}"
            if words
            else f"{path}: there are no words in this file; check how it was made"
        )
    if words:
        log.warning("%s: %d word(s) are left out, such as %s: %s", path, len(words), listed, why)


class Vocabulary:
    """`model` has the probabilities of the `terms`, which `tokenizer` can spell."""

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self.tokenizer, self._chosen = Tokenizer(units), chosen
        self._respelled: dict[str, list[list[int]]] = {}
        listed = self._add_pronunciations(chosen.lexicon) if chosen.lexicon else []
        self.terms: dict[str, Term] = {}
        self.model: NgramModel
        if chosen.lm:
            self.model = read_language_model(chosen.lm, self.tokenizer.orthography)
            self._add([ngram[0] for ngram in self.model if len(ngram) == 1], chosen.lm)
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
        """Phones, or where the units are letters, another spelling that sounds like the word."""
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
        """As a word, as words, or as single letters between which | parts the words."""
        fields = way.split()
        text = "".join(fields) if len(fields) > 1 and max(map(len, fields)) == 1 else way
        return self._phrase(self.tokenizer.split(text), own=False)

    def spellings(self, word: str) -> list[list[int]]:
        return self.tokenizer.spellings(word) + self._respelled.get(word, [])

    def _phrase(self, words: list[str], own: bool = True) -> list[list[int]]:
        ways = product(*map(self.spellings if own else self.tokenizer.spellings, words)) if words else ()
        return [self.tokenizer.joined(each) for each in islice(ways, _PHRASE_SPELLINGS)]

    def _add(self, names: list[str], path: Path | None = None) -> None:
        unknown, usable = [], False
        for name in names:
            if spellings := self._phrase(words := self.tokenizer.split(name)):
                bonus = self._chosen.word_bonus * len(words) if _ANY_WORD not in self.terms else 0
                self.terms[name], usable = Term(words, spellings, bonus), True
            elif words:
                unknown.append(name)
        if path:
            why = f"the recogniser lacks their {'phones' if self.tokenizer.units.lexicon else 'letters'}"
            _left_out(path, unknown, usable, f"{why}; --lexicon can say how they sound")

    def _boost(self, path: Path) -> None:
        """A phrase is made as likely as an average word, at least, and then gains its boost."""
        lines = (" ".join(self.tokenizer.split(line)) for _, line in read_lines(path))
        if not (phrases := dict.fromkeys(filter(None, lines))):
            return
        average = -math.log(len(self.terms)) if _ANY_WORD not in self.terms else 0
        self._add(list(phrases), path)
        for name, term in self.terms.items():
            if (phrase := " ".join(term.words)) in phrases:
                probability, backoff = self.model.get((name,), (average, 0))
                self.model[name,] = max(probability, average), backoff
                boost = self._chosen.boost_weight * min(len(phrase), BOOSTED_LETTERS)
                self.terms[name] = term._replace(bonus=term.bonus + boost)
