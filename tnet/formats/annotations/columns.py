"""The columns of a line of labels: times, a channel, and a label that may have spaces, quotes and escapes."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from tnet.base.errors import TnetError
from tnet.speech.text import as_label
from tnet.speech.types import Origin

log = logging.getLogger(__name__)

_LATEST = 1e19
_CHANNELS = dict(zip("ABCDEFGH", range(1, 9), strict=True)) | {"L": 1, "R": 2, "LEFT": 1, "RIGHT": 2}
ENDS_BEFORE_START = "the segment ends before it starts; give its start and its end, not its duration"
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


class NoLabelsError(TnetError):
    """The source has nothing for an utterance, as opposed to something wrong."""


@dataclass
class LabelOptions:
    """What the readers of one set of label files share."""

    sample_rate: int = 16_000  # of times that count samples; TIMIT's by default
    warned: bool = False

    def note_joined(self, origin: Origin, label: str) -> None:
        """Warn, once, of a label of several words, of which the later ones might be further columns."""
        if not self.warned:
            self.warned = True
            log.warning(
                "warning: %s: the words after the times are taken for one label, %r. "
                "If some are further columns, put a tab before those",
                origin,
                label,
            )


def channel_number(name: str) -> int | None:
    """NIST's files call the first channel A or 1."""
    if name.isdecimal() and len(name) < 5:
        return int(name)
    return _CHANNELS.get(name.upper())


def channel_numbers(names: set[str]) -> dict[str, int]:
    """Number channels from 1, even if the file counts from 0. A column that holds something else has none."""
    numbers = {name: number for name in names if (number := channel_number(name)) is not None}
    if len(numbers) < len(names):
        return {}
    return {name: number + (0 in numbers.values() and name.isdecimal()) for name, number in numbers.items()}


def times(words: list[str]) -> tuple[float, float] | None:
    """Two numbers of 0 or more, with a decimal point or comma."""
    try:
        first, second = (float(word.replace(",", ".")) for word in words)
    except ValueError:
        return None
    return (first, second) if 0 <= first < _LATEST and 0 <= second < _LATEST else None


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
