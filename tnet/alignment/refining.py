"""Finding the edges of the words that a recogniser has heard.

A recogniser marks each unit with a brief peak, somewhere within its sound. So Gaussians for the letters and
the pause are trained on the recordings themselves, with each word held near its peaks. With much speech
they place the edges as an aligner does. With little, they still tell speech from pauses.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.edges import true_edges
from tnet.alignment.placing import mean_bounds
from tnet.alignment.preparation import PreparedCorpus, PreparedUtterance, observed
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.script import Pronouncer
from tnet.backends.ops import Ops
from tnet.engine.hmm.gaussians import Gaussians, moments
from tnet.engine.hmm.observations import Cepstra, Norm, Sums, mean_of
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import FILLER, FIRST_PHONE, PAUSE, Hmm, Topology
from tnet.speech.frames import Matrix
from tnet.speech.numbers import is_number

_STATES = 2  # of a letter. Spelling has silent ones, for which three frames are too long.
#: The weight of the Gaussians in each round. The first shares each word evenly among its letters.
_SCALES, _FINAL_SCALE = (0, 0.1, 0.15, 0.15, 0.2, 0.2), 0.15
_TIED_ROUNDS = 2  # in which a letter's states share one Gaussian
_LEARNT_FRAMES, _LEARNT_UTTERANCES = 60_000, 2000
_SHARED_FRAMES = 5.0  # of all speech, which each state has beside its own
#: In nats, for a frame's distance from where it was heard. A word may go on beyond its peaks, but a pause
#: hardly lies among them.
_WORD_PULL, _PAUSE_PULL = 0.03, 0.15
_NOISE_COST = 8.0  # in nats, for which a pause takes a frame of a breath or of any other sound
_MARGIN, _LONGEST = 0.4, 8.0  # seconds around a phrase, and in it
_LEAST_PAUSE = 3.0  # frames


class Heard(NamedTuple):
    """A word from its first peak to its last, in seconds, or a peak of speech that has no text."""

    start: float
    end: float
    spoken: tuple[str, ...]
    is_good: bool  # to learn from


class _Phrase(NamedTuple):
    frames: slice
    words: Sequence[Heard]


class _Trellis(NamedTuple):
    observations: Matrix
    hmm: Hmm
    peaks: NDArray[np.float64]  # each word's first and last, in frames

    def held(self) -> Matrix:
        """Score each state in each frame by how far that is from its word's peaks, or from their gap."""
        word, is_word = self.hmm.places[:, 0], self.hmm.places[:, 1] >= 0
        bounds, at = np.r_[-np.inf, self.peaks.ravel(), np.inf], 2 * word + is_word
        frames = np.arange(len(self.observations))[:, None] + 0.5
        distances = np.maximum(0, np.maximum(bounds[:-1] - frames, frames - bounds[1:]))
        pulls = np.resize([_PAUSE_PULL, _WORD_PULL], len(bounds) - 1)
        return np.asarray(-pulls * distances, np.float32)[:, at]


def _phrases(heard: Sequence[Heard], seconds: float, shift: float) -> Iterator[_Phrase]:
    """Group words between pauses and other speech. The longer a phrase is, the shorter a pause ends it."""
    first = 0
    for at, word in enumerate(heard):
        following = heard[at + 1] if at + 1 < len(heard) else None
        least = 2 * _MARGIN * (1 - (word.end - heard[first].start) / _LONGEST)
        if word.spoken and following and following.spoken and following.start - word.end < least:
            continue
        if word.spoken:
            start = (heard[first - 1].end + heard[first].start) / 2 if first else 0
            end = (word.end + following.start) / 2 if following else seconds
            start, end = max(start, heard[first].start - _MARGIN), min(end, word.end + _MARGIN)
            yield _Phrase(slice(round(start / shift), round(end / shift)), heard[first : at + 1])
        first = at + 1


