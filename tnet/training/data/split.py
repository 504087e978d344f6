"""Holding data out for validation."""

import logging

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.components.timing import Timing
from tnet.training.data.dataset import Dataset

log = logging.getLogger(__name__)


def _labels(dataset: Dataset) -> NDArray[np.int64] | None:
    """Of each utterance of some whole archives, if that has one."""
    if dataset.head.columns.get("labels", dataset.head.features).ndim != 1:
        return None
    pieces = (piece for source in dataset.sources for piece in source.pieces("labels"))
    firsts = (
        each.columns["labels"][Timing(pools=True).kept(each.offsets, each.first_frame)] for each in pieces
    )
    return np.concatenate([each.astype(np.int64) for each in firsts])


def _of_each_class(
    labels: NDArray[np.int64], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """The same share of every class, but never its last utterance. That may leave none at all."""
    order = random.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    spare = order[np.flatnonzero(np.diff(labels[order]) == 0)]
    count = min(len(spare), max(1, round(fraction * len(labels))))
    chosen = spare[((np.arange(count) + 0.5) * len(spare) / max(1, count)).astype(np.int64)]
    return np.isin(np.arange(len(labels)), chosen)


def hold_out(
    dataset: Dataset, fraction: float, random: np.random.Generator, by_class: bool = False
) -> tuple[Dataset, Dataset]:
    """Split off about `fraction` of the utterances, by whole speakers if there are several.

    `by_class` says that each utterance has one label. No class is then held out whole.
    """
    count, frames = len(dataset.places), dataset.frames
    if frames < 2:
        raise TnetError(f"{dataset.name}: one frame cannot be split for validation; set data.valid to 0")
    if count == 1:
        log.info("the data is one utterance, so its end is held out")
        cut = min(max(1, round(frames * (1 - fraction))), frames - 1)
        dataset, held = dataset.cut(np.array([0, cut, frames])), np.array([False, True])
    else:
        speakers = dataset.listed("speakers")
        numbers = {speaker: index for index, speaker in enumerate(sorted(set(speakers)))}
        groups = np.array([numbers[each] for each in speakers]) if len(numbers) > 1 else np.arange(count)
        order = random.permutation(groups.max() + 1)
        # Take the number of groups that comes nearest to the fraction, leaving one at least on each side.
        taken = np.abs(np.cumsum(np.bincount(groups)[order])[:-1] - fraction * count).argmin() + 1
        held = np.isin(groups, order[:taken])
        whole = f": {taken} of {len(numbers)} speakers" * (len(numbers) > 1)
        labels = _labels(dataset) if by_class else None
        if labels is not None and not (whole and set(labels[held]) <= set(labels[~held])):
            held = _of_each_class(labels, fraction, random)
            whole = ", and not whole speakers, whose classes no other speaker has" * bool(whole)
            if not held.any():
                raise TnetError(f"{dataset.name}: no class has an utterance to spare; set data.valid to 0")
        log.info("validation takes %d of the %d utterances%s", held.sum(), count, whole)
    return dataset.select(~held), dataset.select(held)
