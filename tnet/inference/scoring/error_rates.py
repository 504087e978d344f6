"""Word and character error rates, counted as Kaldi's compute-wer counts them."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tnet.speech.text import Orthography
from tnet.speech.tokenizer import scored_words

Row = NDArray[np.int32]
#: What was said and what was answered. None stands for the missing side of an insertion or a deletion.
Pair = tuple[str | None, str | None]


def _numbered(*sequences: Sequence[Hashable]) -> list[Row]:
    numbers: dict[Hashable, int] = {}
    return [np.array([numbers.setdefault(each, len(numbers)) for each in own], np.int32) for own in sequences]


def _rows(said: Row, answered: Row, row: Row | None = None) -> Iterator[Row]:
    """The distances to each beginning of `said`: before `answered`, and then after each of its items."""
    ramp = np.arange(len(said) + 1, dtype=np.int32)
    yield (row := ramp if row is None else row)
    for item in answered:
        following = row + 1
        np.minimum(following[1:], row[:-1] + (said != item), out=following[1:])
        yield (row := np.minimum.accumulate(following - ramp) + ramp)


def word_pairs(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Find a shortest alignment. Among equals, compute-wer takes an insertion first and then a deletion.

    rapidfuzz chooses otherwise, which would change the numbers of each kind of error.
    """
    said, answered = _numbered(reference, hypothesis)
    # Only the first row of each block is kept, since the whole table for hours of speech takes gigabytes.
    block = max(math.isqrt(len(answered)), 64)
    firsts = [row for index, row in enumerate(_rows(said, answered)) if index % block == 0]
    pairs: list[Pair] = []
    left = len(said)
    for start in reversed(range(0, len(answered), block)):
        rows = list(_rows(said, answered[start : start + block], firsts[start // block]))
        for index in reversed(range(1, len(rows))):
            row, inserting, word = rows[index], rows[index - 1] + 1, hypothesis[start + index - 1]
            while row[left] != inserting[left] and row[left] == row[left - 1] + 1:
                pairs.append((reference[left := left - 1], None))
            pairs.append((None if row[left] == inserting[left] else reference[left := left - 1], word))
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
        said, answered = scored_words(reference, hypothesis, orthography)
        wrong = [pair for pair in word_pairs(said, answered) if pair[0] != pair[1]]
        return ErrorCounts(
            utterances=1,
            wrong_utterances=int(bool(wrong)),
            words=len(said),
            substitutions=sum(None not in pair for pair in wrong),
            deletions=sum(pair[1] is None for pair in wrong),
            insertions=sum(pair[0] is None for pair in wrong),
            characters=len(" ".join(said)),
            character_errors=Levenshtein.distance(" ".join(said), " ".join(answered)),
            confusions=Counter(wrong),
        )

    def __iadd__(self, other: "ErrorCounts") -> "ErrorCounts":
        for name, value in vars(other).items():
            if name != "confusions":
                vars(self)[name] += value
        self.confusions.update(other.confusions)
        return self

    @property
    def word_error_rate(self) -> float:
        """A fraction. Where nothing was said, it is the number of errors."""
        return (self.substitutions + self.deletions + self.insertions) / max(self.words, 1)

    @property
    def character_error_rate(self) -> float:
        return self.character_errors / max(self.characters, 1)
