"""From a transcript's words to the phones that have models."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

from tnet.alignment.guessing import Guesser
from tnet.engine.hmm.topology import SILENT, UNKNOWN, Pronunciations
from tnet.speech.lexicon import LexiconEntries, look_up
from tnet.speech.text import is_tag, letters

log = logging.getLogger(__name__)

_MOST_PHONES = 400  # Chinese characters would be thousands, most of them too rare to learn
NOISE = "spn"  # Kaldi's and MFA's phone for speech that has no pronunciation
_NOISES, _SILENCES = (NOISE, "nsn", "+nsn+", "+spn+"), ("sil", "!sil", "<sil>", "[sil]", "[silence]")
#: A letter is said differently at the start of a word, at its end, and as a whole word. So it has a model for
#: each such place, named with these marks, if it stands there often enough.
_PLACES, _LEAST_COUNT = ("", "_first", "_last", "_alone"), 10
_STRESS = re.compile(r"(?<=^[AEIOU][A-Z])[012]$")  # ARPAbet's


def _modelled(phone: str) -> str:
    """Name a phone's model. A vowel has one, however it is stressed."""
    return _STRESS.sub("", phone)


class Lexicon:
    """Pronunciations, and the phones that have models. Without entries, letters are the phones."""

    def __init__(
        self,
        entries: LexiconEntries | None,
        phones: Sequence[str] = (),
        guess: Callable[[str], tuple[str, ...]] | None = None,
    ) -> None:
        self.entries, self.phones = entries, list(phones)
        self._guess = guess or cache(Guesser(entries or {}))
        self._ids = {phone: number for number, phone in enumerate(phones)}

    def _listed(self, word: str) -> dict[tuple[str, ...], float] | None:
        if self.entries is None:
            return None if is_tag(word) or not letters(word) else {tuple(letters(word)): 1.0}
        pieces = look_up(word, self.entries.get)
        if len(pieces) == 1:
            return self.entries[pieces[0]]
        if pieces:
            likeliest = (max(self.entries[piece], key=self.entries[piece].__getitem__) for piece in pieces)
            return {tuple(phone for phones in likeliest for phone in phones): 1.0}
        return None

    def missing(self, words: Iterable[str]) -> Counter[str]:
        counts = Counter(words)
        return Counter({word: counts[word] for word in counts if not (is_tag(word) or self._listed(word))})

    def pronunciations(self, word: str) -> dict[tuple[str, ...], float]:
        """Give a word's pronunciations. Those of a missing word are guessed.

        A tag is noise. So is a missing word with digits, which has a phone for every two signs.
        """
        if word in _SILENCES and is_tag(word):
            return {("sil",): 1.0}
        if listed := self._listed(word):
            return listed
        if is_tag(word):
            return {(NOISE,): 1.0}
        guessed = () if any(map(str.isdigit, word)) else self._guess(word)
        return {guessed or (NOISE,) * (len(word) // 2 + 1): 1.0}

    def _placed(self, phones: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Give each phone the mark of its place. A lexicon's phones sound alike everywhere."""
        for at, phone in enumerate(phones):
            place = (at == 0) + 2 * (at == len(phones) - 1) if self.entries is None else 0
            yield _modelled(phone), _PLACES[place]

    def _id(self, phone: str, place: str) -> int:
        """Give a phone's id. A letter that has no model for its place takes another."""
        models = (self._ids[phone + mark] for mark in (place, *_PLACES) if phone + mark in self._ids)
        return SILENT if phone.lower() in _SILENCES else next(models, UNKNOWN)

    def encode(self, word: str) -> Pronunciations:
        found = self.pronunciations(word)
        most = max(found.values())
        return [
            ([self._id(*placed) for placed in self._placed(phones)], math.log(found[phones] / most))
            for phones in found
        ]

    def used(self, words: Iterable[str]) -> Counter[str]:
        """Count how often these words have each phone that could get a model."""
        placed, found = Counter[tuple[str, str]](), Counter[str]()
        for word, count in Counter(words).items():
            for key in chain.from_iterable(map(self._placed, self.pronunciations(word))):
                placed[key] += count
        for (phone, place), count in placed.items():
            if phone.lower() not in (*_NOISES, *_SILENCES):
                found[phone + place * (count >= _LEAST_COUNT)] += count
        return found

    def trained_on(self, words: Iterable[str]) -> "Lexicon":
        """Give a model to each phone of these words, or to the commonest if there are too many."""
        if len(used := self.used(words)) > _MOST_PHONES:
            log.warning(
                "warning: only the %d commonest of the %d phones or letters get a model, and any speech fits "
                "the others; a --lexicon with fewer phones gives better times",
                _MOST_PHONES,
                len(used),
            )
        phones = sorted(phone for phone, _ in used.most_common(_MOST_PHONES))
        return Lexicon(self.entries, phones, self._guess)
