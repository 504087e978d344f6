"""Finding each speaker's channel, in a recording that has a microphone for each."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.speech.types import Recording, Utterance

log = logging.getLogger(__name__)

_STEP = 0.1  # seconds
_ENOUGH = 200  # steps of a speaker alone
_APART = 4  # times the power of the next channel; a stereo microphone's channels are closer


def _powers(recording: Recording, steps: int) -> NDArray[np.float32]:
    """Give each channel's power in each of the first steps."""
    size, found = round(_STEP * recording.sample_rate), []
    with recording.source.opened() as reader:
        held = np.zeros((0, recording.channels), np.float32)
        for block in reader.blocks():
            held = np.concatenate([held, block])
            ready, held = np.split(held, [len(held) // size * size])
            found.append(np.ascontiguousarray(ready.T).reshape(recording.channels, -1, size).var(axis=2).T)
            if (steps := steps - len(found[-1])) <= 0:
                break
    return np.concatenate([held[:0], *found])


def _channels(utterances: Sequence[Utterance]) -> dict[str | None, int]:
    recording, steps = utterances[0].audio, dict[str | None, set[int]]()
    if recording.channels == 1:
        return {}
    for utterance in utterances:
        end = min(utterance.end or 0, utterance.start + _ENOUGH * _STEP * 10)
        steps.setdefault(utterance.speaker, set()).update(
            range(int(utterance.start / _STEP), int(end / _STEP))
        )
    alone = {
        speaker: sorted(own.difference(*(other for other in steps.values() if other is not own)) or own)[
            :_ENOUGH
        ]
        for speaker, own in steps.items()
    }
    powers = _powers(recording, max(max(own, default=0) for own in alone.values()) + 1)
    levels = {
        speaker: powers[[step for step in own if step < len(powers)]].sum(axis=0)
        for speaker, own in alone.items()
    }
    if not any(level.max() > _APART * np.sort(level)[-2] for level in levels.values()):
        return {}
    return {speaker: int(level.argmax()) + 1 for speaker, level in levels.items()}


def on_own_channels(utterances: list[Utterance]) -> list[Utterance]:
    """Give one recording's utterances the channel on which their speaker is loudest, if that is clear.

    Text without a speaker may be anybody's, so it keeps the mean.
    """
    with suppress(TnetError):  # bad audio is told later, with all other
        named = [utterance for utterance in utterances if utterance.speaker and utterance.channel is None]
        if named and (channels := _channels(named)):
            shown = ", ".join(f"{speaker} on channel {channel}" for speaker, channel in channels.items())
            log.info("%s: %s", named[0].audio.source, shown)
            return [replace(own, channel=channels.get(own.speaker, own.channel)) for own in utterances]
    return utterances
