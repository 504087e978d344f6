"""Text files of lines and words: label maps, phrases and class counts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.text import read_lines
from tnet.speech.text import composed


def tails(name: str) -> list[str]:
    """List a path, and what is left of it as each folder in turn is taken off."""
    parts = name.split("/")
    return ["/".join(parts[index:]) for index in range(len(parts))]


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    rows = [(number, composed(line).split()) for number, line in read_lines(path)]
    if not rows:
        raise TnetError(f"{path}: the file is empty; check how it was made")
    return rows


def _words(rows: list[tuple[int, list[str]]]) -> list[tuple[int, str]]:
    return [(number, word) for number, row in rows for word in row]


def _symbols(path: Path, rows: list[tuple[int, list[str]]]) -> list[tuple[int, str]] | None:
    """Give the lines and names of a table of `name id` or `id name` by their ids, or None for a list."""
    for at, name in ((-1, slice(-1)), (0, slice(1, None))):
        by_id = {row[at]: (number, "_".join(row[name])) for number, row in rows if len(row) > 1}
        ids = list(map(str, range(len(rows))))
        if by_id.keys() == set(ids) and (len(rows) > 1 or len(rows[0][1]) == 2):
            return [by_id[class_id] for class_id in ids]
    pairs = [number for number, row in rows if len(row) == 2 and row[0].isdecimal() != row[1].isdecimal()]
    if len(pairs) > max(1, len(rows) // 2):
        raise TnetError(
            f"{path}, line {pairs[0]}: this looks like a symbol table, but its ids are not those from 0 to "
            f"{len(rows) - 1}, each once; number the names so, or list only the names"
        )
    return None


def read_label_map(path: Path) -> list[str]:
    """Read class names in their order: separated by white space, or as Kaldi's symbol table."""
    rows, lines = _rows(path), dict[str, int]()
    for number, name in _symbols(path, rows) or _words(rows):
        if name in lines:
            raise TnetError(
                f"{path}, line {number}: {name!r} is also on line {lines[name]}; list each class once"
            )
        lines[name] = number
    return list(lines)


def read_phrases(path: Path, are_sentences: bool) -> Iterator[str]:
    """Read a phrase from each line, and refuse a line with several cells. A sentence may have commas."""
    between = r"[\t;|]|,(?=\S)" if are_sentences else r"[\t;|,\uff0c\u3001]"
    for number, line in read_lines(path):
        if sum(bool(re.search(r"\w", cell)) for cell in re.split(between, line)) > 1:
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} has several entries or columns; "
                "give one word or phrase on each line, and nothing else"
            )
        yield line


def unknown_label(name: str, classes: Iterable[str]) -> str:
    # A near name is no hint: T is not a misspelt TH.
    alike = next((known for known in classes if known.lower() == name.lower()), None)
    remedy = f"did you mean {alike!r}?" if alike else "correct it, or add it there"
    return f"the label {name!r:.60} is not in the label map; {remedy}"


def read_priors(path: Path) -> NDArray[np.float64]:
    """Read a count or probability for each class, with or without Kaldi's brackets, as probabilities."""
    counts = []
    for number, word in _words(_rows(path)):
        if word.strip("[]"):
            try:
                counts.append(float(word.strip("[]")))
            except ValueError:
                counts.append(-1)
            if not 0 <= counts[-1] < np.inf:
                raise TnetError(
                    f"{path}, line {number}: {word!r:.40} is not a count; give one number for each class"
                )
    if not sum(counts):
        raise TnetError(f"{path}: every count is 0; give the number of training frames in each class")
    return np.asarray(np.divide(counts, sum(counts)))
