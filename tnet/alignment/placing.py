"""The times of a passage's phones, and how badly each of its frames fits them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import AcousticModel, Passage
from tnet.alignment.edges import true_edges
from tnet.engine.hmm.observations import Norm
from tnet.engine.hmm.topology import FILLER, PAUSE, Hmm, chain_graph
from tnet.speech.frames import Matrix

#: What a frame under a wrong transcript costs while boundaries are found. So low a weight lets the frames
#: around a boundary share in it, and their mean is nearer to the truth than the best path is.
_BOUNDARY_NATS = 1.5
#: People put a boundary where the spectrum changes fastest. So a frame's share grows with this power of the
#: change, but only where the model gives it more than the least probability.
_CHANGE_POWER, _LEAST_PROBABILITY = 3, 1e-4
_UNKNOWN_FRAMES = 100, 50  # the most for a word without a pronunciation: once, and for each of its phones


class Placement(NamedTuple):
    places: NDArray[np.int32]  # as in `Hmm`: a row for each phone, pause or run of extra speech
    bounds: NDArray[np.float64]  # in frames, not whole ones; one more than there are places
    #: For each frame: near 0 under right words and 1 under wrong ones. NaN where that cannot be told, which
    #: is in silence and in words without a pronunciation.
    cost: NDArray[np.float32]
    extra: NDArray[np.bool_]  # for each frame, whether it is speech that is not in the words


def _changes(rows: NDArray[np.int32]) -> NDArray[np.int64]:
    return np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(1)])


def _fit(
    acoustic_model: AcousticModel, hmm: Hmm, path: NDArray[np.int32], scores: Matrix
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    units, places = hmm.graph.units[path], hmm.places[path]
    cost = -scores[np.arange(len(path)), units] / np.float32(acoustic_model.usual.wrong)
    unknown, extra = units == acoustic_model.topology.units, units == FILLER
    for word in np.unique(places[unknown, 0]):
        own = np.flatnonzero(unknown & (places[:, 0] == word))
        extra[own[_UNKNOWN_FRAMES[0] + _UNKNOWN_FRAMES[1] * (places[own, 2].max() + 1) :]] = True
    cost[unknown | ((units == PAUSE) & (cost == 0))] = np.nan
    cost[extra] = 1
    return cost, extra


def mean_bounds(shares: Matrix, energies: Matrix) -> NDArray[np.float64]:
    """Give the mean start of each phone and the end of the last, from their probabilities in each frame."""
    frames, order = np.arange(len(shares)), np.arange(shares.shape[1])
    padded = np.pad(energies, ((2, 1), (0, 0)), "edge")
    change = 1 + np.linalg.norm(padded[3:] + padded[2:-1] - padded[1:-2] - padded[:-3], axis=1)
    begun = shares[:, ::-1].cumsum(1)[:, ::-1]
    starting = np.maximum(0, np.diff(begun, axis=0, prepend=np.float32(0)) - _LEAST_PROBABILITY)
    totals, sums = np.stack([frames**0, frames]) * change**_CHANGE_POWER @ starting
    starts = np.maximum.accumulate(sums / totals - order) + order  # a frame apart at least
    return np.append(starts, len(shares))


def place(acoustic_model: AcousticModel, passages: Sequence[Passage], norm: Norm) -> list[Placement | None]:
    """Find the times of each passage's phones. Give None where its words cannot fit."""
    topology = acoustic_model.topology
    kept = [
        at for at, (frames, words, *_) in enumerate(passages) if topology.fewest_frames(words) <= len(frames)
    ]
    scores = acoustic_model.scores([passages[at].observations for at in kept])
    hmms = [acoustic_model.hmm(passages[at].words) for at in kept]
    paths = acoustic_model.best_paths(scores, hmms)
    chains = {}
    for index, path in paths.items():
        visited = np.column_stack([hmms[index].places[path], hmms[index].graph.units[path]])
        chains[index] = visited[_changes(visited)]
    found: list[Placement | None] = [None] * len(passages)
    order, graphs = list(chains), [chain_graph(chain[:, -1]) for chain in chains.values()]
    scorer = acoustic_model.scaled(_BOUNDARY_NATS)
    for outcome in acoustic_model.search.occupancies(
        [scores[at] for at in order], graphs, scorer, of_states=True
    ):
        index = order[outcome.utterance]
        chain, energies = chains[index], norm.energies(passages[kept[index]].observations)
        firsts = _changes(chain[:, :-1])
        bounds = mean_bounds(np.add.reduceat(outcome.values[:, : len(chain)], firsts, axis=1), energies)
        bounds = true_edges(bounds, chain[firsts, -1] == PAUSE, energies)
        fit = _fit(acoustic_model, hmms[index], paths[index], scores[index])
        found[kept[index]] = Placement(chain[firsts, :-1], bounds, *fit)
    return found
