"""Back-off n-gram models in the ARPA format, and the sentences that one may be estimated from."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import raw_lines

Ngram = tuple[str, ...]
#: Each n-gram's probability and back-off weight, as natural logarithms.
NgramModel = dict[Ngram, tuple[float, float]]

BEGIN, END = "<s>", "</s>"
#: The search expands a model into a graph, which takes about 2 kB for each n-gram.
MAX_NGRAMS = 3_000_000
_PREAMBLE_LINES = 100
#: A log probability up to this means "never". ARPA files write -99 or -inf.
NEVER = -90 * math.log(10)
_FIELD = re.compile("[^ \t]+")  # a word may hold any other kind of space


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Give the lines that are not blank. Only spaces and tabs are stripped, since a word may be any other."""
    return ((number, line.strip(" \t\n\ufeff")) for number, line in raw_lines(path) if line.strip())


def is_arpa(path: Path) -> bool:
    """Tell an ARPA file from plain sentences, by its first lines."""
    head(path)  # refuses a pipe, since the file will be read again
    return any(line.lower() in ("\\data\\", "\\1-grams:") for _, line in islice(lines(path), _PREAMBLE_LINES))


def _entry(line: str, order: int) -> tuple[Ngram, float, float]:
    """Parse an n-gram's line. Raise ValueError if it is none."""
    fields = _FIELD.findall(line)
    probability, (backoff,) = float(fields[0]), map(float, fields[order + 1 :] or ["0"])
    if len(fields) <= order or not (probability < math.inf and backoff < math.inf):
        raise ValueError
    ngram = (word.lower() if word in ("<S>", "</S>") else sys.intern(word) for word in fields[1 : order + 1])
    return tuple(ngram), probability * math.log(10), backoff * math.log(10)


def read_arpa(path: Path) -> NgramModel:
    """Read an ARPA file. Whatever stands before its line `\\data\\` is a comment."""
    model: NgramModel = {}
    promised, found, order = Counter[int](), Counter[int](), 0
    remaining = lines(path)
    if not any(line.lower() == "\\data\\" for _, line in remaining):
        raise TnetError(f"{path}: there is no \\data\\ section to count the n-grams; use an intact copy")
    for number, line in remaining:
        if line.lower() == "\\end\\":
            break
        if line[0] == "\\" and (section := re.fullmatch(r"\\(\d{1,3})-grams:", line.lower())):
            order = int(section[1])
        elif order:
            try:
                ngram, probability, backoff = _entry(line, order)
            except ValueError:
                raise TnetError(
                    f"{path}, line {number}: {line!r:.60} is no {order}-gram; write its log probability, "
                    f"{order} word(s), and perhaps a back-off weight"
                ) from None
            model[ngram] = probability, backoff if order + 1 in promised else 0.0
            found[order] += 1
        elif count := re.fullmatch(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})", line.lower()):
            promised[int(count[1])] = int(count[2])
            if promised.total() > MAX_NGRAMS:
                raise TnetError(
                    f"{path}: the search takes up to {MAX_NGRAMS:,} n-grams; prune the model, "
                    "as 'kaldingram prune' does"
                )
    else:
        raise TnetError(f"{path}: the file stops before its \\end\\; use an intact copy")
    if not promised or promised - found:
        raise TnetError(f"{path}: the \\data\\ section does not count the n-grams; use an intact copy")
    if not any(ngram[-1] == END and scores[0] > NEVER for ngram, scores in model.items()):
        model.pop((END,), None)  # no sentence could end; without the word, one may end anywhere
    return model
