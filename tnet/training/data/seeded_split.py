"""Repeats the split of a run that tnet 0.1.0 began, whose checkpoint has only its seed and a checksum."""

import numpy as np
from numpy.typing import NDArray

from tnet.base.seeds import SPLIT
from tnet.training.data.dataset import Dataset
from tnet.training.data.split import utterance_classes


def _of_each_class(
    labels: NDArray[np.int64], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Choose the same share of every class, but never its last utterance."""
    order = random.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    spare = order[np.flatnonzero(np.diff(labels[order]) == 0)]
    count = min(len(spare), max(1, round(fraction * len(labels))))
    chosen = spare[((np.arange(count) + 0.5) * len(spare) / max(1, count)).astype(np.int64)]
    return np.isin(np.arange(len(labels)), chosen)


def hold_out_by_seed(dataset: Dataset, fraction: float, seed: int, classes: int) -> tuple[Dataset, Dataset]:
    """Return the training and validation data. `classes` is 0 unless the network pools."""
    count, frames, random = len(dataset.places), dataset.frames, np.random.default_rng([seed, SPLIT])
    if count == 1:
        cut = min(max(1, round(frames * (1 - fraction))), frames - 1)
        dataset, held = dataset.cut(np.array([0, cut, frames])), np.array([False, True])
    else:
        speakers, groups = np.unique(dataset.listed("speakers"), return_inverse=True)
        if len(speakers) < 2:
            groups = np.arange(count)
        order = random.permutation(groups.max() + 1)
        taken = np.abs(np.cumsum(np.bincount(groups)[order])[:-1] - fraction * count).argmin() + 1
        held = np.isin(groups, order[:taken])
        if classes and dataset.head.columns.get("labels", dataset.head.features).ndim == 1:
            labels, (owners, own_labels) = np.full(count, -1), utterance_classes(dataset, classes)
            labels[owners] = own_labels
            if len(speakers) < 2 or not set(labels[held]) <= set(labels[~held]):
                held = _of_each_class(labels, fraction, random)
    return dataset.select(~held), dataset.select(held)
