"""A trained aligner, and a corpus through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from tnet.alignment.acoustic_model import AcousticModel, Calibration, Passage
from tnet.alignment.cepstra import Norm
from tnet.alignment.cutting import LONGEST, Cut, cuts
from tnet.alignment.placing import Placement, place
from tnet.alignment.preparation import CorpusCepstra
from tnet.alignment.pronouncing import NOISE, Lexicon
from tnet.alignment.quality import Quality, Status, judge
from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.topology import Topology
from tnet.speech.features import AudioSettings
from tnet.speech.frames import offsets_of, runs
from tnet.speech.text import Word
from tnet.speech.types import Interval, Utterance

_GROUP_FRAMES = 4 * LONGEST


@dataclass(frozen=True)
class Aligner:
    settings: AudioSettings
    norm: Norm
    pronouncer: Lexicon
    network: Network
    gaussians: Gaussians | None  # if they measured better than the network
    usual: Calibration


def whole_passage(speech: CorpusCepstra, index: int, pronouncer: Lexicon, norm: Norm) -> Passage:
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
            phones = [Interval(times[at], times[at + 1], label) for at, label in enumerate(labels, first)]
            yield (
                Interval(start, end, words[word].written),
                [Interval(start, end, NOISE)] if set(labels) == {NOISE} else phones,
            )


def _assembled(
    aligner: Aligner, speech: CorpusCepstra, index: int, parts: Sequence[tuple[Cut, Placement | None]]
) -> tuple[Utterance, Quality]:
    words, placed = speech.words(index), [(cut, each) for cut, each in parts if each]
    utterance, tiers = speech.utterances[index], {"words": list[Interval](), "phones": list[Interval]()}
    if not words:
        quality = Quality(0, Status.MISSING if utterance.text is None else Status.EMPTY)
    elif not placed:
        quality = Quality(0, Status.EXCESS)
    else:
        unplaced = len(words) - sum(len(cut.words) for cut, _ in placed)
        quality = judge([each for _, each in placed], aligner.usual, unplaced)
    seconds, shift = speech.seconds(index), speech.settings.frame_shift
    for cut, placement in placed:
        times = ((cut.frames.start + placement.bounds) * shift).round(3).tolist()
        times[-1] = seconds if cut.frames.stop == speech.frames[index] else times[-1]
        own = words[cut.words.start : cut.words.stop]
        for word, phones in _intervals(placement, own, times, aligner.pronouncer):
            tiers["words"].append(word.shifted(utterance.start))
            tiers["phones"] += (phone.shifted(utterance.start) for phone in phones)
    end = utterance.start + seconds
    return replace(utterance, end=end, tiers=tiers, score=quality.score, status=quality.status), quality


def align(ops: Ops, aligner: Aligner, speech: CorpusCepstra) -> Iterator[tuple[Utterance, Quality]]:
    """Give every utterance in order, with the tiers `words` and `phones`, and how well they fit."""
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
