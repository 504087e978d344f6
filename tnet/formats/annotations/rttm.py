"""NIST's RTTM, whose `SPEAKER` lines say who speaks when. The turns of different speakers may overlap."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import first_line
from tnet.formats.annotations import columns, ctm
from tnet.formats.annotations.columns import LabelOptions, times
from tnet.speech.types import Interval, Utterance

_TYPES = "SPEAKER|SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
_LINE = re.compile(rf"({_TYPES})(\s+\S+){{7}}", re.IGNORECASE)


def recognizes(path: Path) -> bool:
    first = first_line(path, ctm.COMMENTS)
    return bool(_LINE.match(first)) or (path.suffix.lower() == ".rttm" and not ctm.is_line(first))


def read(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    def parse(number: int, line: str) -> ctm.Row | None:
        if line[:7].upper() != "SPEAKER" and _LINE.match(line):  # other types are no turns
            return None
        words = line.split()
        if len(words) < 8 or not (span := times(words[3:5])):
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} is no RTTM line; write "
                "'SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>'"
            )
        label = columns.label_in(" ".join(words[7:]), columns.NUMBER if len(words) < 11 else columns.SCORE)[0]
        return words[1], words[2], Interval(span[0], sum(span), label, line=number)

    return ctm.read_rows(path, parse)


def write(utterances: Iterable[Utterance]) -> Iterator[str]:
    for utterance in utterances:
        for where, label, _ in ctm.fields(utterance):
            yield f"SPEAKER {where} <NA> <NA> {label} <NA> <NA>\n"
