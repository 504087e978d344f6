"""Word and character error rates, counted as Kaldi's compute-wer counts them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tnet.speech.text import Orthography, join_words
from tnet.speech.tokenizer import scored_words

Row = NDArray[np.int32]
#: A word of the reference and one of the hypothesis. None is the missing side of an insertion or a deletion.
Pair = tuple[str | None, str | None]
NOTHING = "***"  # for that side, as NIST's and Kaldi's tools write it
_FAR = 1 << 30  # the distance of a place that lies outside the table
_FEW_ERRORS = 31  # rapidfuzz tries so narrow a band first, and widens it as needed


class _Band:
    """The diagonals of the table of edit distances that a shortest alignment can reach.

    Place k of row i is the distance between i words of the hypothesis and i + `low` + k of the reference.
    """

    def __init__(self, reference: Sequence[str], hypothesis: Sequence[str]) -> None:
        ids: dict[str, int] = {}
        wanted, self._found = (
            [ids.setdefault(word, len(ids)) for word in words] for words in (reference, hypothesis)
        )
        longer = len(reference) - len(hypothesis)
        spare = (Levenshtein.distance(wanted, self._found, score_hint=_FEW_ERRORS) - abs(longer)) // 2
        self.low, width = min(longer, 0) - spare, abs(longer) + 2 * spare + 1
        self._wanted = np.array([-1] * -self.low + wanted + [-1] * width, np.int32)
        self._ramp = np.arange(width, dtype=np.int32)
        self.first: Row = np.where(self._ramp < -self.low, np.int32(_FAR), self._ramp + self.low)

    def rows(self, row: Row, start: int, end: int) -> Iterator[Row]:
        """Give `row`, which is row `start`, and those that follow it up to row `end`."""
        yield row
        for index, word in enumerate(self._found[start:end], start):
            following = row + (self._wanted[index : index + len(row)] != word)
            np.minimum(following[:-1], row[1:] + 1, out=following[:-1])
            row = np.minimum.accumulate(following - self._ramp) + self._ramp
            yield row


def word_pairs(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Find a shortest alignment. Among equals, compute-wer takes an insertion first and then a deletion.

    rapidfuzz chooses otherwise, which would change the numbers of each kind of error.
    """
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    # Only the first row of each block is kept, since all rows for hours of speech could take gigabytes.
    band, block = _Band(reference, hypothesis), max(math.isqrt(len(hypothesis)), 64)
    starts = range(0, len(hypothesis), block)
    firsts = list(islice(band.rows(band.first, 0, max(starts, default=0)), 0, None, block))
    pairs: list[Pair] = []
    left = len(reference)
    for start in reversed(starts):
        rows = list(band.rows(firsts[start // block], start, start + block))
        for index in reversed(range(1, len(rows))):
            row, above, word = rows[index], rows[index - 1], hypothesis[start + index - 1]
            place = left - start - index - band.low
            while True:
                inserts = place + 1 < len(row) and row[place] == above[place + 1] + 1
                if inserts or not (place and row[place] == row[place - 1] + 1):
                    break
                left, place = left - 1, place - 1
                pairs.append((reference[left], None))
            if not inserts:
                left -= 1
            pairs.append((None if inserts else reference[left], word))
    return [*((word, None) for word in reference[:left]), *reversed(pairs)]


@dataclass
class ErrorCounts:
    """Totals over utterances. Case, punctuation and tags such as [noise] do not count."""

    utterances: int = 0
    wrong_utterances: int = 0
    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    characters: int = 0  # the space between two words is one
    character_errors: int = 0
    confusions: Counter[Pair] = field(default_factory=Counter)

    @staticmethod
    def of(reference: str, hypothesis: str, orthography: Orthography | None = None) -> "ErrorCounts":
        """Count the errors of one utterance."""
        return ErrorCounts.of_pairs(word_pairs(*scored_words(reference, hypothesis, orthography)))

    @staticmethod
    def of_pairs(pairs: Sequence[Pair]) -> "ErrorCounts":
        """Count the errors of one utterance whose words are aligned."""
        wanted, found = [word for word, _ in pairs if word], [word for _, word in pairs if word]
        wrong = [pair for pair in pairs if pair[0] != pair[1]]
        return ErrorCounts(
            utterances=1,
            wrong_utterances=int(bool(wrong)),
            words=len(wanted),
            substitutions=sum(None not in pair for pair in wrong),
            deletions=sum(pair[1] is None for pair in wrong),
            insertions=sum(pair[0] is None for pair in wrong),
            characters=len(join_words(wanted)),
            character_errors=Levenshtein.distance(
                join_words(wanted), join_words(found), score_hint=_FEW_ERRORS
            ),
            confusions=Counter(wrong),
        )

    def __iadd__(self, other: "ErrorCounts") -> "ErrorCounts":
        for name, value in vars(other).items():
            if name != "confusions":
                vars(self)[name] += value
        self.confusions.update(other.confusions)
        return self

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def word_error_rate(self) -> float:
        """The errors as a fraction of the words. For an empty reference, it is their number."""
        return self.errors / max(self.words, 1)

    @property
    def character_error_rate(self) -> float:
        return self.character_errors / max(self.characters, 1)
