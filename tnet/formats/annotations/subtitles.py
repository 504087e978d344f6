"""Writing what a recogniser heard: as text, a CTM, JSON or subtitles."""

import html
import json
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.base.files import write_text
from tnet.base.kinds import FileKind
from tnet.formats.annotations import ctm
from tnet.formats.annotations.writing import distinct
from tnet.formats.labels.segments import one_word

SUBTITLES = (".srt", ".vtt")
# Broadcasters' usual limits: two lines of 42 characters, for at most 7 seconds.
_LINE, _LONGEST, _PAUSE, _LINGER = 42, 7.0, 0.8, 0.5


class TimedWord(NamedTuple):
    word: str
    start: float  # in seconds
    end: float
    confidence: float


class Transcription(NamedTuple):
    name: str
    words: list[TimedWord]
    speaker: str | None = None
    reference: str | None = None  # what was really said
    channel: int = 1

    @property
    def text(self) -> str:
        return " ".join(each.word for each in self.words)


def text_lines(found: Iterable[Transcription]) -> Iterator[str]:
    return (f"{one_word(each.name)} {each.text}".rstrip() for each in distinct(found, one_word))


def _ctm_lines(found: Iterable[Transcription]) -> Iterator[str]:
    for each in distinct(found, one_word):
        for word, start, end, confidence in each.words:
            yield " ".join([*ctm.as_words((each.name, each.channel, start, end, word)), f"{confidence:.3f}"])


def _json_lines(found: Iterable[Transcription]) -> Iterator[str]:
    """One list, with a line for each utterance."""
    waiting = "["
    for each in found:
        words = [TimedWord(word, *(round(x, 3) for x in numbers))._asdict() for word, *numbers in each.words]
        yield waiting if waiting == "[" else f"{waiting},"
        waiting = json.dumps({"name": each.name, "text": each.text, "words": words}, ensure_ascii=False)
    yield from (waiting, "]")


def _wrapped(words: list[TimedWord]) -> list[str]:
    text = " ".join(each.word for each in words)
    return textwrap.wrap(text, _LINE, break_long_words=False, break_on_hyphens=False)


def _cues(found: Iterable[Transcription]) -> Iterator[tuple[float, float, list[str]]]:
    """Utterances that overlap, as those of two channels do, keep their words apart."""
    cues: list[list[TimedWord]] = []
    for each in found:
        for index, word in enumerate(each.words):
            if (
                not index
                or word.start - cues[-1][-1].end > _PAUSE
                or word.end - cues[-1][0].start > _LONGEST - _LINGER
                or len(_wrapped([*cues[-1], word])) > 2
            ):
                cues.append([])
            cues[-1].append(word)
    cues.sort(key=lambda cue: cue[0].start)
    for index, cue in enumerate(cues, 1):
        following = cues[index][0].start if index < len(cues) else 0
        yield cue[0].start, min(max(following, cue[-1].end), cue[-1].end + _LINGER), _wrapped(cue)


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _srt_lines(found: Iterable[Transcription]) -> Iterator[str]:
    for number, (start, end, lines) in enumerate(_cues(found), 1):
        yield from (str(number), f"{_clock(start)} --> {_clock(end)}".replace(".", ","), *lines, "")


def _vtt_lines(found: Iterable[Transcription]) -> Iterator[str]:
    yield "WEBVTT\n"
    for start, end, lines in _cues(found):
        yield from (f"{_clock(start)} --> {_clock(end)}", *(html.escape(each, False) for each in lines), "")


Layout = Callable[[Iterable[Transcription]], Iterator[str]]
_LAYOUTS: dict[str, Layout] = {
    ".txt": text_lines,
    ".ctm": _ctm_lines,
    ".json": _json_lines,
    ".srt": _srt_lines,
    ".vtt": _vtt_lines,
}


def layout_of(path: Path) -> Layout:
    if path.suffix.lower() not in _LAYOUTS:
        raise TnetError(f"{path}: the name does not tell the format; end it in one of {', '.join(_LAYOUTS)}")
    return _LAYOUTS[path.suffix.lower()]


def write(found: Iterable[Transcription], path: Path) -> None:
    write_text(path, (f"{line}\n" for line in layout_of(path)(found)), FileKind.TEXT)
