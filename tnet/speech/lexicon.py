"""Pronunciation lexicons: reading them as other tools and spreadsheets write them, and looking words up."""

import csv
import logging
import re
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import open_text
from tnet.speech.text import (
    DOTLESS_I,
    LEXICON_SIGNS,
    TSHEG,
    UNSPACED,
    Orthography,
    normalized,
    without_edge_signs,
)

log = logging.getLogger(__name__)

#: For each word's normalised spelling, its pronunciations with their probabilities, in the file's order.
LexiconEntries = dict[str, dict[tuple[str, ...], float]]

_NUMBER = re.compile(r"(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_LEAST_PROBABILITY = 1e-4
_QUOTED = r'"((?:[^"]|"")*)"'
#: The names that a header may give to the columns of words, of probabilities and of phones.
_COLUMN_NAMES = (
    "words?|spelling|orthography|graphemes?",
    "prob|probability",
    "phones|phonemes|pronunciations?|transcription|ipa",
)
_MOST_TITLE_LINES = 10
#: The ways to write a glottal stop: an apostrophe, the okina, the modifier apostrophe and the saltillo.
_GLOTTAL_STOPS = "'\u02bb\u02bc\ua78c"
_SEPARATORS = '-._:"\u05be\u200c' + TSHEG
_BOUNDARY = re.compile("^|$|(?<={0})|(?={0})".format(f"[{_SEPARATORS}{_GLOTTAL_STOPS}{UNSPACED}]"))
_MOST_JOINED = 16  # pieces between boundaries that one entry may span


def _lines(path: Path) -> list[tuple[int, str]]:
    """Give the lines that hold entries, with their numbers.

    A stray line in another encoding is left out, since CMUdict is published with one.
    """
    with open_text(path) as file:
        lines = [
            (number, re.sub(r"\s#\s.*", "", line) if "#" in line else line)
            for number, whole in enumerate(file, 1)
            for line in whole.rstrip().split("\ufeff")  # joined files keep their byte-order marks
            if line.strip(',;"\t ') and not line.lstrip().startswith((";;", "##", "# "))
        ]
    if unreadable := [number for number, line in lines if "\0" in line]:
        if len(unreadable) > max(1, len(lines) // 10_000) or len(unreadable) == len(lines):
            raise TnetError(f"{path}, line {unreadable[0]}: this is not UTF-8 text; save it as UTF-8")
        for number in unreadable:
            log.warning("%s, line %d: this word is left out, since it is not UTF-8 text", path, number)
    return [(number, line) for number, line in lines if number not in unreadable]


def _rows_under_header(lines: list[str]) -> list[list[str]] | None:
    """Give the word, probability and phones of each row after a header, or None if there is no header."""
    for at, delimiter in product(range(min(len(lines), _MOST_TITLE_LINES)), "\t;,|"):
        names = [name.strip(' "').lower() for name in lines[at].split(delimiter)]
        word, probability, phones = (
            next((column for column, name in enumerate(names) if re.fullmatch(pattern, name)), None)
            for pattern in _COLUMN_NAMES
        )
        if word is not None and phones is not None:
            # The last column may go on, with a cell for each phone.
            end = phones + 1 if any(names[phones + 1 :]) else None
            rows = (
                next(csv.reader([line], delimiter=delimiter)) + [""] * len(names) for line in lines[at + 1 :]
            )
            return [
                [row[word], "" if probability is None else row[probability], " ".join(row[phones:end])]
                for row in rows
            ]
    return None


def _delimiter(lines: list[str]) -> str | None:
    """Find what separates the cells of a table, in which a word may hold spaces. None is white space."""
    if all("\t" in line for line in lines):
        return "\t"
    for delimiter in ";,|":
        first_cell = re.compile(rf"(?:{_QUOTED}|[^\s{delimiter}]+) ?[{delimiter}]")
        if 2 * sum(delimiter in line and bool(first_cell.match(line)) for line in lines) > len(lines):
            return delimiter
    return None


def _cells(line: str, delimiter: str | None) -> list[str]:
    """Split a line, and unquote its cells. A lone quotation mark stays: it marks stress in SAMPA."""
    if '"' not in line:
        return line.split(delimiter)
    between = re.escape(delimiter) if delimiter else r"\s"
    cells = re.findall(rf" *{_QUOTED} *(?=$|{between}|(?<= ))|([^{between}]+)", line)
    return [plain or quoted.replace('""', '"') for quoted, plain in cells]


def _value(field: str) -> float:
    return float(field.replace(",", "."))


def _leading_numbers(fields: list[str]) -> int:
    """Count the fields that could be numbers before the phones: a probability, and MFA's three for pauses."""
    for count in (4, 1):
        if len(fields) > count and all(map(_NUMBER.fullmatch, fields[:count])) and _value(fields[0]) <= 1:
            return count
    return 0


def read_lexicon(path: Path) -> LexiconEntries:
    """Read a file with a word and its phones on each line. Its layout is decided once, for all lines."""
    lines = _lines(path)
    rows, entries = _rows_under_header([line for _, line in lines]), []
    if rows is None:
        stripped = [line.strip() for _, line in lines]
        delimiter = _delimiter(stripped)
        rows = [_cells(line, delimiter) for line in stripped]
    for (number, line), (word, *cells) in zip(lines[len(lines) - len(rows) :], rows, strict=True):
        fields = " ".join(cells).split()
        if len(cells) > 1 and any(" " in cell.strip() for cell in list(filter(str.strip, cells))[:-1]):
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} has another column after its phones; remove that, "
                "or name the columns 'word' and 'phones' in a header"
            )
        if not fields or (len(fields) == 1 and _NUMBER.fullmatch(fields[0]) and not fields[0].isdecimal()):
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} has no phones; write the word and then its phones, "
                "with spaces between them"
            )
        entries.append((re.sub(r"(?<=.)\(\d+\)$", "", word.strip()), fields))
    if not entries:
        raise TnetError(f"{path}: there are no words in this lexicon; check how it was made")
    orthography = Orthography(
        Orthography.of([" ".join(word for word, _ in entries)]).dotless_i, LEXICON_SIGNS
    )
    # 2 and 9 are phones in SAMPA. So whole numbers are taken for a column only if every line has it.
    columns, lexicon = min(_leading_numbers(fields) for _, fields in entries), LexiconEntries()
    for word, fields in entries:
        numbers = _leading_numbers(fields)
        skipped = columns if all(map(str.isdecimal, fields[columns:numbers])) else numbers
        probability = max(_value(fields[0]), _LEAST_PROBABILITY) if skipped else 1.0
        if spelling := normalized(word, orthography):
            known, phones = lexicon.setdefault(spelling, {}), tuple(fields[skipped:])
            known[phones] = max(probability, known.get(phones, 0))
    return lexicon


