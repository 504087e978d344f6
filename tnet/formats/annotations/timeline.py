"""Laying utterances on their recordings, since every timed output is about recordings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from tnet.speech.types import Interval, Recording, Utterance

_ROUNDING = 1e-6  # in seconds


def channel(utterance: Utterance) -> int | None:
    """Give the audio channel that an utterance was taken from. None is the mean of all."""
    return utterance.channel or (utterance.recording.file_channel if utterance.recording else None)


def recording_name(utterance: Utterance, by_file: bool = False) -> str:
    """Name what an utterance's times count from. With `by_file`, the sides of one call share a name."""
    recording = utterance.recording
    if recording and by_file and recording.file_id:
        return recording.file_id
    # A manifest may give a whole recording a name of its own.
    return recording.id if recording and (utterance.is_segment or utterance.channel) else utterance.id


def duration(recording: Recording, digits: int = 6) -> float:
    """Give a recording's length in seconds, rounded down."""
    return float(int(recording.duration * 10**digits + 1e-4) / 10**digits)


def main_tiers(utterance: Utterance) -> list[Sequence[Interval]]:
    """Give the tiers for a format that cannot name them: the words alone, if there are any."""
    tiers = utterance.tiers
    return [tiers["words"]] if "words" in tiers else list(tiers.values())


def by_recording(
    utterances: Iterable[Utterance], planned: Sequence[Utterance], by_file: bool = False
) -> Iterator[list[Utterance]]:
    """Give the utterances of each recording, by channel and time, as soon as the `planned` ones have come."""
    expected = Counter(recording_name(utterance, by_file) for utterance in planned)
    waiting = defaultdict[str, list[Utterance]](list)
    for utterance in utterances:
        name = recording_name(utterance, by_file)
        waiting[name].append(utterance)
        if len(waiting[name]) >= expected[name]:
            yield sorted(waiting.pop(name), key=lambda own: (channel(own) or 0, own.start))
    yield from waiting.values()


def _lanes(utterances: Sequence[Utterance], owners: Sequence[str]) -> dict[str, list[Utterance]]:
    """Put each utterance under its owner's name, which gets a number where the owner's intervals overlap."""
    lanes, ends = defaultdict[str, list[Utterance]](list), dict[str, float]()
    for utterance, owner in zip(utterances, owners, strict=True):
        intervals = list(chain.from_iterable(utterance.tiers.values()))
        name = owner
        if intervals:
            start = min(interval.start for interval in intervals) + _ROUNDING
            names = chain([owner], (f"{owner} {number}" for number in count(2)))
            name = next(name for name in names if ends.get(name, 0) <= start)
            ends[name] = max(interval.end for interval in intervals)
        lanes[name].append(utterance)
    return lanes


def merged_tiers(utterances: Sequence[Utterance]) -> dict[str, list[Interval]]:
    """Join the tiers of one recording's utterances.

    A tier holds one interval at a time. So several channels get tiers such as `channel 2 - words`, and
    speakers who talk at once get tiers such as `anna - words`.
    """
    if len(set(map(channel, utterances))) > 1:
        lanes = _lanes(utterances, [f"channel {channel(utterance) or 'mean'}" for utterance in utterances])
    else:
        lanes = _lanes(utterances, [""] * len(utterances))
        if len(lanes) > 1:
            lanes = _lanes(utterances, [utterance.speaker or "speaker" for utterance in utterances])
    tiers = defaultdict[str, list[Interval]](list)
    for lane, own in lanes.items():
        for utterance in own:
            for name, tier in utterance.tiers.items():
                tiers[f"{lane} - {name}" if lane else name] += tier
    return tiers
