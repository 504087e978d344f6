"""Makes one pass over the archives before their use, to check them, count classes and take checksums."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ranks import ALONE, Ranks
from tnet.base.progress import progress_bar
from tnet.components.network import Network
from tnet.corpus import labelled
from tnet.corpus.frames import as_targets, check_some_count, class_counts, counted
from tnet.engine.objectives.base import Objective
from tnet.speech.frames import FrameBatch
from tnet.training.data.checksums import joined_crc32
from tnet.training.data.dataset import Dataset
from tnet.training.data.source import Source


@dataclass(frozen=True)
class Statistics:
    checksums: list[int]  # of each archive's content, however it is stored
    priors: NDArray[np.float64] | None  # each class's share of the weighted targets in its softmax block


def outputs_needed(sources: Sequence[Source]) -> int:
    """Return the width that a network's output needs for these archives' targets."""
    kind = labelled.target_kind(sources[0].head)
    if kind in ("targets", "features"):
        return int(sources[0].head.columns[kind].shape[1])
    named = max(len(source.head.classes or []) for source in sources)
    pieces = (piece for source in sources for piece in source.pieces(kind))
    return named or max(1, *(int(piece.columns[kind].max()) + 1 for piece in pieces))


@dataclass
class _Share:
    """What one rank found in its part of an archive."""

    checksums: dict[str, tuple[int, int]]  # of each column, with its bytes
    counts: NDArray[np.float64]
    some_count: NDArray[np.bool_]  # whether each data set has a target that counts


def _scan_share(
    pieces: Iterable[FrameBatch],
    place: int,
    datasets: Sequence[Dataset],
    network: Network,
    objective: Objective,
) -> _Share:
    """Check and count one rank's pieces of an archive, which begin at `place`."""
    blocks = objective.blocks(network)
    found = _Share({}, np.zeros(sum(blocks)), np.full(len(datasets), not objective.targets))
    for piece in pieces:
        labelled.check_values(piece)
        labelled.check_features(piece, network)
        for name, column in piece.columns.items():
            checksum, size = found.checksums.get(name, (0, 0))
            found.checksums[name] = zlib.crc32(column.data, checksum), size + column.nbytes
        places = place + np.arange(len(piece.features))
        if objective.targets:
            labelled.check_targets(piece, blocks, objective.probabilities)
            targets, held = as_targets(piece, blocks), [dataset.holds(places) for dataset in datasets]
            if network.timing.pools:
                labelled.check_one_target_each(piece)
                firsts = network.timing.kept(piece.offsets, piece.first_frame)
                held = [own & np.isin(places, place + firsts) for own in held]
            found.some_count |= (counted(targets, len(places)) & held).any(axis=1)
        if objective.probabilities:
            weights = held[0] if targets.weights is None else held[0] * targets.weights
            found.counts += class_counts(replace(targets, weights=weights), sum(blocks))
        place += len(places)
    return found


def _checksum(source: Source, shares: Sequence[_Share]) -> int:
    """Join the ranks' checksums into that of the archive."""
    sums = dict.fromkeys(sorted(source.head.columns), 0)
    for share in shares:
        sums |= {name: joined_crc32(sums[name], *own) for name, own in share.checksums.items()}
    return zlib.crc32(np.append(source.offsets, list(sums.values())).data)


def scan(
    datasets: Sequence[Dataset], network: Network, objective: Objective, ranks: Ranks = ALONE
) -> Statistics:
    """Check data sets that share their archives, which the ranks read in parts.

    The priors are those of the first data set.
    """
    sources, place, checksums, blocks = datasets[0].sources, 0, [], objective.blocks(network)
    counts, some_count = np.zeros(sum(blocks)), np.zeros(len(datasets), bool)
    total = sum(source.frames for source in sources)
    with progress_bar(title="checking", total=total, unit=" frames", unit_scale=True) as bar:

        def shown(pieces: Iterable[FrameBatch]) -> Iterator[FrameBatch]:
            for piece in pieces:
                yield piece
                bar.update(len(piece.features) * ranks.size)

        for source in sources:
            own = ranks.share(source.frames)
            pieces = shown(source.pieces(frames=own))
            shares = ranks.each(partial(_scan_share, pieces, place + own.start, datasets, network, objective))
            checksums.append(_checksum(source, shares))
            for share in shares:
                counts, some_count = counts + share.counts, some_count | share.some_count
            place += source.frames
    for dataset, some in zip(datasets, some_count, strict=True):
        check_some_count(some, dataset.name)
    parts = np.split(counts, list(accumulate(blocks[:-1])))
    priors = np.concatenate([part / (part.sum() or 1) for part in parts])
    return Statistics(checksums, priors if objective.probabilities else None)