def pronunciations(lexicon: LexiconEntries) -> dict[str, list[str]]:
    """Convert a lexicon to the form of `Units.lexicon`."""
    return {
        word: [" ".join(phones) for phones in sorted(ways, key=lambda phones: -ways[phones])]
        for word, ways in lexicon.items()
    }


def _same_spellings(word: str) -> Iterator[str]:
    """Give a word, and then the same word with each sign for a glottal stop."""
    yield word
    if any(sign in word for sign in _GLOTTAL_STOPS):
        yield from (re.sub(f"[{_GLOTTAL_STOPS}]", sign, word) for sign in _GLOTTAL_STOPS)


def _near_spellings(word: str) -> Iterator[str]:
    """Give the forms that a word has where its edge signs or its capital I were read the other way."""
    yield without_edge_signs(word)
    yield from (f"'{word}", f"{word}'", f"{word}:")
    if word.startswith(DOTLESS_I):
        yield "i" + word[1:]


def look_up(word: str, is_known: Callable[[str], object]) -> list[str]:
    """Find the fewest known words that make up a normalised word; none if there are none.

    A word that is not known whole may be a compound (`well-known`), have clitics (`l'` + `ami`, `cat` +
    `'s`), or be a run of words in a script without spaces.
    """
    for spellings in (_same_spellings, _near_spellings):
        if whole := next(filter(is_known, spellings(word)), None):
            return [whole]
    cuts = [match.start() for match in _BOUNDARY.finditer(word)]
    # For each cut that can be reached: the number of parts up to it, the cut before, and the part between.
    best = {0: (0, 0, "")}
    for index, start in enumerate(cuts):
        for end in cuts[index + 1 : index + 1 + _MOST_JOINED] if start in best else ():
            piece = word[start:end]
            part = next(filter(is_known, _same_spellings(piece)), None) if piece.strip(_SEPARATORS) else ""
            if part is not None and (end not in best or best[start][0] + bool(part) <= best[end][0]):
                best[end] = best[start][0] + bool(part), start, part
    parts, end = [], len(word) if len(word) in best else 0
    while end:
        _, end, part = best[end]
        parts.append(part)
    return [part for part in reversed(parts) if part]
