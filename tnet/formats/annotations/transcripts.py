"""Transcripts as lines of `name words...`, and as JSON with the times of the words."""

import json
from collections.abc import Iterable, Iterator

from tnet.formats.annotations import timeline
from tnet.speech.text import one_word
from tnet.speech.types import Interval, Utterance


def write_lines(utterances: Iterable[Utterance]) -> Iterator[str]:
    for utterance in utterances:
        yield f"{one_word(utterance.id)} {utterance.text or ''}".rstrip() + "\n"


def word_objects(words: Iterable[Interval]) -> list[dict[str, object]]:
    """Give words as JSON has them."""
    return [
        {
            "word": word.label,
            "start": round(word.start, 3),
            "end": round(word.end, 3),
            "confidence": word.score and round(word.score, 3),
        }
        for word in words
    ]


def write_json(utterances: Iterable[Utterance]) -> Iterator[str]:
    """Write one list, with a line for each utterance."""
    yield "["
    for index, utterance in enumerate(utterances):
        words = word_objects(utterance.tiers.get("words", ()))
        yield ",\n" if index else "\n"
        names = {"name": utterance.id, "recording": timeline.recording_name(utterance, by_file=True)}
        if utterance.speaker and utterance.annotation_file:
            names["speaker"] = utterance.speaker
        yield json.dumps(names | {"text": utterance.text, "words": words}, ensure_ascii=False)
    yield "\n]\n"
