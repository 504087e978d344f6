"""Chooses whole groups of utterances, such as speakers, that make up a share of the data with every class.

A hash of its name gives each group a lot between 0 and 1, and those below the share are held out. So no seed,
no order of the archives and no further group changes a group's side. Only where the lots miss the share by
far, as they may among few groups, are others taken in the order of their lots.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_NEAR_ENOUGH = 0.9  # of the wanted size; from there on, no smaller group is looked for
_ROUNDING = 1e-9


class ClassPairs(NamedTuple):
    """Which classes occur in which utterances or groups: an entry for each pair, sorted by owner."""

    owners: Indices
    classes: Indices

    @classmethod
    def of(cls, owners: Indices, classes: Indices) -> "ClassPairs":
        """Sort pairs, and drop those that repeat."""
        count = classes.max(initial=0) + 1
        codes = owners * count + classes
        changes = np.diff(codes, prepend=-1) != 0  # frames come in runs, which need no sorting
        return cls(*np.divmod(np.unique(codes[changes]), count))


def _lot(name: str) -> float:
    return (
        int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()) / 2**64
    )


class GroupChoice:
    """Holds out groups for a `fraction` of the data. A class's last group always stays in training.

    `names` has the group of each utterance, and `sizes` what each utterance counts for. A group with a
    `barred` utterance stays in training too. Without `by_lot`, groups are only taken in their lots' order.
    """

    def __init__(
        self,
        names: Sequence[str],
        sizes: Indices,
        pairs: ClassPairs,
        fraction: float,
        barred: NDArray[np.bool_],
        by_lot: bool,
    ) -> None:
        lots = sorted((_lot(name), name) for name in set(names))
        ranks = {name: rank for rank, (_, name) in enumerate(lots)}
        self._groups = np.array([ranks[name] for name in names])
        self._drawn = np.array([by_lot and lot < fraction for lot, _ in lots])
        self._barred = np.bincount(self._groups, barred) > 0
        self._shares, self._fraction = np.bincount(self._groups, sizes) / sizes.sum(), fraction
        self._most = min(2 * fraction, (1 + fraction) / 2) + _ROUNDING
        self._pairs = ClassPairs.of(self._groups[pairs.owners], pairs.classes)
        self._starts = np.searchsorted(self._pairs.owners, np.arange(len(ranks) + 1))
        self._holders = np.bincount(self._pairs.classes)  # how many groups have each class
        self._choose(nearest_first=False)
        if not self.fits:  # a small group that came first may have kept out one of the right size
            self._choose(nearest_first=True)

    @property
    def held(self) -> NDArray[np.bool_]:
        """Tell for each utterance whether it is held out."""
        return np.take(self._held, self._groups)

    @property
    def fits(self) -> bool:
        """Tell whether the share is between half and twice the wanted one."""
        return self._fraction / 2 - _ROUNDING <= self._share <= self._most

    @property
    def missing_classes(self) -> Indices:
        """Return the classes that several groups have, but none of those held out."""
        return np.flatnonzero((self._holders > 1) & (self._training_holders == self._holders))

    def hold_smallest(self) -> bool:
        """Hold out the smallest group that training can spare, whatever its size. Tell whether one was."""
        return any(self._hold(group) for group in np.argsort(self._shares, kind="stable"))

    def _hold(self, group: int) -> bool:
        """Hold out a group, unless training needs it."""
        classes = self._pairs.classes[self._starts[group] : self._starts[group + 1]]
        if self._held[group] or self._barred[group] or (self._training_holders[classes] == 1).any():
            return False
        self._training_holders[classes] -= 1
        self._held[group] = True
        self._share += float(self._shares[group])
        return True

    def _strata(self) -> list[Indices]:
        """Return sets of groups that each give their share: one for each class that is never mixed with
        others in a group, and one of all the rest.
        """
        owners, classes = self._pairs
        pure = ~np.isin(classes, classes[np.diff(self._starts)[owners] > 1])
        strata = np.full(len(self._shares), -1)
        strata[owners[pure]] = classes[pure]
        order = np.argsort(strata, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)

    def _choose(self, nearest_first: bool) -> None:
        """Hold out each stratum's share, and then add a group for each class that is still missing."""
        self._held, self._share = np.zeros(len(self._shares), bool), 0.0
        self._training_holders = self._holders.copy()
        for groups in self._strata():
            wanted, before = self._fraction * self._shares[groups].sum(), self._share
            if nearest_first:
                groups = groups[np.argsort(abs(self._shares[groups] - wanted), kind="stable")]
            else:
                for group in groups[self._drawn[groups]]:
                    if self._share - before + self._shares[group] <= wanted * self._most / self._fraction:
                        self._hold(group)
                if self._share - before >= wanted / 2 - _ROUNDING:
                    continue
            for group in groups:
                taken = self._share - before
                if taken + self._shares[group] / 2 <= wanted + _ROUNDING:  # it brings the share nearer
                    self._hold(group)
                elif taken >= _NEAR_ENOUGH * wanted:
                    break
        for missing in self.missing_classes:
            if self._training_holders[missing] < self._holders[missing]:
                continue  # it came with another class
            groups = self._pairs.owners[self._pairs.classes == missing]
            for group in groups[np.argsort(self._shares[groups], kind="stable")]:
                if self._share + self._shares[group] > self._most or self._hold(group):
                    break
