"""Laying utterances on their recordings, since every timed output is about recordings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from tnet.formats.annotations.document import AnnotationFile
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
            names = chain([owner], (f"{owner or 'speaker'} {number}" for number in count(2)))
            name = next(name for name in names if ends.get(name, 0) <= start)
            ends[name] = max(interval.end for interval in intervals)
        lanes[name].append(utterance)
    return lanes


def lanes(utterances: Sequence[Utterance], source: AnnotationFile | None) -> dict[str, list[Utterance]]:
    """Group one recording's utterances under the names that their tiers begin with.

    A tier holds one interval at a time. So the speakers of the `source` get tiers such as `anna - words`, as
    do other speakers who talk at once, and several channels get tiers such as `channel 2 - words`.
    """
    if source:
        speakers = {tier.name: tier.speaker for tier in source.tiers}
        owners = [
            speakers.get((utterance.origin and utterance.origin.tier) or "", "") for utterance in utterances
        ]
        order = [*speakers.values(), ""]
        places = sorted(range(len(owners)), key=lambda at: (order.index(owners[at]), utterances[at].start))
        return _lanes([utterances[at] for at in places], [owners[at] for at in places])
    if len(set(map(channel, utterances))) > 1:
        return _lanes(utterances, [f"channel {channel(utterance) or 'mean'}" for utterance in utterances])
    found = _lanes(utterances, [""] * len(utterances))
    if len(found) > 1:
        found = _lanes(utterances, [utterance.speaker or "speaker" for utterance in utterances])
    return found
