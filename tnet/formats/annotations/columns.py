"""Finding the label on a line, where it may have spaces, quotes, escapes and further columns after it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from tnet.formats.labels.segments import as_label

#: Words that start a further column, from the most to the fewest.
ANY_WORD = re.compile(".*")
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|-inf|<?NA>?")
SCORE = re.compile(rf"(?!\d+$)({NUMBER.pattern})")
NO_WORD = re.compile("")

# Nearly every label is so, and a corpus has tens of millions.
_SIMPLE = re.compile(r"([!#-&(-\[\]-~]+)(?:$| +(\S+))")
_QUOTED = re.compile(r'"((?:\\.|""|[^"])*+)"(?!\S)')
# Only HTK quotes in this way: elsewhere 'n' is a word.
_SINGLY_QUOTED = re.compile(r"'((?:\\.|[^'])++)'(?!\S)")
# Other backslashes stay, since they are letters of X-SAMPA.
_ESCAPE = re.compile(r"""\\([\\'"])|(?:\\[0-3][0-7]{2})+""")


def _unescape(escape: re.Match[str]) -> str:
    with suppress(UnicodeDecodeError):  # bytes of an unknown encoding stay as they are written
        text = escape[1] or bytes(int(each, 8) for each in escape[0].split("\\")[1:]).decode()
        if text.isprintable():
            return text
    return escape[0]


def unescaped(text: str) -> str:
    """HTK puts a backslash before a quote, and writes each byte beyond ASCII in octal."""
    return _ESCAPE.sub(_unescape, text) if "\\" in text else text


def label_in(rest: str, further: re.Pattern[str], htk: bool = False) -> tuple[str, bool]:
    """The label that `rest` starts with, and whether it is several words without quotes.

    It ends at its closing quote, at a tab, or before a word that matches `further`.
    """
    if (simple := _SIMPLE.match(rest)) and (not simple[2] or further.fullmatch(simple[2])):
        return simple[1], False
    if quoted := _QUOTED.match(rest):
        return as_label(unescaped(quoted[1].replace('""', '"'))), False
    if htk and (quoted := _SINGLY_QUOTED.match(rest)):
        return as_label(unescaped(quoted[1])), False
    words = rest.partition("\t")[0].split()
    words[1:] = takewhile(lambda word: not further.fullmatch(word), words[1:])
    return as_label(unescaped(" ".join(words))), len(words) > 1


def class_numbers(classes: Sequence[str]) -> dict[str, int]:
    """A class is also found by its decoded name, since label maps and models may spell it as HTK does."""
    numbers = {name: index for index, name in enumerate(classes)}
    for index, name in enumerate(classes):
        numbers.setdefault(label_in(name, NO_WORD, htk=True)[0] or name, index)
    return numbers
