"""Finding the sentences and headings of a text, by its punctuation and its lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

_CLOSERS = "\"')\\]*_\u2018\u2019\u201c\u201d\u00bb\u00ab\u203a\u300d\u300f\uff09"
# Beside Latin marks, those of Indian scripts, Arabic, Urdu, Armenian, Ethiopic, Burmese, Khmer and Tibetan.
_MARKS = ".!?\u2026\u0964\u0965\u061f\u06d4\u0589\u1362\u1367\u104b\u17d4\u0f0d"
_UNSPACED_MARKS = "\u3002\uff01\uff1f"
_END = re.compile(f"[{_MARKS}]++[{_CLOSERS}]*+(?: \u00bb)?+(?= |$)|[{_UNSPACED_MARKS}]++[{_CLOSERS}]*+")
#: What a full stop follows without ending a sentence: an initial, a title, or a form such as `e.g`.
_ABBREVIATION = re.compile(
    r"(?:^|[ (\"\u201c])(?:[A-HJ-Z]|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}|Prof|Rev|Capt|Col|Gen"
    r"|Mme|Mlle|Sra|vs|(?:[^\W\d]\.)+[^\W\d])$"
)
_LETTER = re.compile(r"[^\W_]")
_NEAR = 12  # characters, within which an abbreviation and the next word are looked for
_WIDEST, _FULL = 120, 0.85  # characters of a wrapped line, and the share of them that make it full
_LINES_A_MARK = 10  # text with fewer marks has no punctuation to go by


def _first_letter(text: str, at: int) -> str:
    found = _LETTER.search(text, at, at + _NEAR)
    return found[0] if found else ""


def _wraps(lines: Sequence[str], ends: Sequence[int], marks: set[int]) -> Iterator[bool]:
    """Tell for each line whether the next one starts only because a word did not fit."""
    width = sorted(map(len, lines))[len(lines) * 9 // 10]
    # Where no sentence ends within a line, the lines are the author's.
    is_wrapped = width <= _WIDEST and _LINES_A_MARK * len(marks.difference(ends)) >= len(lines)
    for line, following in pairwise([*lines, ""]):
        yield is_wrapped and len(line) + len(following.partition(" ")[0]) + 1 >= _FULL * width


def sentence_spans(lines: Sequence[str]) -> list[tuple[int, int]]:
    """Find where each sentence starts and ends in the lines' words, joined by single spaces.

    A sentence ends at its mark, at an empty line, and at the end of a line that the next does not continue.
    """
    spaced = [" ".join(line.split()) for line in lines]
    if not (filled := list(filter(None, spaced))):
        return []
    text, ends = " ".join(filled), [end - 1 for end in accumulate(len(line) + 1 for line in filled)]
    marks = {
        mark.end()
        for mark in _END.finditer(text)
        if mark[0] != "." or not _ABBREVIATION.search(text, max(0, mark.start() - _NEAR), mark.start())
    }
    is_last = [not following for line, following in pairwise([*spaced, ""]) if line]
    paragraphs = {end for end, last in zip(ends, is_last, strict=True) if last}
    wraps = _wraps(filled, ends, marks)
    breaks = {end for end, is_wrap in zip(ends, wraps, strict=True) if not is_wrap}
    is_punctuated, spans, start = _LINES_A_MARK * len(marks) >= len(filled), [], 0
    # A small letter continues a sentence only where sentences start with capitals.
    capitals = sum(_first_letter(text, at).isupper() for at in (0, *marks))
    has_capitals = is_punctuated and 2 * capitals >= len(marks)
    for end in sorted(marks | breaks | paragraphs):
        goes_on = has_capitals and _first_letter(text, start).isupper() and _first_letter(text, end).islower()
        if end in paragraphs or (end in marks and end in breaks) or not goes_on:
            spans.append((start, end))
            start = end + text.startswith(" ", end)
    return spans
