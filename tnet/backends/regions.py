"""Works out which bytes an op touches, and whether two ops can share one pass over their rows."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

_MOST_CANDIDATES = 1000  # that NumPy may try before two views count as overlapping


class Region(NamedTuple):
    """Describes the bytes of a view. Its last axis runs over the bytes of one element."""

    start: int
    end: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def at(cls, address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> "Region":
        """Return the region of a view whose `strides` are in bytes and not negative."""
        last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        return cls(address, address + last + itemsize, (*shape, itemsize), (*strides, 1))

    def _for_numpy(self) -> np.ndarray:
        """Return an array that claims to lie at the region's address. Its values must never be asked for."""
        layout = {"data": (self.start, True), "shape": self.shape, "strides": self.strides}
        return np.asarray(SimpleNamespace(__array_interface__={**layout, "typestr": "|u1", "version": 3}))

    def overlaps(self, other: "Region") -> bool:
        """Tell whether two views share a byte.

        Views may interleave without meeting, as blocks of time do in a batch that is ordered by stream.
        """
        if self.end <= other.start or other.end <= self.start:
            return False
        try:
            # NumPy's annotations allow only -1 and 0, but its manual allows any limit.
            return np.shares_memory(self._for_numpy(), other._for_numpy(), max_work=_MOST_CANDIDATES)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def lines_up_with(self, other: "Region") -> bool:
        """Tell whether two matrices can meet only in rows of the same number, as columns of one buffer do."""
        if not (len(self.shape) == len(other.shape) == 3 and self.strides[0] == other.strides[0]):
            return False
        first_row_ends = (region.start + region.shape[1] * region.strides[1] for region in (self, other))
        return max(first_row_ends) - min(self.start, other.start) <= self.strides[0]


class Access(NamedTuple):
    """Describes an op's use of one array."""

    region: Region
    written: bool
    by_row: bool  # the op's work on row n touches only row n of this array


def can_share_pass(earlier: Iterable[Access], later: Sequence[Access]) -> bool:
    """Tell whether two ops give the same results if each row goes through both before the next begins."""
    return not any(
        (first.written or second.written)
        and not (first.by_row and second.by_row and first.region.lines_up_with(second.region))
        and first.region.overlaps(second.region)
        for first in earlier
        for second in later
    )
