"""The first Gaussians, for a corpus with too few short utterances to start from.

At first only pauses can be heard. But a sentence tends to end in one, and to last as long as its letters do,
which places enough of the text to learn from. A phone has one state here, and a frame stands for three.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import Passage
from tnet.alignment.loose import loosened, sentence_starts
from tnet.engine.graphs import StateGraph
from tnet.engine.hmm.flat_start import flat_start
from tnet.engine.hmm.gaussians import Gaussians, moments
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import FILLER, FIRST_PHONE, PAUSE, Topology
from tnet.speech.frames import Matrix

_THINNING = 3
_OPENING_FRAMES = 12_000
_RECORDINGS, _FRAMES, _CHUNK = 8, 12_000, 1000  # the last two in thinned frames: six minutes in all, and 30 s
_BEHIND, _AHEAD = 600, 1300  # the states around the likeliest one that a chunk may take
#: The weight of the phones' Gaussians in each round, and of the pause's, which is known from the start.
_SCALES, _PAUSE_SCALE = (0.05, 0.1, 0.1, 0.15, 0.15, 0.2, 0.2, 0.2, 0.2), 0.2
_NATS = 0.4  # of a wrong frame, in the weights for leaving the text
_NO_PAUSE, _PAUSE_WITHIN = (
    (-3.0, -1.0),
    -1.0,
)  # for none after a sentence or a clause, and for one in a clause
_SKIPPING = -3.0  # for each clause or word that is passed over
_PAUSING_WITHIN = -0.2  # for each frame
#: Other speech costs this for the length of a clause, about twice what a clause does; and each frame so much.
_OTHER_CLAUSE, _OTHER_FRAME = -13.0, (-0.35, -0.05)
_QUIET_SHARE = 0.5  # of the way from the quiet frames to the loud ones
_ASTRAY = 1e-7  # the probability that a chunk starts somewhere else than the last one ended


def _is_quiet(thinned: Matrix) -> NDArray[np.bool_]:
    """Mark the frames amid others of low loudness. A single one may be the closure of a stop."""
    low, high = np.quantile(thinned[:, 0], [0.05, 0.95])
    is_loud = thinned[:, 0] >= low + _QUIET_SHARE * (high - low)
    return np.asarray(np.convolve(is_loud, np.ones(3), "same") == 0)


def _graph(topology: Topology, whole: Passage, frames: int) -> StateGraph:
    """Build the HMM of the text that some first frames may hold, with the probabilities of durations."""
    phones = np.cumsum([len(word[0][0]) for word in whole.words])
    pace = np.clip(phones[-1] / (1 + (~_is_quiet(whole.observations[::_THINNING])).sum()), 0.1, 0.5)
    words = range(min(len(phones), int(np.searchsorted(phones, pace * frames + _AHEAD)) + 1))
    hmm = topology.hmm(whole.words[: words.stop], extra_speech=0)
    is_start = sentence_starts(whole.starts, words, len(whole.words))
    is_clause = is_start | sentence_starts(whole.clauses, words, len(whole.words))
    graph, (word, choice, phone) = loosened(hmm, is_clause, 0, "anywhere", _NATS), hmm.places.T
    is_word, sources, targets = choice >= 0, graph.sources, graph.targets
    is_other, is_sound = ~is_word & (phone == FILLER), is_word & (graph.units != PAUSE)
    is_within = ~is_other & ~is_sound & (is_word | ~is_clause[word])
    other = np.clip(_OTHER_CLAUSE * pace * is_clause.sum() / phones[words[-1]], *_OTHER_FRAME)
    staying = np.select([is_sound, is_other, is_within], [np.log1p(-pace), other, _PAUSING_WITHIN])
    entering = np.select([is_sound, is_within], [np.log(pace), _PAUSE_WITHIN])[targets]
    runs_on = is_word[sources] & is_word[targets] & (word[sources] < word[targets])
    no_pause = np.select([is_start, is_clause], _NO_PAUSE)[word[targets]]
    added = np.where(sources == targets, staying[targets], entering + no_pause * runs_on)
    added += _SKIPPING * (is_other[sources] & is_other[targets] & (sources != targets))
    return replace(
        graph, units=np.where(is_other, topology.units, graph.units), weights=graph.weights + added
    )


def _occupancies(search: Search, graph: StateGraph, scores: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Give the units' probabilities chunk by chunk. Each chunk starts where the last may have ended."""
    start, middle, is_other = graph.start, 0, graph.units == scores.shape[1] - 1
    for first in range(0, len(scores), _CHUNK):
        rows, band = slice(first, first + _CHUNK), slice(max(0, middle - _BEHIND), middle + _AHEAD)
        inside = (np.minimum(graph.sources, graph.targets) >= band.start) & (
            np.maximum(graph.sources, graph.targets) < band.stop
        )
        arcs = graph.sources[inside] - band.start, graph.targets[inside] - band.start, graph.weights[inside]
        own = StateGraph(graph.units[band], start[band], graph.final[band], *arcs, 1)
        for _, _, shares in search.occupancies([scores[rows]], [own], np.asarray, of_states=True):
            yield rows, shares.astype(np.float32) @ np.eye(scores.shape[1], dtype=np.float32)[own.units]
            ending = _ASTRAY * is_other + 1e-30
            ending[band] += shares[-1]
            start, middle = np.log(ending), band.start + int(np.searchsorted(shares[-1].cumsum(), 0.5))


