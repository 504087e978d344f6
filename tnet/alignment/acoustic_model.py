"""How well each unit fits each frame, by Gaussians or by a network, on one scale for both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.search import Scorer, Search
from tnet.engine.hmm.topology import FILLER, FIRST_PHONE, PAUSE, Hmm, Pronunciations, Topology
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder
from tnet.speech.frames import Matrix, offsets_of, runs

_LEAST_PRIOR = 0.05  # of the mean one. Dividing by less would favour units that were hardly trained.
# What a frame costs, as a share of what it costs under a wrong transcript.
_EXTRA_COST, _UNKNOWN_COST = 0.6, 0.35
_WRONG_NATS = 7.0  # what such a frame weighs against a pronunciation's or a pause's log probability
_EXTRA_WEIGHT = -6 * _WRONG_NATS  # of starting on speech that is not in the words
_USUAL_WRONG, _LEAST_WRONG = 0.5, 0.05  # the first serves until a model has been measured
_GROUP_FRAMES = 1 << 14


class Passage(NamedTuple):
    """An utterance, or a part of a long one."""

    observations: Matrix
    words: Sequence[Pronunciations]
    starts: Sequence[int] = (0,)  # the first word of each sentence
    clauses: Sequence[int] = ()  # the words after any punctuation, before which a pause is likely


def decoys(passages: Sequence[Passage]) -> list[Passage]:
    """Give the passages wrong transcripts, by drawing their phones at random."""
    random = np.random.default_rng(0)
    phones = [phone for passage in passages for word in passage.words for phone in word[0][0] if phone >= 0]
    bag = np.array(phones or [0])
    return [
        passage._replace(
            words=[[(random.choice(bag, len(word[0][0])).tolist(), 0.0)] for word in passage.words]
        )
        for passage in passages
    ]


class Calibration(NamedTuple):
    """What is usual for a model: the loss of a frame of speech under a right transcript and a wrong one."""

    right: float = 0.0
    wrong: float = _USUAL_WRONG
    frames_a_phone: float = 0.0

    @classmethod
    def of(cls, right: NDArray[np.float64], wrong: NDArray[np.float64]) -> "Calibration":
        """Measure what is usual, from the `losses` of some passages and of their `decoys`."""
        right, wrong = (found[np.isfinite(found[:, 0])] for found in (right, wrong))
        if not (len(right) and len(wrong)):
            return cls()
        loss, frames = np.median(right, 0).tolist()
        worse = float(np.median(wrong[:, 0]))
        return cls(loss + max(0, _LEAST_WRONG - worse), max(worse, _LEAST_WRONG), frames)

    @property
    def contrast(self) -> float:
        """1 if right transcripts fit perfectly, and 0 if they fit no better than wrong ones."""
        return 1 - self.right / self.wrong


class AcousticModel:
    """Scores the units of an HMM in each frame.

    A score is minus the unit's loss against the frame's best unit, so it is 0 at most. It is divided by the
    passage's spread of losses, because a strange voice or room narrows that spread and would move every
    threshold. One further column, the last, is for phones without a model.
    """

    def __init__(self, ops: Ops, topology: Topology, model: Gaussians | Network, usual: Calibration) -> None:
        self.topology, self.model, self.usual, self.search = topology, model, usual, Search(ops)
        if isinstance(model, Network):
            assert model.priors is not None
            logits = Network(model.layers[:-1])
            self._forwarder = Forwarder(logits, Weights(ops, logits))
            self._log_priors = np.log(
                np.maximum(model.priors, _LEAST_PRIOR / topology.units), dtype=np.float32
            )

    def _likelihoods(self, observations: Sequence[Matrix]) -> Sequence[Matrix]:
        if isinstance(self.model, Gaussians):
            return list(map(self.model, observations))
        offsets = offsets_of(list(map(len, observations)))
        return np.split(
            self._forwarder(np.concatenate(observations), offsets) - self._log_priors, offsets[1:-1]
        )

    def _relative(self, likelihoods: Matrix) -> Matrix:
        phones, pause = likelihoods[:, FIRST_PHONE:], likelihoods[:, PAUSE]
        speech = phones.max(1)
        sampled = phones[speech > pause if (speech > pause).any() else slice(None)][::3]
        spread = max(1e-3, (sampled.max(1) - np.median(sampled, 1)).mean()) if len(sampled) else 1
        scores = np.column_stack([likelihoods, speech])
        scores[:, FILLER] = speech
        scores = (scores - np.maximum(speech, pause)[:, None]) / np.float32(spread)
        scores[:, FILLER] -= _EXTRA_COST * self.usual.wrong
        scores[:, -1] -= _UNKNOWN_COST * self.usual.wrong
        return np.asarray(scores, np.float32)

    def scores(self, observations: Sequence[Matrix]) -> list[Matrix]:
        found: list[Matrix] = []
        for first, end in runs(offsets_of(list(map(len, observations))), _GROUP_FRAMES):
            found += map(self._relative, self._likelihoods(observations[first:end]))
        return found

    def hmm(self, words: Sequence[Pronunciations], extra: bool = True, **options: Any) -> Hmm:
        """Build an HMM, with the options of `Topology.hmm`. `extra` allows speech beside the words."""
        hmm = self.topology.hmm(words, _EXTRA_WEIGHT if extra else None, **options)
        hmm.graph.units[(hmm.graph.units == FILLER) & (hmm.places[:, 1] >= 0)] = self.topology.units
        return hmm

    def best_paths(self, scores: Sequence[Matrix], hmms: Sequence[Hmm]) -> dict[int, NDArray[np.int32]]:
        """Find each frame's state, for the passages that have a path."""
        outcomes = self.search.best_paths(scores, [hmm.graph for hmm in hmms], self.scaled(_WRONG_NATS))
        return {
            outcome.utterance: outcome.values for outcome in outcomes if np.isfinite(outcome.log_likelihood)
        }

    def scaled(self, nats: float) -> Scorer:
        """Scale the scores so that a frame under a wrong transcript costs this much."""
        return lambda scores: scores * np.float32(nats / self.usual.wrong)

    def losses(self, passages: Sequence[Passage]) -> NDArray[np.float64]:
        """Give each passage's mean loss and frames for a phone, if all its speech goes to its words."""
        found = np.full((len(passages), 2), np.nan)
        lengths = offsets_of([len(passage.observations) for passage in passages])
        for first, end in runs(lengths, _GROUP_FRAMES):
            scores = self.scores([passage.observations for passage in passages[first:end]])
            hmms = [self.hmm(passage.words, extra=False) for passage in passages[first:end]]
            for index, path in self.best_paths(scores, hmms).items():
                graph, own = hmms[index].graph, scores[index]
                units = graph.units[path]
                spoken = ((units != PAUSE) | (own[:, PAUSE] < 0)) & (units != self.topology.units)
                if spoken.any():
                    loss = -own[np.arange(len(path)), units][spoken].mean()
                    found[first + index] = (
                        loss,
                        self.topology.states * (units != PAUSE).sum() / graph.fewest_frames,
                    )
        return found

    def calibrate(self, passages: Sequence[Passage]) -> None:
        self.usual = Calibration.of(self.losses(passages), self.losses(decoys(passages)))
