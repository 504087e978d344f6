"""Plain text as a language model's data: each line an utterance, each word the label of the one before."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.text import read_lines
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.speech.text import composed

BOUNDARY, UNKNOWN = "</s>", "<unk>"
_GROUP_LINES = 4096


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    head(path)  # refuses a pipe, since the text is read twice
    for number, line in read_lines(path):
        yield number, composed(line).split()


def count_vocabulary(path: Path, size: int | None = None) -> list[str]:
    """List the two marks, then the words from the commonest down, to `size` entries in all."""
    counts = Counter(word for _, words in _lines(path) for word in words if word not in (BOUNDARY, UNKNOWN))
    return [BOUNDARY, UNKNOWN, *sorted(counts, key=lambda word: (-counts[word], word))][:size]


def read_batches(path: Path, vocabulary: list[str]) -> Iterator[FrameBatch]:
    """Read each line as an utterance whose features are word ids and whose labels are the next ids."""
    ids = {composed(word): index for index, word in enumerate(vocabulary)}
    lines, empty = _lines(path), True
    while group := list(islice(lines, _GROUP_LINES)):
        labels, empty = [], False
        for number, words in group:
            for word in (*words, BOUNDARY):
                known = ids.get(word, None if word == BOUNDARY else ids.get(UNKNOWN))
                if known is None:
                    remedy = "it" if word == BOUNDARY else f"it, or {UNKNOWN}"
                    raise TnetError(f"{path}, line {number}: {word!r} is not in the vocabulary; add {remedy}")
                labels.append(known)
        following = np.array(labels, np.int32)
        # Every line ends in the boundary, which is therefore what the next one starts from.
        columns = {"features": np.roll(following, 1)[:, None], "labels": following}
        offsets = offsets_of([len(words) + 1 for _, words in group])
        yield FrameBatch(
            str(path), columns, offsets, [f"line{number}" for number, _ in group], None, vocabulary
        )
    if empty:
        raise TnetError(f"{path}: there are no words in this file; check how it was made")
