"""Gaussians from nothing but observations and transcripts, and the frame labels that they give."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.engine.graphs import StateGraph
from tnet.engine.hmm.gaussians import Gaussians, moments
from tnet.engine.hmm.observations import of_any_features, spoken_part
from tnet.engine.hmm.search import Scorer, Search, scaled
from tnet.engine.hmm.topology import FILLER, FIRST_PHONE, PAUSE, Topology
from tnet.speech.frames import Matrix

#: The weight of the scores in each round. While it is low, no early guess can harden.
_SCALES = (0.05, 0.05, 0.1, 0.1, 0.1, 0.2, 0.2, 0.2, 0.3, 0.3, 0.3, 0.3)
#: In these first rounds a phone's states share one Gaussian, so that none drifts into a neighbour.
_TIED_ROUNDS = 8
_FRAMES_A_ROUND, _CELLS_A_ROUND = 60_000, 20_000_000
_MOST_CELLS = 40_000_000  # of one utterance's trellis, at 8 bytes each
_EDGE_FRAMES, _QUIET_SHARE = 3, 0.1
_SEED_FRAMES = 1000  # as which the first guesses count
_MOST_LABELLED_FRAMES = 1_000_000

Labels = NDArray[np.int32]


def _first_guess(observations: Sequence[Matrix], units: int) -> NDArray[np.float64]:
    """Guess the first statistics, in which all phones are alike.

    A pause is like the utterances' ends, and like the frames nearest to those in the first dimension, which
    follows the loudness.
    """
    ends = np.concatenate(
        [part for rows in observations for part in (rows[:_EDGE_FRAMES], rows[-_EDGE_FRAMES:])]
    )
    side = 1 if ends[:, 0].mean() < 0 else -1
    quiet = [rows[np.argsort(side * rows[:, 0])[: int(_QUIET_SHARE * len(rows))]] for rows in observations]
    statistics = np.tile(moments(np.concatenate(observations)).mean(0, np.float64), (units, 1))
    statistics[PAUSE] = moments(np.concatenate([ends, *quiet])).mean(0, np.float64)
    return np.asarray(_SEED_FRAMES * statistics)


def flat_start(
    search: Search,
    topology: Topology,
    observations: Sequence[Matrix],
    graphs: Sequence[StateGraph],
    repeats: int = 1,
) -> Gaussians:
    """Train one Gaussian for each unit by Baum-Welch. Each round sees another part of a large corpus."""
    frames = [len(rows) for rows in observations]
    cells = sum(count * len(graph.units) for count, graph in zip(frames, graphs, strict=True))
    parts = min(len(graphs), max(1, round(sum(frames) / _FRAMES_A_ROUND), round(cells / _CELLS_A_ROUND)))
    statistics = _first_guess(observations[::parts], topology.units)
    for index, scale in enumerate(np.repeat(_SCALES, repeats).tolist()):
        scorer, part = scaled(Gaussians.single(statistics), scale), slice(index % parts, None, parts)
        statistics, own = np.zeros_like(statistics), observations[part]
        for outcome in search.occupancies(own, graphs[part], scorer):
            statistics += outcome.values.T @ moments(own[outcome.utterance])
        statistics[FILLER] = statistics[FILLER:].mean(0)
        if index < repeats * _TIED_ROUNDS:
            by_phone = statistics[FIRST_PHONE:].reshape(topology.phones, topology.states, statistics.shape[1])
            by_phone[:] = by_phone.mean(1, keepdims=True)
    return Gaussians.single(statistics)


def unit_labels(
    search: Search, observations: Sequence[Matrix], graphs: Sequence[StateGraph], scorer: Scorer
) -> dict[int, Labels]:
    """Give each frame's unit on the best path, for the utterances that have a path."""
    return {
        outcome.utterance: graphs[outcome.utterance].units[outcome.values].astype(np.int32)
        for outcome in search.best_paths(observations, graphs, scorer)
        if np.isfinite(outcome.log_likelihood)
    }


def refitted(
    observations: Sequence[Matrix], labels: dict[int, Labels], units: int, components: int
) -> Gaussians:
    chosen = sorted(labels)[:: sum(map(len, labels.values())) // _MOST_LABELLED_FRAMES + 1]
    frames = np.concatenate([observations[index] for index in chosen])
    return Gaussians.mixtures(frames, np.concatenate([labels[index] for index in chosen]), units, components)


def frame_labels(
    ops: Ops,
    features: Sequence[NDArray[Any]],
    transcripts: Sequence[Sequence[Sequence[int]]],
    pause: int = -1,
    speakers: Sequence[Hashable] | None = None,
) -> list[Labels | None]:
    """Label each frame with its symbol or `pause`. An utterance too short or far too long gets None.

    A transcript is a list of words, and a word a list of symbols' numbers: letters, phones or word pieces.
    The features may be of any kind and frame rate, and may be read from disk as they are indexed.
    """
    symbols = sorted({symbol for words in transcripts for word in words for symbol in word})
    found: list[Labels | None] = [None] * len(features)
    if not found:
        return found
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    observations = of_any_features(features, speakers)
    counts = [sum(map(len, words)) for words in transcripts]
    # Left to itself, the first letter of a hard corpus learns to swallow the silence before it.
    parts = [spoken_part(rows) for rows in observations]
    frames = [len(rows) for rows in observations]
    observations = [rows[part] for rows, part in zip(observations, parts, strict=True)]
    room = [len(rows) / count for rows, count in zip(observations, counts, strict=True) if count]
    # Every state takes a frame, and even fast utterances need some slack.
    usual = Topology(len(symbols), int(np.clip(np.quantile(room or [0], 0.1) / 1.5, 1, 3)))
    kept, graphs = [], []
    for index, (rows, words, count) in enumerate(zip(observations, transcripts, counts, strict=True)):
        if max(1, count) <= len(rows) and len(rows) * (usual.states + 2) * count <= _MOST_CELLS:
            spoken = [[([numbers[symbol] for symbol in word], 0.0)] for word in words if len(word)]
            kept.append(index)
            graphs.append(usual.hmm(spoken, hurried=usual.states * count > len(rows)).graph)
    if not kept:
        return found
    search, observations = Search(ops), [observations[index] for index in kept]
    first = flat_start(search, usual, observations, graphs, repeats=3)
    labels = unit_labels(search, observations, graphs, first)
    if labels:
        labels = unit_labels(search, observations, graphs, refitted(observations, labels, usual.units, 3))
    by_unit = np.r_[[pause] * FIRST_PHONE, np.repeat(symbols, usual.states)].astype(np.int32)
    for place, units in labels.items():
        index = kept[place]
        found[index] = whole = np.full(frames[index], pause, np.int32)
        whole[parts[index]] = by_unit[units]
    return found
