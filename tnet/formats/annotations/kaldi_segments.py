"""Kaldi's `segments`, with `utterance recording start end` on each line."""

from collections.abc import Iterable, Iterator

from tnet.speech.text import one_word
from tnet.speech.types import Utterance


def write(utterances: Iterable[Utterance]) -> Iterator[str]:
    """Make a segment of every interval, in the time of its recording, so that the same wav.scp serves."""
    for utterance in utterances:
        recording = one_word(utterance.recording.id if utterance.recording else utterance.id)
        channel = f" {utterance.channel - 1}" if utterance.channel else ""  # Kaldi counts from 0
        for start, end in sorted({interval[:2] for tier in utterance.tiers.values() for interval in tier}):
            key = f"{one_word(utterance.id)}-{1000 * start:08.0f}-{1000 * end:08.0f}"
            yield f"{key} {recording} {start:.3f} {end:.3f}{channel}\n"
