"""The first stage of training: from a flat start to mixtures of Gaussians."""

import logging
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from tnet.alignment.acoustic_model import AcousticModel, Calibration, Passage
from tnet.alignment.cutting import LONGEST, cuts
from tnet.alignment.edges import with_true_pauses
from tnet.alignment.rough_start import by_even_pace, by_sentences
from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.graphs import StateGraph
from tnet.engine.hmm.flat_start import Labels, flat_start, refitted, unit_labels
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.observations import Norm
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import FIRST_PHONE, Topology
from tnet.speech.frames import Matrix

log = logging.getLogger(__name__)

_COMPONENTS = 4
_MIXTURE_FRAMES, _MIXTURE_ROUNDS = 240_000, (2, 4)  # a small corpus gets more rounds
_ENOUGH_FRAMES = 30_000  # for a flat start
_OPENING_FRAMES, _OPENINGS = 12_000, 8
_CALIBRATION_PASSAGES, _ROUGH_PASSAGES = 200, 40
_ROUGH_LOSS = 0.7  # of a wrong frame. Under a rough model even right ones lose more than the usual wrong one.
_LONGEST_STAY = 35  # frames, unless the corpus is sung or very slow
_LEAST_SHARE = 0.3  # of the usual fit. A passage that fits worse would teach wrong things.


def fits(topology: Topology, passage: Passage) -> bool:
    return bool(passage.words) and topology.fewest_frames(passage.words) <= len(passage.observations)


def calibrated(
    ops: Ops,
    topology: Topology,
    model: Gaussians | Network,
    passages: Sequence[Passage],
    most: int = _CALIBRATION_PASSAGES,
) -> AcousticModel:
    acoustic_model = AcousticModel(ops, topology, model, Calibration())
    acoustic_model.calibrate(passages[:: len(passages) // most + 1])
    return acoustic_model


def passages_of(acoustic_model: AcousticModel, wholes: Sequence[Passage]) -> list[Passage]:
    found = (cut.of(whole) for whole in wholes for cut in cuts(acoustic_model, whole))
    return [passage for passage in found if fits(acoustic_model.topology, passage)]


def plausible(acoustic_model: AcousticModel, passages: Sequence[Passage]) -> list[Passage]:
    """Leave out the passages whose words fit much worse than is usual."""
    usual = acoustic_model.usual
    fit = 1 - acoustic_model.losses(passages)[:, 0] / usual.wrong
    kept = [
        passage for passage, own in zip(passages, fit, strict=True) if not own < _LEAST_SHARE * usual.contrast
    ]
    return kept or list(passages)


def longest_stay(labels: Labels) -> int:
    """Count the most frames in a row that one state of a phone has."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    return int(np.diff(starts, append=len(labels))[labels[starts] >= FIRST_PHONE].max(initial=0))


def trusted_labels(
    search: Search, observations: Sequence[Matrix], graphs: Sequence[StateGraph], model: Gaussians, norm: Norm
) -> dict[int, Labels]:
    """Label the passages, except those in which one state swallows speech that has no text."""
    labels = unit_labels(search, observations, graphs, model)
    labels = {at: with_true_pauses(own, norm.energies(observations[at])) for at, own in labels.items()}
    stays = {at: longest_stay(own) for at, own in labels.items()}
    most = max(_LONGEST_STAY, 2 * np.median([*stays.values(), 0]))
    return {at: labels[at] for at in labels if stays[at] <= most} or labels


def _flat(ops: Ops, topology: Topology, passages: Sequence[Passage]) -> Gaussians:
    graphs = [topology.hmm(passage.words).graph for passage in passages]
    return flat_start(Search(ops), topology, [passage.observations for passage in passages], graphs)


def _first_passages(
    ops: Ops, topology: Topology, short: list[Passage], long: Sequence[Passage]
) -> list[Passage]:
    """Add passages of long recordings to the short ones, by whichever rough model finds more that fit."""

    def found(model: Gaussians, frames: int, wrong: float) -> list[Passage]:
        openings = [whole._replace(observations=whole.observations[:frames]) for whole in long[:_OPENINGS]]
        return short + passages_of(AcousticModel(ops, topology, model, Calibration(wrong=wrong)), openings)

    models = []
    for start in (by_sentences, by_even_pace):
        if (rough := start(Search(ops), topology, long)) and (
            passages := found(rough, _OPENING_FRAMES, _ROUGH_LOSS)
        ):
            model = _flat(ops, topology, passages)
            contrast = calibrated(ops, topology, model, passages, _ROUGH_PASSAGES).usual.contrast
            models.append((contrast * sum(len(passage.observations) for passage in passages), model))
    return found(max(models, key=itemgetter(0))[1], _ENOUGH_FRAMES, Calibration().wrong) if models else short


def train_gaussians(ops: Ops, topology: Topology, wholes: Sequence[Passage], norm: Norm) -> Gaussians | None:
    """Train mixtures from a flat start. Give None if nothing can be learnt from the utterances."""
    short = [whole for whole in wholes if len(whole.observations) <= LONGEST]
    long = [whole for whole in wholes if len(whole.observations) > LONGEST]
    passages = short
    if long and sum(len(whole.observations) for whole in short) < _ENOUGH_FRAMES:
        log.info("Gaussians: finding passages in the long recordings")
        passages = _first_passages(ops, topology, short, long)
    if not passages:
        return None
    log.info("Gaussians: from a flat start, for %d phone models", topology.phones)
    model = _flat(ops, topology, passages)
    acoustic_model = calibrated(ops, topology, model, passages, _ROUGH_PASSAGES)
    passages = plausible(acoustic_model, short + passages_of(acoustic_model, long) or passages)
    log.info("Gaussians: mixtures of %d", _COMPONENTS)
    observations = [passage.observations for passage in passages]
    graphs = [topology.hmm(passage.words).graph for passage in passages]
    for _ in range(np.clip(_MIXTURE_FRAMES // sum(map(len, observations)), *_MIXTURE_ROUNDS)):
        labels = trusted_labels(acoustic_model.search, observations, graphs, model, norm)
        model = refitted(observations, labels, topology.units, _COMPONENTS)
    return model
