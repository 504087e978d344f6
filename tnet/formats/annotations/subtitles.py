"""Subtitles in SRT and WebVTT, written by pysubs2."""

import html
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from tnet.speech.types import Interval, Utterance

# Broadcasters' usual limits: two lines of 42 characters, for at most 7 seconds.
_LINE, _LONGEST, _PAUSE, _LINGER = 42, 7.0, 0.8, 0.5
_LONGEST_WORD = 8  # in characters of a script without spaces; more of them are a phrase


@dataclass
class _Cue:
    start: float
    end: float
    lines: list[str]
    voice: str | None

    def add(self, piece: Interval, space: str) -> bool:
        """Add a word or a part of one, and tell whether it fitted."""
        if piece.start - self.end > _PAUSE or piece.end - self.start > _LONGEST - _LINGER:
            return False
        if len(self.lines[-1] + space + piece.label) <= _LINE:
            self.lines[-1] += space + piece.label
        elif len(self.lines) == 1:
            self.lines.append(piece.label)
        else:
            return False
        self.end = piece.end
        return True


def _pieces(word: Interval, utterance: Utterance) -> list[Interval]:
    """Split a word that is too long into letters. They share its time evenly, unless theirs is known."""
    timed, is_slow = utterance.tiers.get("characters", ()), word.end - word.start > _LONGEST - _LINGER
    first, end = (bisect_left(timed, time, key=attrgetter("start")) for time in word[:2])
    letters = list(timed[first:end])
    if "".join(letter.label for letter in letters).casefold() != word.label.casefold():
        letters = []
    if not is_slow and len(word.label) <= (_LONGEST_WORD if letters else _LINE):
        return [word]
    if not letters:
        step = (word.end - word.start) / max(1, len(word.label))
        letters = [
            Interval(at * step, (at + 1) * step, sign).shifted(word.start)
            for at, sign in enumerate(word.label)
        ]
    pieces: list[Interval] = []
    for letter in letters:
        if pieces and unicodedata.category(letter.label[0])[0] == "M":  # a mark stays with its letter
            letter = letter._replace(start=pieces[-1].start, label=pieces.pop().label + letter.label)
        pieces.append(letter)
    return pieces


def _cues(utterances: Iterable[Utterance]) -> Iterator[_Cue]:
    """Group words into cues. Utterances that overlap, as those of two channels do, stay apart."""
    cues: list[_Cue] = []
    for utterance in utterances:
        earlier = len(cues)
        for word in utterance.tiers.get("words", ()):
            for index, piece in enumerate(_pieces(word, utterance)):
                if len(cues) == earlier or not cues[-1].add(piece, "" if index else " "):
                    cues.append(_Cue(piece.start, piece.end, [piece.label], utterance.speaker))
    cues.sort(key=attrgetter("start"))
    for index, cue in enumerate(cues, 1):
        following = cues[index].start if index < len(cues) else 0
        yield replace(cue, end=min(max(following, cue.end), cue.end + _LINGER, cue.start + _LONGEST))


def write(utterances: Iterable[Utterance], form: str) -> Iterator[str]:
    """Write the tier `words` in the `form` `srt` or `vtt`. WebVTT names the voices, if there are several."""
    import pysubs2  # only here, to spare the start of other commands

    file, cues = pysubs2.SSAFile(), list(_cues(utterances))
    names_voices = form == "vtt" and len({cue.voice for cue in cues}) > 1
    for cue in cues:
        text = r"\N".join(html.escape(line, quote=False) if form == "vtt" else line for line in cue.lines)
        voice = f"<v {html.escape(cue.voice, quote=False)}>" if names_voices and cue.voice else ""
        file.append(pysubs2.SSAEvent(round(1000 * cue.start), round(1000 * cue.end), voice + text))
    yield file.to_string(form, keep_ssa_tags=True)  # or a word in braces would be dropped
