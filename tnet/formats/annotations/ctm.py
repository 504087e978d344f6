"""NIST's CTM, with `utterance channel start duration label` on each line, and its relative RTTM."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError
from tnet.base.spill import Spill
from tnet.formats.annotations import columns
from tnet.formats.labels.segments import Segment, one_word, times
from tnet.formats.lists import composed, streamed_lines

#: The utterance, the channel, the start and the end in seconds, and the label.
Line = tuple[str, int, float, float, str]

# A channel is no time, and no bracket of a Kaldi posterior.
_LINE = re.compile(r"(\S+)\s+(?!\d*[.,]\d|\[)(\S+)\s+(\S+)\s+(\S+)(\s+)(.+)")
_RTTM_TYPES = (
    "SPEAKER|SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
)
_RTTM_LINE = re.compile(rf"({_RTTM_TYPES})(\s+\S+){{7}}", re.IGNORECASE)
_FRAME_BY_FRAME = re.compile(r"\S+\s+(\[|(-?\d+\s+){5,}-?\d+$)")
# STM has a speaker before its times, so its end stands where a CTM has the label.
_STM_END = re.compile(r"\d+\.\d+\s+[^\d\s.+-]")


def is_line(line: str) -> bool:
    fields = _LINE.match(line)
    return bool(fields and times([fields[3], fields[4]]))


def _ctm_segment(path: Path, number: int, line: str) -> tuple[str, Segment]:
    if _FRAME_BY_FRAME.match(line):
        raise TnetError(
            f"{path}, line {number}: this is no CTM but a Kaldi alignment or posterior, with labels for "
            f"each frame; give it as ark:{path}"
        )
    fields = _LINE.match(line)
    if not fields or not (span := times([fields[3], fields[4]])) or _STM_END.match(fields[6]):
        raise TnetError(
            f"{path}, line {number}: {line!r:.60} is no CTM line; write 'utterance channel start duration "
            "label' in seconds (other labels are an RTTM, an MLF, a folder of files, or ark:FILE)"
        )
    tab = "\t" in fields[5]
    label, joined = columns.label_in(fields[6], columns.SCORE if tab else columns.NUMBER)
    return fields[1], Segment(span[0], sum(span), label, number, joined and not tab, fields[2])


def _rttm_segment(path: Path, number: int, line: str) -> tuple[str, Segment]:
    words = line.split()
    if len(words) < 8 or not (span := times(words[3:5])):
        raise TnetError(
            f"{path}, line {number}: {line!r:.60} is no RTTM line; write "
            "'SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>'"
        )
    label = columns.label_in(" ".join(words[7:]), columns.NUMBER if len(words) < 11 else columns.SCORE)[0]
    return words[1], Segment(span[0], sum(span), label, number, channel=words[2], may_overlap=True)


def _segments(path: Path) -> Iterator[tuple[str, Segment]]:
    rttm = None
    for number, line in streamed_lines(path):
        if line.startswith((";;", "#")):
            continue
        if rttm is None:
            rttm = bool(_RTTM_LINE.match(line)) or (path.suffix.lower() == ".rttm" and not is_line(line))
        if not rttm:
            yield _ctm_segment(path, number, line)
        elif line[:7].upper() == "SPEAKER" or not _RTTM_LINE.match(line):  # other types are no turns
            yield _rttm_segment(path, number, line)


class Ctm:
    """CTM or RTTM files. The lines of an utterance need not follow each other."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._runs = Spill[int, list[tuple[Any, ...]]]()
        self.names: dict[str, list[int]] = {}
        self.paths: dict[str, Path] = {}
        self.channels = set[str]()
        for path in paths:
            for name, run in groupby(_segments(path), itemgetter(0)):
                found, name = [each for _, each in run], composed(name)
                self.names.setdefault(name, []).append(len(self._runs))
                self._runs[len(self._runs)] = [each[:] for each in found]
                self.paths[name] = path
                self.channels.update(each.channel for each in found)
        if not self.names:
            raise TnetError(f"{paths[0]}: there are no labels in this file; check how it was made")

    def segments(self, name: str) -> list[Segment]:
        return [Segment(*each) for index in self.names[name] for each in self._runs[index]]


def as_words(line: Line) -> list[str]:
    name, channel, start, end, label = line
    # Rounded before subtracting, so that each segment ends exactly where the next starts.
    start, end = round(start, 3), round(end, 3)
    return [one_word(name) or "_", str(channel), f"{start:.3f}", f"{end - start:.3f}", one_word(label) or "_"]
