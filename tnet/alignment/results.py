"""Putting an utterance's passages together: its tiers, its sentences, and the status of each."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from tnet.alignment.preparation import PreparedUtterance
from tnet.alignment.quality import Quality, Status
from tnet.alignment.script import Script
from tnet.speech.types import Interval, Utterance

_LONGEST_SECONDS, _MOST_WORDS = 40, 150  # a longer sentence is given in the parts between its pauses


class Stretch(NamedTuple):
    """A passage with its times, which count from the start of the utterance."""

    start: float
    end: float
    words: range
    tiers: dict[str, list[Interval]]
    evidence: Any  # what the model's judge goes by


#: Gives the quality of some parts by their evidence, and by the count of words that are in none of them.
Judge = Callable[[Sequence[Any], int], Quality]


class Sentence(NamedTuple):
    utterance: Utterance  # a segment, with some of the pauses around the words
    quality: Quality
    written: list[str]  # for each of its timed words, the text up to the next


class Aligned(NamedTuple):
    utterance: Utterance
    quality: Quality
    sentences: list[Sentence]


def _spans(script: Script, parts: Sequence[Stretch]) -> Iterator[tuple[range, Sequence[Stretch]]]:
    """Give each sentence's words with its parts, among which are those without words."""
    starts = [sentence.start for sentence in script.sentences]
    said = (at for at, part in enumerate(parts) if part.words)
    by_sentence = groupby(said, lambda at: bisect_right(starts, parts[at].words.start) - 1)
    places = {number: list(own) for number, own in by_sentence}
    for number, sentence in enumerate(script.sentences):
        own = parts[places[number][0] : places[number][-1] + 1] if number in places else []
        if not own or (own[-1].end - own[0].start <= _LONGEST_SECONDS and len(sentence) <= _MOST_WORDS):
            yield sentence, own
            continue
        pieces = {part.words: [part] for part in own if part.words}
        bounds = {
            sentence.start,
            sentence.stop,
            *(end for words in pieces for end in (words.start, words.stop)),
        }
        yield from ((range(*span), pieces.get(range(*span), [])) for span in pairwise(sorted(bounds)))


def _filled(
    utterance: Utterance, parts: Sequence[Stretch], names: Sequence[str], quality: Quality
) -> Utterance:
    tiers = {name: [interval for part in parts for interval in part.tiers[name]] for name in names}
    return replace(utterance, tiers=tiers, score=quality.score, status=quality.status.value)


def assembled(
    item: PreparedUtterance, script: Script, parts: Sequence[Stretch], names: Sequence[str], judge: Judge
) -> Aligned:
    """Fill in an utterance from its parts, which have the tiers with these `names`."""

    def judged(words: int, own: Sequence[Stretch]) -> Quality:
        return judge([part.evidence for part in own], words - sum(len(part.words) for part in own))

    utterance, sentences = item.utterance, []
    for tier in (tier for part in parts for tier in part.tiers.values() if utterance.start):
        tier[:] = [interval.shifted(utterance.start) for interval in tier]
    if not script.words:
        whole = Quality(0, Status.MISSING if utterance.text is None else Status.EMPTY)
    elif not parts:
        whole = Quality(0, Status.SILENT if item.is_silent else Status.EXCESS)
    else:
        whole = judged(len(script.words), parts)
    for number, (words, own) in enumerate(_spans(script, parts), 1):
        if len(own) == len(parts) and len(words) == len(script.words):
            quality = whole
        else:
            quality = judged(len(words), own) if own else Quality(0, Status.NOT_SAID)
        text = script.written(words).strip()
        segment = replace(utterance, id=f"{utterance.id}-{number:04}", text=text, lines=())
        if own:
            segment = replace(
                segment, start=utterance.start + own[0].start, end=utterance.start + own[-1].end
            )
        written = [script.written(range(word, word + 1)) for part in own for word in part.words]
        sentences.append(Sentence(_filled(segment, own, names, quality), quality, written))
    return Aligned(_filled(utterance, parts, names, whole), whole, sentences)
