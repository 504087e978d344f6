"""Reading SRT and WebVTT subtitles as what was said, with a tier for each voice."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.base.text import raw_lines
from tnet.formats.annotations.document import AnnotationFile, Tier
from tnet.speech.types import Interval

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d+)|(?<=\d\d:\d\d:\d\d):(\d{3}))?"
_TIMES = re.compile(rf"{_TIME}\s*-{{1,3}}\s?>\s*{_TIME}(?!\S)")
_DAMAGED_TIMES = re.compile(r"[-\d]*:\S*\s*-->|.*-->\s*[-\d]*:")
_VOICE = re.compile(r"<v(?:\.\S+)?\s+([^>]+)>", re.IGNORECASE)
# Other words in angle brackets or braces, such as <unk>, are notes on the sound, and stay.
_MARKUP = re.compile(
    r"<rt\b.*?(</rt>|(?=</ruby>)|$)|<\s*/?\s*([biuscv]|font|ruby|lang|span|em|strong)([.\s][^>]*)?>|<\d[\d:.]+>"
    r"|\{(\\|[a-z]:)[^}]*\}|\{/?[biu]\}|[\u200e\u200f\u202a-\u202e\u2669-\u266c]",
    re.IGNORECASE,
)
_BREAK = re.compile(r"<br\s*/?>|\\N|\\h", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")
_TURN = re.compile(r"^([-\u2010-\u2014]+(?!\d)|>>+)\s*")
_NAME = re.compile(r"([^\W\d_][\w.'-]*(?: [\w.'#-]+){0,3}):(?:\s+|$)")
_SOUND = re.compile(r"^\(([^()]+)\)$")


class _Subtitle(NamedTuple):
    start: float
    end: float
    lines: list[str]
    line: int


def _seconds(hours: str, minutes: str, seconds: str, fraction: str, milliseconds: str) -> float:
    return round(
        3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or milliseconds}"), 6
    )


def _blocks(path: Path) -> Iterator[list[tuple[int, str]]]:
    """Split a file at its empty lines, and before the times of each cue, even if no empty line is there."""
    block: list[tuple[int, str]] = []
    for number, raw in raw_lines(path):
        line = raw.replace("\ufeff", "").strip()
        if raw == "\n" or _TIMES.match(line):
            # A line right before the times is the cue's number or, in WebVTT, its name.
            is_name = line and block and (len(block) == 1 or block[-1][1].isdecimal())
            yield block[:-1] if is_name and not _TIMES.match(block[-1][1]) else block
            block = []
        block += [(number, line)] if line else []
    yield block


def _cues(path: Path) -> list[_Subtitle]:
    cues: list[_Subtitle] = []
    blocks = list(filter(None, _blocks(path)))
    is_vtt = bool(blocks) and blocks[0][0][1].startswith("WEBVTT")
    for block in blocks:
        number, first = block[0]
        if times := _TIMES.match(first):
            fields = times.groups("")
            cues.append(_Subtitle(_seconds(*fields[:5]), _seconds(*fields[5:]), [], number))
        elif re.match(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)", first) or (len(block) == 1 and first.isdecimal()):
            continue
        text = block[bool(times) :]
        bad = [row for row in text if _DAMAGED_TIMES.match(row[1])]
        # Text after an empty line goes on with its cue, unless it is plainly a cue of its own.
        if not times and cues and (first.isdecimal() or (is_vtt and cues[-1].lines)):
            bad.append(block[first.isdecimal()])
        if bad:
            raise TnetError(
                f"{path}, line {bad[0][0]}: expected a cue's times, as in '00:01:02,500 --> 00:01:04,000', "
                f"and not {bad[0][1]!r:.60}"
            )
        if cues:
            cues[-1].lines.extend(line for _, line in text)
    if blocks and not (cues or is_vtt):
        raise TnetError(f"{path}: there are no subtitles in this file; save them as SRT or WebVTT")
    return cues


def _plain(line: str) -> str:
    line = _MARKUP.sub("", _BREAK.sub(" ", line))
    return _TURN.sub("", " ".join(_ENTITY.sub(lambda entity: html.unescape(entity[0]), line).split()))


def _without_repeats(texts: list[list[str]]) -> list[list[str]]:
    """Take out the line that rolling captions, such as YouTube's, repeat from the cue before."""
    repeats = [False, *(bool(lines) and lines[:1] == before[-1:] for before, lines in pairwise(texts))]
    is_rolling = 3 * sum(repeats) > max(3, len(texts)) and any(len(lines) > 1 for lines in texts)
    return [lines[repeat:] for lines, repeat in zip(texts, repeats, strict=False)] if is_rolling else texts


def load(path: Path, recording: Path | None = None) -> AnnotationFile:
    """Read subtitles. A cue with several voices stays one, since nothing tells when each of them speaks."""
    cues, tiers = _cues(path), defaultdict[str, list[Interval]](list)
    texts = _without_repeats([list(filter(None, map(_plain, cue.lines))) for cue in cues])
    # A name before a colon is the speaker if it stands out by its capitals, or if nearly every cue has one.
    named = sum(bool(lines and _NAME.match(lines[0]) and not lines[0][0].islower()) for lines in texts)
    all_named = named > max(1, 0.75 * len(texts))
    has_small_letters = any(line != line.upper() for lines in texts for line in lines)
    for cue, lines in zip(cues, texts, strict=True):
        voices = [html.unescape(name).strip() for line in cue.lines for name in _VOICE.findall(line)]
        said: list[str] = []
        for line in lines:
            name = _NAME.match(line)
            if name and (
                (all_named and not said and not voices) or (name[1].isupper() and has_small_letters)
            ):
                voices.append(name[1])
                line = line[name.end() :]
            said.append(_SOUND.sub(r"[\1]", line))
        voice = " + ".join(dict.fromkeys(voices))
        tiers[voice].append(Interval(cue.start, cue.end, " ".join(said).strip(), None, cue.line))
    return AnnotationFile(path, [Tier(voice, own, voice) for voice, own in tiers.items()], is_subtitles=True)
