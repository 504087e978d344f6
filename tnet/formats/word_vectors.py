"""Pretrained vectors as text: a word and its numbers on each line, after word2vec's header or without."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import open_text
from tnet.formats import decimals
from tnet.speech.text import composed


def _is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _entries(path: Path, width: int) -> Iterator[tuple[int, str, list[bytes]]]:
    """Give each vector's line number, word and unparsed numbers."""
    promised, seen = None, 0
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            fields = line.encode().split()  # as bytes, since a word may hold a no-break space
            if not fields:
                continue
            if not seen and promised is None and len(fields) == 2 and all(map(bytes.isdigit, fields)):
                promised = int(fields[0])
                continue
            # GloVe has a few words with spaces in them, but none in its first line.
            too_many = len(fields) > width + 1 and (not seen or _is_number(fields[-width - 1]))
            if len(fields) <= width or too_many:
                raise TnetError(
                    f"{path}, line {number}: {len(fields) - 1} values where the embedding has {width} units; "
                    "make them equal, and give the vectors as text"
                )
            seen += 1
            yield number, b" ".join(fields[:-width]).decode(), fields[-width:]
    if promised not in (None, seen):
        raise TnetError(
            f"{path}: the header promises {promised} vectors but there are {seen}; use an intact copy"
        )


def fill_from_vectors(path: Path, words: list[str] | None, table: NDArray[np.float32]) -> int:
    """Set the rows of the words that the file has, and count them. Without `words`, line N is row N."""
    head(path, 0)  # refuses a pipe, since a run also reads the file for its checksum
    count, width = table.shape
    rows = {composed(word): row for row, word in enumerate((words or [])[:count])}
    seen = found = 0
    for number, word, fields in _entries(path, width):
        row = rows.pop(composed(word), count) if words else seen
        seen += 1
        if row < count:
            table[row] = _vector(fields, f"{path}, line {number}")
            found += 1
    if words and not found:
        raise TnetError(f"{path}: none of these words is in the vocabulary; check their letter case")
    if not words and seen != count:
        raise TnetError(
            f"{path}: there are {seen} vectors for {count} ids; list the ids' words in a file, as 'words'"
        )
    return found


def _vector(fields: list[bytes], place: str) -> NDArray[np.float32]:
    try:
        return decimals.parse(fields)
    except decimals.BadNumber:
        raise TnetError(f"{place}: the vector holds something that is no finite number; correct it") from None