class Refiner:
    """Learns from what was `heard` in a corpus's utterances, and then gives the times of each one's words."""

    def __init__(self, ops: Ops, prepared: PreparedCorpus, heard: Mapping[int, Sequence[Heard]]) -> None:
        self._search, self._prepared, self._heard = Search(ops), prepared, heard
        self._shift, mean = (
            prepared.settings.frame_shift,
            mean_of(np.sum([*prepared.speaker_sums.values()], 0)),
        )
        self._norm = Norm(mean, np.ones(3 * len(mean), np.float32))
        good = [
            (item, phrase)
            for item in prepared.items[:: len(prepared.items) // _LEARNT_UTTERANCES + 1]
            for phrase in self._phrases(item)
            if all(word.is_good for word in phrase.words)
        ]
        good = good[
            :: sum(phrase.frames.stop - phrase.frames.start for _, phrase in good) // _LEARNT_FRAMES + 1
        ]
        spoken = (part for _, phrase in good for word in phrase.words for part in word.spoken)
        lexicon = Lexicon(None).trained_on(word for word in spoken if not is_number(word))
        self._pronouncer, self._topology = (
            Pronouncer.of(lexicon, None),
            Topology(len(lexicon.phones), _STATES),
        )
        trellises: list[_Trellis] = []
        for item, own in groupby(good, itemgetter(0)):
            cepstra = prepared.cepstra(item)
            trellises += (self._trellis(cepstra, phrase) for _, phrase in own)
        self._gaussians = None
        if trellises:
            deviations = np.concatenate([trellis.observations for trellis in trellises]).std(0) + 1e-6
            self._norm = Norm(mean, deviations)
            self._gaussians = self._trained(
                [own._replace(observations=own.observations / deviations) for own in trellises]
            )

    def _phrases(self, item: PreparedUtterance) -> list[_Phrase]:
        return list(_phrases(self._heard[item.key], item.frames * self._shift, self._shift))

    def _trellis(self, cepstra: tuple[Cepstra, Sums], phrase: _Phrase) -> _Trellis:
        ways = [[self._pronouncer.in_turn(word.spoken)[2:]] for word in phrase.words]
        peaks = np.array([word[:2] for word in phrase.words]) / self._shift - phrase.frames.start
        return _Trellis(observed(self._norm, *cepstra, phrase.frames), self._topology.hmm(ways), peaks)

    def _occupancies(
        self, trellises: Sequence[_Trellis], gaussians: Gaussians | None, scale: float
    ) -> Iterator[tuple[int, Matrix]]:
        """Give the probability of each state in each frame, for the phrases whose letters fit."""
        for at, trellis in enumerate(trellises):
            graph, scores = trellis.hmm.graph, trellis.held()
            if gaussians:
                fits = gaussians(trellis.observations)
                fits[:, PAUSE] = np.maximum(fits[:, PAUSE], fits[:, FILLER] - _NOISE_COST)
                scores += np.float32(scale) * fits[:, graph.units]
            by_state = replace(graph, units=np.arange(len(graph.units), dtype=np.int32))
            for outcome in self._search.occupancies([scores], [by_state], np.asarray):
                if np.isfinite(outcome.log_likelihood):
                    yield at, outcome.values

    def _trained(self, trellises: Sequence[_Trellis]) -> Gaussians | None:
        gaussians, topology = None, self._topology
        for index, scale in enumerate(_SCALES):
            statistics = np.zeros((topology.units, 2 * len(self._norm.deviations) + 1))
            for at, shares in self._occupancies(trellises, gaussians, scale):
                np.add.at(
                    statistics, trellises[at].hmm.graph.units, shares.T @ moments(trellises[at].observations)
                )
            if not (speech := statistics[FILLER:].sum(0))[0]:
                return None
            statistics[FILLER] = speech
            if index < _TIED_ROUNDS:
                by_phone = statistics[FIRST_PHONE:].reshape(topology.phones, topology.states, len(speech))
                by_phone[:] = by_phone.mean(1, keepdims=True)
            statistics[FIRST_PHONE:] += _SHARED_FRAMES * speech / speech[0]
            gaussians = Gaussians.single(statistics)
        return gaussians

    def _edges(self, trellis: _Trellis, shares: Matrix) -> NDArray[np.float64]:
        """Give each word's start and end in frames, from the probabilities of the states."""
        word, is_word = trellis.hmm.places[:, 0], trellis.hmm.places[:, 1] >= 0
        shares, firsts = shares[:, : len(word)], np.flatnonzero(np.diff(2 * word + is_word, prepend=-1))
        is_kept = is_word[firsts] | (np.add.reduceat(shares.sum(0), firsts) >= _LEAST_PAUSE)
        firsts, is_pause = np.r_[0, firsts[is_kept][1:]], ~is_word[firsts[is_kept]]
        energies = self._norm.energies(trellis.observations)
        bounds = true_edges(
            mean_bounds(np.add.reduceat(shares, firsts, axis=1), energies), is_pause, energies
        )
        return np.column_stack([bounds[:-1][~is_pause], bounds[1:][~is_pause]])

    def __call__(
        self, item: PreparedUtterance, progress: Callable[[float], object]
    ) -> Iterator[tuple[float, float]]:
        """Give the start and the end of each word in turn."""
        cepstra, done, latest = self._prepared.cepstra(item), 0, 0.0
        for phrase in self._phrases(item):
            trellis, times = (
                self._trellis(cepstra, phrase),
                np.array([word[:2] for word in phrase.words]),
            )
            for _, shares in self._occupancies([trellis], self._gaussians, _FINAL_SCALE):
                times = (phrase.frames.start + self._edges(trellis, shares)) * self._shift
            progress((phrase.frames.stop - done) * self._shift)
            done = phrase.frames.stop
            times = times.round(3).clip(latest, item.seconds)
            latest = times[-1, 1]
            yield from map(tuple, times.tolist())
