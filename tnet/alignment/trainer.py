"""Training an aligner: Gaussians, then a network on their labels, and the choice between the two."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tnet.alignment.acoustic_model import Calibration, Passage
from tnet.alignment.aligner import AlignmentModel
from tnet.alignment.cutting import LONGEST, is_one_passage
from tnet.alignment.gaussian_stage import (
    calibrated,
    fits,
    passages_of,
    train_gaussians,
    trusted_labels,
)
from tnet.alignment.network_stage import train_network
from tnet.alignment.preparation import PreparedCorpus, PreparedUtterance
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.quality import LEAST_CONTRAST
from tnet.alignment.screening import screened
from tnet.alignment.script import Pronouncer, spoken_vocabulary
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.base.files import atomic_write
from tnet.engine.hmm.flat_start import refitted
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.observations import Norm, fitted_observations, mean_of
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import Topology

log = logging.getLogger(__name__)

_MOST_FRAMES = 1_080_000  # three hours, which is plenty for so small a model
_FEW_FRAMES = 18_000
_PICKED, _LEFT_OUT = 0.1, 0.4  # if all words are in long recordings, and if none of them was found
_HELD_OUT = 10  # one passage in so many


def _sample(prepared: PreparedCorpus, seed: int) -> list[PreparedUtterance]:
    """Draw the utterances to learn from."""
    shuffled = (prepared.items[at] for at in np.random.default_rng(seed).permutation(len(prepared.items)))
    order = [item for item in shuffled if prepared.script(item.utterance).words and not item.is_silent]
    if not order:
        raise TnetError(f"{prepared.corpus.name}: every recording with a transcript is silent; check them")
    return order[: np.searchsorted(np.cumsum([item.frames for item in order]), _MOST_FRAMES) + 1]


def _gaussians(ops: Ops, topology: Topology, wholes: Sequence[Passage], norm: Norm, saved: Path) -> Gaussians:
    if saved.exists():
        return Gaussians(np.load(saved))
    if not (topology.phones and (gaussians := train_gaussians(ops, topology, wholes, norm))):
        raise TnetError(
            "no utterance can be learnt from, as each has more text than fits its sound, no word with a "
            "pronunciation, or no sentence that can be found; check that the transcripts and the lexicon "
            "belong to these recordings, and else add short utterances or give a --model"
        )
    with atomic_write(saved) as draft:
        np.save(draft, gaussians.coefficients)
    return gaussians


def _network_is_better(by_network: Calibration, by_gaussians: Calibration) -> bool:
    better = by_network.contrast >= by_gaussians.contrast
    log.info(
        "fit of held-out transcripts: %.2f by the Gaussians and %.2f by the network, so the %s kept",
        by_gaussians.contrast,
        by_network.contrast,
        "network is" if better else "Gaussians are",
    )
    return better


def _gain_by_picking(wholes: Sequence[Passage], passages: Sequence[Passage]) -> float:
    """Estimate the contrast that passages have merely because they were sought out in loose text."""
    words = sum(len(whole.words) for whole in wholes)
    long = sum(len(whole.words) for whole in wholes if len(whole.observations) > LONGEST)
    left_out = words - sum(len(passage.words) for passage in passages)
    return (_PICKED * long + _LEFT_OUT * left_out) / words


def train_model(
    ops: Ops, prepared: PreparedCorpus, lexicon: Lexicon, work: Path, seed: int
) -> AlignmentModel:
    """Train an aligner. What an interrupted run has left in the folder `work` is taken up."""
    chosen, mean = _sample(prepared, seed), mean_of(np.sum([*prepared.speaker_sums.values()], 0))
    observations, deviations = fitted_observations(list(map(prepared.cepstra, chosen)), mean)
    norm, scripts = Norm(mean, deviations), [prepared.script(item.utterance) for item in chosen]
    written = Counter(word.spelling for script in scripts for word in script.words)
    lexicon = lexicon.trained_on(spoken_vocabulary(written, lexicon, prepared.language).elements())
    topology = Topology(len(lexicon.phones))
    wholes = map(Pronouncer.of(lexicon, prepared.language).passage, observations, scripts)
    usable = [whole for whole in wholes if fits(topology, whole)]
    gaussians = _gaussians(ops, topology, usable, norm, work / "gaussians.npy")
    if (frames := sum(len(whole.observations) for whole in usable)) < _FEW_FRAMES:
        log.warning(
            "warning: %.0f s is little to learn from, so the times are rough; "
            "add recordings, or give a --model",
            frames * prepared.settings.frame_shift,
        )
    passages = usable
    if not all(map(is_one_passage, usable)):
        short = [whole for whole in usable if len(whole.observations) <= LONGEST]
        passages = passages_of(calibrated(ops, topology, gaussians, short), usable)

    observations = [passage.observations for passage in passages]
    graphs = [topology.hmm(passage.words).graph for passage in passages]
    labels = trusted_labels(Search(ops), observations, graphs, gaussians, norm)
    if not labels:
        raise TnetError(
            "no sentence of the transcripts was found in the recordings; check that they belong together"
        )
    sound, contrast = screened(ops, topology, passages, labels)
    contrast -= _gain_by_picking(usable, passages)
    held = sound[_HELD_OUT - 1 :: _HELD_OUT] or sound[-1:]
    learnt = sorted(set(sound) - set(held)) or held
    train, valid = ([(observations[at], labels[at]) for at in part] for part in (learnt, held))
    network = train_network(ops, train, valid, lexicon.phones, norm, work, seed)
    # For a fair comparison, the Gaussians too must not have seen the held-out passages.
    rival = refitted(observations, {at: labels[at] for at in learnt}, topology.units, gaussians.components)
    by_network, by_gaussians = (
        calibrated(ops, topology, model, [passages[at] for at in held]).usual for model in (network, rival)
    )
    kept, usual = (
        (None, by_network) if _network_is_better(by_network, by_gaussians) else (rival, by_gaussians)
    )
    if contrast < LEAST_CONTRAST:  # then the held-out passages fit only because they were picked for it
        usual = usual._replace(right=(1 - contrast) * usual.wrong)
    if usual.contrast < LEAST_CONTRAST:
        log.warning(
            "warning: the transcripts fit hardly better than random ones, so no utterance will be ok; check "
            "that each is the whole text of its own recording, and else add recordings or give a --model"
        )
    return AlignmentModel(prepared.settings, norm, lexicon, network, kept, usual)
