"""NIST's CTM, with `utterance channel start duration label` on each line."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import first_line, read_lines
from tnet.formats.annotations import columns, timeline
from tnet.formats.annotations.columns import LabelOptions, times
from tnet.speech.text import composed, one_word
from tnet.speech.types import Interval, Origin, Utterance

#: An utterance's name, a channel as it is written, and a label.
Row = tuple[str, str, Interval]
COMMENTS = (";;", "#")

# A channel is no time, and no bracket of a Kaldi posterior.
_LINE = re.compile(r"(\S+)\s+(?!\d*[.,]\d|\[)(\S+)\s+(\S+)\s+(\S+)(\s+)(.+)")
_FRAME_BY_FRAME = re.compile(r"\S+\s+(\[|(-?\d+\s+){5,}-?\d+$)")
# STM has a speaker before its times, so its end stands where a CTM has the label.
_STM_END = re.compile(r"\d+\.\d+\s+[^\d\s.+-]")


def is_line(line: str) -> bool:
    fields = _LINE.match(line)
    return bool(fields and times([fields[3], fields[4]]))


def recognizes(path: Path) -> bool:
    return is_line(first_line(path, COMMENTS))


def read_rows(path: Path, parse: Callable[[int, str], Row | None]) -> Iterator[Utterance]:
    """Give an utterance for each run of lines with one name. It has a tier for each channel."""
    rows = (parse(number, line) for number, line in read_lines(path) if not line.startswith(COMMENTS))
    for name, run in groupby(filter(None, rows), itemgetter(0)):
        tiers: dict[str, list[Interval]] = {}
        for _, channel, interval in run:
            tiers.setdefault(channel, []).append(interval)
        yield Utterance(composed(name), tiers=tiers, origin=Origin(path))


def read(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    def parse(number: int, line: str) -> Row:
        if _FRAME_BY_FRAME.match(line):
            raise TnetError(
                f"{path}, line {number}: this is no CTM but a Kaldi alignment or posterior, with labels for "
                f"each frame; give it as ark:{path}"
            )
        fields = _LINE.match(line)
        if not fields or not (span := times([fields[3], fields[4]])) or _STM_END.match(fields[6]):
            raise TnetError(
                f"{path}, line {number}: {line!r:.60} is no CTM line; write 'utterance channel start "
                "duration label' in seconds (other labels are an RTTM, an MLF, a folder, or ark:FILE)"
            )
        tab = "\t" in fields[5]
        label, joined = columns.label_in(fields[6], columns.SCORE if tab else columns.NUMBER)
        if joined and not tab:
            options.note_joined(Origin(path, number), label)
        return fields[1], fields[2], Interval(span[0], sum(span), label, None, number)

    return read_rows(path, parse)


def fields(utterance: Utterance) -> Iterator[tuple[str, str, float | None]]:
    """Give the first four columns of each line, its label and its score.

    The channel is the audio channel. Bare features have none, and number their tiers instead.
    """
    recording, name = utterance.recording, one_word(timeline.recording_name(utterance, by_file=True)) or "_"
    # Rounding must not take an end past the recording's.
    latest = timeline.duration(recording, digits=3) if recording else math.inf
    for number, tier in enumerate(timeline.main_tiers(utterance), 1):
        column = (timeline.channel(utterance) or 1) if recording else number
        for interval in tier:
            # Rounded before subtracting, so that each interval ends exactly where the next starts.
            start, end = min(round(interval.start, 3), latest), min(round(interval.end, 3), latest)
            where = f"{name} {column} {start:.3f} {end - start:.3f}"
            yield where, one_word(interval.label) or "_", interval.score


def write(utterances: Iterable[Utterance]) -> Iterator[str]:
    for utterance in utterances:
        for where, label, score in fields(utterance):
            yield f"{where} {label}\n" if score is None else f"{where} {label} {score:.3f}\n"
