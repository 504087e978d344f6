"""A language model from a file: read if it is in the ARPA format, and otherwise estimated from its lines."""

import math
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.formats import arpa
from tnet.formats.arpa import BEGIN, END, MAX_NGRAMS, Ngram, NgramModel
from tnet.speech.text import Orthography, is_unspaced, split_unspaced
from tnet.speech.tokenizer import spoken_words

ORDER = 3
# The usual estimate is 0 or 1 for a few lines, or for lines that are all repeated.
_LEAST_DISCOUNT, _MOST_DISCOUNT = 0.5, 0.9


def _counts(sentences: Iterable[list[str]], source: object) -> list[Counter[Ngram]]:
    """Count n-grams by order. Below the highest, count the different words that an n-gram follows."""
    counts = [Counter[Ngram]() for _ in range(ORDER)]
    for sentence in filter(None, sentences):
        words = (BEGIN, *map(sys.intern, sentence), END)
        for end in range(2, len(words) + 1):
            ngram = words[max(0, end - ORDER) : end]
            counts[len(ngram) - 1][ngram] += 1
            while len(ngram) > 1 and counts[len(ngram) - 1][ngram] == 1:
                ngram = ngram[1:]
                counts[len(ngram) - 1][ngram] += 1
        if sum(map(len, counts)) > MAX_NGRAMS:
            raise TnetError(
                f"{source}: there are more than the {MAX_NGRAMS:,} n-grams that the search takes; "
                "give fewer, or a pruned ARPA file"
            )
    return counts


def estimate(sentences: Iterable[list[str]], source: object = "the text") -> NgramModel:
    """Estimate a trigram model by interpolated Kneser-Ney smoothing."""
    probabilities: dict[Ngram, float] = {}
    backoffs: dict[Ngram, float] = {}
    for index, counts in enumerate(_counts(sentences, source)):
        often, totals, kinds = Counter(counts.values()), Counter[Ngram](), Counter[Ngram]()
        usual = often[1] / max(often[1] + 2 * often[2], 1)
        discount = min(max(usual, _LEAST_DISCOUNT), _MOST_DISCOUNT)
        for ngram, count in counts.items():
            totals[ngram[:-1]] += count
            kinds[ngram[:-1]] += 1
        backoffs |= {history: discount * kinds[history] / total for history, total in totals.items()}
        for ngram, count in counts.items():
            lower = probabilities[ngram[1:]] if index else 1 / len(counts)
            probabilities[ngram] = (count - discount) / totals[ngram[:-1]] + backoffs[ngram[:-1]] * lower
    model = {ngram: (math.log(own), math.log(backoffs.get(ngram, 1))) for ngram, own in probabilities.items()}
    return model | {(BEGIN,): (-math.inf, math.log(backoffs.get((BEGIN,), 1)))}


def lacks_spaces(path: Path, orthography: Orthography) -> bool:
    """Tell from its first lines whether a file has plain sentences in a script without spaces."""
    if arpa.is_arpa(path):
        return False
    lines = islice(arpa.lines(path), 1000)
    return is_unspaced([word for _, line in lines for word in spoken_words(line, orthography)])


def read_language_model(
    path: Path, orthography: Orthography | None = None, by_character: bool = False
) -> NgramModel:
    if arpa.is_arpa(path):
        return arpa.read_arpa(path)
    sentences: Iterable[list[str]] = (spoken_words(line, orthography) for _, line in arpa.lines(path))
    if by_character:
        sentences = ([piece for word in words for piece in split_unspaced(word)] for words in sentences)
    return estimate(sentences, source=path)
