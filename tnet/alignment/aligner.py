"""A trained aligner, and aligning a corpus with it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from tnet.alignment.acoustic_model import AcousticModel, Calibration, Passage
from tnet.alignment.cutting import LONGEST, Cut, cuts
from tnet.alignment.placing import Placement, place
from tnet.alignment.preparation import PreparedCorpus, PreparedUtterance
from tnet.alignment.pronouncing import NOISE, Lexicon
from tnet.alignment.quality import Quality, Status, validate
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.observations import Norm
from tnet.engine.hmm.topology import Topology
from tnet.speech.features import AudioSettings
from tnet.speech.frames import Matrix, offsets_of, runs
from tnet.speech.lexicon import LexiconEntries
from tnet.speech.text import Word
from tnet.speech.types import Interval, Utterance

log = logging.getLogger(__name__)

_GROUP_FRAMES = 4 * LONGEST


@dataclass(frozen=True)
class AlignmentModel:
    """All that an aligner.h5 holds."""

    settings: AudioSettings
    norm: Norm
    lexicon: Lexicon
    network: Network
    gaussians: Gaussians | None  # if they measured better than the network
    usual: Calibration

    def with_entries(self, entries: LexiconEntries) -> "AlignmentModel":
        """Add pronunciations, which take the place of the model's own for the same words."""
        if self.lexicon.entries is None:
            raise TnetError(
                "the model was trained on letters, so it has no use for phones; leave out --lexicon"
            )
        used = Lexicon(entries).used(list(entries))
        strange = sorted(set(used) - set(self.lexicon.phones))
        if 2 * len(strange) > len(used):
            raise TnetError(
                f"the model knows few of these phones, and not {strange[0]!r}; use the model's own"
            )
        if strange:
            log.warning(
                "warning: the model never met the phones %s, so any speech fits them", " ".join(strange)
            )
        return replace(self, lexicon=Lexicon(self.lexicon.entries | entries, self.lexicon.phones))


def whole_passage(observations: Matrix, words: Sequence[Word], lexicon: Lexicon) -> Passage:
    encode = cache(lexicon.encode)
    return Passage(observations, [encode(word.spelling) for word in words])


def _intervals(
    placement: Placement, words: Sequence[Word], times: Sequence[float], lexicon: Lexicon
) -> Iterator[tuple[Interval, list[Interval]]]:
    """Give each word with its phones."""
    for (word, choice), run in groupby(enumerate(placement.places.tolist()), lambda row: row[1][:2]):
        if choice >= 0:
            first, labels = next(run)[0], list(lexicon.pronunciations(words[word].spelling))[choice]
            start, end = times[first], times[first + len(labels)]
            phones = [Interval(times[at], times[at + 1], label) for at, label in enumerate(labels, first)]
            yield (
                Interval(start, end, words[word].written),
                [Interval(start, end, NOISE)] if set(labels) == {NOISE} else phones,
            )


def _quality(
    model: AlignmentModel, item: PreparedUtterance, words: int, placed: Sequence[tuple[Cut, Placement]]
) -> Quality:
    if not words:
        return Quality(0, Status.MISSING if item.utterance.text is None else Status.EMPTY)
    if not placed:
        return Quality(0, Status.SILENT if item.is_silent else Status.EXCESS)
    unplaced = words - sum(len(cut.words) for cut, _ in placed)
    return validate([placement for _, placement in placed], model.usual, unplaced)


def _assembled(
    model: AlignmentModel,
    item: PreparedUtterance,
    words: Sequence[Word],
    placed: Sequence[tuple[Cut, Placement]],
) -> tuple[Utterance, Quality]:
    utterance, tiers = item.utterance, {"words": list[Interval](), "phones": list[Interval]()}
    seconds = int(utterance.duration * 1e6 + 1e-4) / 1e6  # rounded down to what a TextGrid holds
    for cut, placement in placed:
        times = ((cut.frames.start + placement.bounds) * model.settings.frame_shift).round(3).tolist()
        times[-1] = seconds if cut.frames.stop == item.frames else times[-1]
        own = words[cut.words.start : cut.words.stop]
        for word, phones in _intervals(placement, own, times, model.lexicon):
            tiers["words"].append(word.shifted(utterance.start))
            tiers["phones"] += (phone.shifted(utterance.start) for phone in phones)
    quality = _quality(model, item, len(words), placed)
    return replace(utterance, tiers=tiers, score=quality.score, status=quality.status.value), quality


def align(ops: Ops, model: AlignmentModel, prepared: PreparedCorpus) -> Iterator[tuple[Utterance, Quality]]:
    """Give every utterance in order, with the tiers `words` and `phones`, and how well they fit."""
    topology = Topology(len(model.lexicon.phones))
    acoustic_model = AcousticModel(ops, topology, model.gaussians or model.network, model.usual)
    for first, end in runs(offsets_of([item.frames for item in prepared.items]), _GROUP_FRAMES):
        results, passages = [], []
        for item in prepared.items[first:end]:
            words, placed = prepared.words(item.utterance), list[tuple[Cut, Placement]]()
            results.append((item, words, placed))
            if words and not item.is_silent:
                whole = whole_passage(model.norm.observations(*prepared.cepstra(item)), words, model.lexicon)
                passages += [(cut.of(whole), cut, placed) for cut in cuts(acoustic_model, whole)]
        for start, stop in runs(offsets_of([len(cut.frames) for _, cut, _ in passages]), _GROUP_FRAMES):
            placements = place(acoustic_model, [passage for passage, _, _ in passages[start:stop]])
            for (_, cut, placed), placement in zip(passages[start:stop], placements, strict=True):
                placed += [(cut, placement)] if placement else []
        yield from (_assembled(model, *result) for result in results)
