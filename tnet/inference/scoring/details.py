"""Each utterance's aligned words, as text or JSON."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tnet.base.files import write_text
from tnet.inference.scoring.error_rates import NOTHING, Pair
from tnet.speech.text import one_word

_OPERATIONS = "CSID"  # correct, substituted, inserted, deleted


class AlignedWords(NamedTuple):
    name: str  # of the utterance
    pairs: list[Pair]


def _operation(wanted: str | None, found: str | None) -> str:
    return "C" if wanted == found else "I" if wanted is None else "D" if found is None else "S"


def _width(word: str) -> int:
    """Count the columns that a terminal gives a word."""
    shown = (sign for sign in word if unicodedata.category(sign) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in shown)


def _lines(utterance: AlignedWords, system: str) -> Iterator[str]:
    """Give the four lines of Kaldi's `per_utt` files."""
    name, operations = one_word(utterance.name), [_operation(*pair) for pair in utterance.pairs]
    columns = [[word or NOTHING for word in (*pair, _operation(*pair))] for pair in utterance.pairs]
    for row, label in enumerate(("ref", "hyp", "op")):
        cells = (words[row] + " " * (max(map(_width, words)) - _width(words[row])) for words in columns)
        yield f"{name} {label + system:6} {' '.join(cells)}".rstrip() + "\n"
    yield f"{name} {'#csid' + system:6} {' '.join(str(operations.count(kind)) for kind in _OPERATIONS)}\n"


def write_details(path: Path, systems: Sequence[Sequence[AlignedWords]]) -> None:
    """Write each utterance's alignments with all the systems together. The suffix .json chooses JSON."""
    numbered = [entry for aligned in zip(*systems, strict=True) for entry in enumerate(aligned, 1)]
    if path.suffix.lower() == ".json":
        rows = ({"name": name, "system": number, "words": pairs} for number, (name, pairs) in numbered)
        write_text(path, "[\n" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n]\n")
    else:
        blocks = (_lines(aligned, str(number) if len(systems) > 1 else "") for number, aligned in numbered)
        write_text(path, map("".join, blocks))
