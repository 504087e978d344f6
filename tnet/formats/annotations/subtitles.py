"""Subtitles in SRT and WebVTT, written by pysubs2."""

import html
import textwrap
from collections.abc import Iterable, Iterator

from tnet.speech.types import Interval, Utterance

# Broadcasters' usual limits: two lines of 42 characters, for at most 7 seconds.
_LINE, _LONGEST, _PAUSE, _LINGER = 42, 7.0, 0.8, 0.5


def _wrapped(words: list[Interval]) -> list[str]:
    text = " ".join(word.label for word in words)
    return textwrap.wrap(text, _LINE, break_long_words=False, break_on_hyphens=False)


def _cues(utterances: Iterable[Utterance]) -> Iterator[tuple[float, float, list[str]]]:
    """Group words into cues. Utterances that overlap, as those of two channels do, stay apart."""
    cues: list[list[Interval]] = []
    for utterance in utterances:
        for index, word in enumerate(utterance.tiers.get("words", ())):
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


def write(utterances: Iterable[Utterance], form: str) -> Iterator[str]:
    """Write the tier `words` in the `form` `srt` or `vtt`."""
    import pysubs2  # only here, to spare the start of other commands

    file = pysubs2.SSAFile()
    for start, end, lines in _cues(utterances):
        text = r"\N".join(html.escape(line, quote=False) if form == "vtt" else line for line in lines)
        file.append(pysubs2.SSAEvent(round(1000 * start), round(1000 * end), text))
    yield file.to_string(form, keep_ssa_tags=True)  # or a word in braces would be dropped
