"""Pronunciation lexicons as Kaldi, the Montreal Forced Aligner, Sphinx and CMUdict have them."""

import re
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import read_lines
from tnet.speech.text import normalized

#: By each word's normalised spelling, its pronunciations with their probabilities, in the file's order.
LexiconEntries = dict[str, dict[tuple[str, ...], float]]

_NUMBER = re.compile(r"(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_LEAST_PROBABILITY = 1e-4


def _value(field: str) -> float:
    return float(field.replace(",", "."))


def _numbers(fields: list[str]) -> int:
    """How many fields could be numbers before the phones: a probability, perhaps with three for pauses."""
    for count in (4, 1):
        if len(fields) > count and all(map(_NUMBER.fullmatch, fields[:count])) and _value(fields[0]) <= 1:
            return count
    return 0


def read_lexicon(path: Path) -> LexiconEntries:
    lines = [
        (number, re.sub(r"\s+#\s.*", "", line))
        for number, line in read_lines(path)
        if not line.startswith((";;", "##", "# "))
    ]
    tabs = all("\t" in line for _, line in lines)  # then a word may hold spaces
    entries = []
    for number, line in lines:
        word, *rest = line.split("\t" if tabs else None, 1)
        if not rest or (_NUMBER.fullmatch(rest[0]) and not rest[0].isdecimal()):
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} has no phones; write the word and then its phones, "
                "with spaces between them"
            )
        entries.append((normalized(re.sub(r"(?<=.)\(\d+\)$", "", word.strip())), rest[0].split()))
    if not entries:
        raise TnetError(f"{path}: there are no words in this lexicon; check how it was made")
    # 2 and 9 are phones in SAMPA. So whole numbers are taken for a column only if every line has it.
    columns, lexicon = min(_numbers(fields) for _, fields in entries), LexiconEntries()
    for word, fields in entries:
        own = _numbers(fields)
        skipped = own if not all(map(str.isdecimal, fields[columns:own])) else columns
        probability = max(_value(fields[0]), _LEAST_PROBABILITY) if skipped else 1.0
        if word:
            known, phones = lexicon.setdefault(word, {}), tuple(fields[skipped:])
            known[phones] = max(probability, known.get(phones, 0))
    return lexicon


def pronunciations(lexicon: LexiconEntries) -> dict[str, list[str]]:
    """Convert a lexicon to the form of `Units.lexicon`."""
    return {
        word: [" ".join(phones) for phones in sorted(ways, key=lambda phones: -ways[phones])]
        for word, ways in lexicon.items()
    }
