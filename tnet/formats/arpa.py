"""Back-off n-gram models in the ARPA format, and the sentences that one may be estimated from."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import raw_lines
from tnet.speech.ngrams import DECIMALS, MOST, NEVER, NgramModel

_PREAMBLE_LINES = 100
_LINES_AT_ONCE = 1 << 16
#: The numbers of one order's words, and each of its n-grams' probability and back-off weight.
_Section = tuple["array[int]", "array[float]"]


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Give the lines that are not blank. Only spaces and tabs are stripped, since a word may be any other."""
    return ((number, line.strip(" \t\n\ufeff")) for number, line in raw_lines(path) if line.strip())


def is_arpa(path: Path) -> bool:
    """Tell an ARPA file from plain sentences, by its first lines."""
    head(path)  # refuses a pipe, since the file will be read again
    return any(line.lower() in ("\\data\\", "\\1-grams:") for _, line in islice(lines(path), _PREAMBLE_LINES))


def _entry(line: str, order: int) -> tuple[list[str], tuple[float, float]]:
    """Parse an n-gram's line. Raise ValueError if it is none."""
    fields = line.replace("\t", " ").split(" ")  # a word may hold any other kind of space
    if "" in fields:
        fields = list(filter(None, fields))
    probability, backoff = float(fields[0]), float(fields.pop()) if len(fields) > order + 1 else 0.0
    if len(fields) != order + 1 or not (probability < math.inf and backoff < math.inf):
        raise ValueError
    return fields[1:], (probability, backoff)


def _assembled(words: list[str], sections: dict[int, _Section]) -> NgramModel:
    """Sort the n-grams. One whose first words are no n-gram can never be reached, and is left out."""
    keys = np.arange(-1, len(words))
    values = [np.full((len(keys), 2), [NEVER, 0], np.float32)]
    for order in sorted(sections):
        numbers, scores = map(np.asarray, sections.pop(order))
        numbers, scores = numbers.reshape(-1, order), scores.reshape(-1, 2).clip(NEVER, -NEVER)
        if order == 1:
            values[0][numbers[:, 0] + 1] = scores
            continue
        own = numbers[:, 0].astype(np.int64)
        for column in numbers.T[1:]:  # -1 finds the empty n-gram, and so stays -1
            entries = np.minimum(keys.searchsorted(own), len(keys) - 1)
            own = np.where((own >= 0) & (keys[entries] == own), entries * len(words) + column, -1)
        del numbers, column, entries
        places = own.argsort()[np.count_nonzero(own < 0) :]
        keys = np.concatenate([keys, own[places]])
        values.append(scores[places])
    probabilities, backoffs = (np.concatenate([part[:, side] for part in values]) for side in (0, 1))
    return NgramModel(
        [word.lower() if word in ("<S>", "</S>") else word for word in words], keys, probabilities, backoffs
    )


def read_arpa(path: Path) -> NgramModel:
    """Read an ARPA file. Whatever stands before its line `\\data\\` is a comment."""
    numbers, sections = defaultdict[str, int](count().__next__), dict[int, _Section]()
    promised, order, remaining = Counter[int](), 0, lines(path)
    if not any(line.lower() == "\\data\\" for _, line in remaining):
        raise TnetError(f"{path}: there is no \\data\\ section to count the n-grams; use an intact copy")
    for number, line in remaining:
        if line[0] == "\\" and line.lower() == "\\end\\":
            break
        if line[0] == "\\" and (title := re.fullmatch(r"\\([1-9]\d?)-grams:", line.lower())):
            order = int(title[1])
            ngrams, scores = sections.setdefault(order, (array("i"), array("f")))
        elif order:
            try:
                words, values = _entry(line, order)
            except ValueError:
                raise TnetError(
                    f"{path}, line {number}: {line!r:.60} is no {order}-gram; write its log probability, "
                    f"{order} word(s), and perhaps a back-off weight"
                ) from None
            ngrams.extend(map(numbers.__getitem__, words))
            scores.extend(values)
        elif promise := re.fullmatch(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})", line.lower()):
            promised[int(promise[1])] = int(promise[2])
            if promised.total() > MOST:
                raise TnetError(f"{path}: the search takes up to {MOST:,} n-grams; prune the model")
    else:
        raise TnetError(f"{path}: the file stops before its \\end\\; use an intact copy")
    found = Counter({order: len(scores) // 2 for order, (_, scores) in sections.items()})
    if not promised or promised - found:
        raise TnetError(f"{path}: the \\data\\ section does not count the n-grams; use an intact copy")
    return _assembled(list(numbers), sections)


def arpa_text(model: NgramModel) -> Iterator[str]:
    """Give a model as an ARPA file, in pieces."""
    orders, words = list(enumerate(pairwise(model.starts), 1)), np.array(model.words, object)
    yield "\\data\\\n" + "".join(f"ngram {order}={end - first}\n" for order, (first, end) in orders)
    for order, (first, end) in orders:
        yield f"\n\\{order}-grams:\n"
        has_backoffs = order < len(orders)
        layout = f"%.{DECIMALS}f\t" + " ".join(["%s"] * order) + f"\t%.{DECIMALS}f" * has_backoffs + "\n"
        for start in range(first, end, _LINES_AT_ONCE):
            entries = earlier = np.arange(start, min(start + _LINES_AT_ONCE, end))
            columns: list[Any] = [model.backoffs[entries].tolist()] if has_backoffs else []
            for _ in range(order):
                earlier, last = np.divmod(model.keys[earlier], len(words))
                columns.insert(0, words[last])
            yield "".join(
                map(layout.__mod__, zip(model.probabilities[entries].tolist(), *columns, strict=True))
            )
    yield "\n\\end\\\n"