def _longest(wholes: Sequence[Passage]) -> list[Passage]:
    return sorted(wholes, key=lambda whole: len(whole.observations))[-_RECORDINGS:]


def _with_states(coarse: Gaussians, topology: Topology) -> Gaussians:
    return Gaussians(
        coarse.coefficients.repeat([1] * FIRST_PHONE + [topology.states] * topology.phones, axis=2)
    )


def by_sentences(search: Search, topology: Topology, wholes: Sequence[Passage]) -> Gaussians:
    """Train on the first minutes of the longest recordings, whose text may have headings and gaps."""
    coarse, openings, graphs, room = Topology(topology.phones, 1), [], [], _FRAMES
    for at, whole in enumerate(longest := _longest(wholes)):
        openings.append(whole.observations[::_THINNING][: room // (len(longest) - at)])
        graphs.append(_graph(coarse, whole, len(openings[-1])))
        room -= len(openings[-1])
    frames, is_quiet = moments(np.concatenate(openings)), np.concatenate(list(map(_is_quiet, openings)))
    statistics = np.tile(frames[~is_quiet].sum(0, np.float64), (coarse.units, 1))
    statistics[PAUSE] = frames[is_quiet].sum(0)
    for scale in _SCALES:
        gaussians, statistics = Gaussians.single(statistics), np.zeros_like(statistics)
        for opening, graph in zip(openings, graphs, strict=True):
            scores = gaussians(opening)
            scores -= scores[:, [FILLER]]
            scores *= np.r_[_PAUSE_SCALE, np.full(coarse.units - 1, scale)].astype(np.float32)
            scores = np.column_stack([scores, scores[:, :FIRST_PHONE].max(1)])
            for rows, shares in _occupancies(search, graph, scores):
                statistics += shares[:, :-1].T @ moments(opening[rows])
        statistics[FILLER] = statistics[FILLER:].mean(0)
    return _with_states(Gaussians.single(statistics), topology)


def _opening(whole: Passage, frames: int) -> Passage:
    """Take the first frames, thinned, with the words that they would hold at an even pace."""
    loud = whole.observations[:, 0] > np.quantile(whole.observations[:, 0], [0.05, 0.95]).mean()
    phones = np.cumsum([len(word[0][0]) for word in whole.words])
    count = np.searchsorted(phones, phones[-1] * (loud[:frames].sum() + 1) / (loud.sum() + 1)) + 1
    return Passage(whole.observations[:frames:_THINNING], whole.words[:count])


def by_even_pace(search: Search, topology: Topology, wholes: Sequence[Passage]) -> Gaussians | None:
    """Train on the openings as if their text were exact. That needs no punctuation."""
    coarse = Topology(topology.phones, 1)
    openings = [_opening(whole, _OPENING_FRAMES) for whole in _longest(wholes)]
    openings = [own for own in openings if coarse.fewest_frames(own.words) <= len(own.observations)]
    if not openings:
        return None
    observations, graphs = (
        [own.observations for own in openings],
        [coarse.hmm(own.words).graph for own in openings],
    )
    return _with_states(flat_start(search, coarse, observations, graphs), topology)
