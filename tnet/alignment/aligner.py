"""A trained aligner, and a corpus through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import NamedTuple

from tnet.alignment.acoustics import AcousticModel, Calibration, Passage
from tnet.alignment.cepstra import Norm
from tnet.alignment.cutting import LONGEST, Cut, cuts
from tnet.alignment.placing import Placement, place
from tnet.alignment.pronouncing import NOISE, Lexicon
from tnet.alignment.speech import Speech
from tnet.alignment.verdicts import Quality, Status, judge
from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.topology import Topology
from tnet.formats.annotations.textgrid import Interval
from tnet.speech.features import AudioSettings
from tnet.speech.frames import offsets_of, runs
from tnet.speech.text import Word

_GROUP_FRAMES = 4 * LONGEST


@dataclass(frozen=True)
class Aligner:
    settings: AudioSettings
    norm: Norm
    pronouncer: Lexicon
    network: Network
    gaussians: Gaussians | None  # if they measured better than the network
    usual: Calibration


class Aligned(NamedTuple):
    utterance: int
    verdict: Quality
    words: list[Interval]
    phones: list[Interval]


def whole_passage(speech: Speech, index: int, pronouncer: Lexicon, norm: Norm) -> Passage:
    numbered = cache(pronouncer.numbered)
    words = [numbered(word.spelling) for word in speech.words(index)]
    return Passage(speech.observations(index, norm), words)


def _intervals(
    placement: Placement, words: Sequence[Word], times: Sequence[float], pronouncer: Lexicon
) -> Iterator[tuple[Interval, list[Interval]]]:
    """Each word with its phones."""
    for (word, choice), run in groupby(enumerate(placement.places.tolist()), lambda row: row[1][:2]):
        if choice >= 0:
            first, labels = next(run)[0], list(pronouncer.pronunciations(words[word].spelling))[choice]
            start, end = times[first], times[first + len(labels)]
            phones = [(times[at], times[at + 1], label) for at, label in enumerate(labels, first)]
            yield (
                (start, end, words[word].written),
                [(start, end, NOISE)] if set(labels) == {NOISE} else phones,
            )


def _assembled(
    aligner: Aligner, speech: Speech, index: int, parts: Sequence[tuple[Cut, Placement | None]]
) -> Aligned:
    words, placed = speech.words(index), [(cut, each) for cut, each in parts if each]
    if not words:
        return Aligned(
            index, Quality(0, Status.MISSING if speech.texts[index] is None else Status.EMPTY), [], []
        )
    if not placed:
        return Aligned(index, Quality(0, Status.EXCESS), [], [])
    unplaced = len(words) - sum(len(cut.words) for cut, _ in placed)
    found = Aligned(index, judge([each for _, each in placed], aligner.usual, unplaced), [], [])
    seconds, shift = speech.seconds(index), speech.settings.seconds_a_frame
    for cut, placement in placed:
        times = ((cut.frames.start + placement.bounds) * shift).round(3).tolist()
        times[-1] = seconds if cut.frames.stop == speech.frames[index] else times[-1]
        own = words[cut.words.start : cut.words.stop]
        for word, phones in _intervals(placement, own, times, aligner.pronouncer):
            found.words.append(word)
            found.phones.extend(phones)
    return found


def align(ops: Ops, aligner: Aligner, speech: Speech) -> Iterator[Aligned]:
    """Every utterance, in order."""
    topology = Topology(len(aligner.pronouncer.phones))
    acoustics = AcousticModel(ops, topology, aligner.gaussians or aligner.network, aligner.usual)
    for first, end in runs(offsets_of(speech.frames), _GROUP_FRAMES):
        wholes = {at: whole_passage(speech, at, aligner.pronouncer, aligner.norm) for at in range(first, end)}
        found = [(at, cut) for at, each in wholes.items() if each.words for cut in cuts(acoustics, each)]
        parts: dict[int, list[tuple[Cut, Placement | None]]] = {at: [] for at in wholes}
        for start, stop in runs(offsets_of([len(cut.frames) for _, cut in found]), _GROUP_FRAMES):
            placements = place(acoustics, [cut.of(wholes[at]) for at, cut in found[start:stop]])
            for (at, cut), placement in zip(found[start:stop], placements, strict=True):
                parts[at].append((cut, placement))
        yield from (_assembled(aligner, speech, at, own) for at, own in parts.items())
