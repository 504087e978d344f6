"""The processes that train together. Every method must be called by all of them, in the same order."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")


class Ranks:
    """One process alone; `training/mpi.py` has the class for several."""

    rank, size = 0, 1
    local_rank, local_size = 0, 1  # among those on this machine

    def all_sum(self, values: NDArray[Any]) -> None:
        """Replace `values`, which is contiguous, with the sum over the ranks."""

    def all_gather(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Fill `out` with each rank's `values` in turn."""
        out.reshape(values.shape)[...] = values

    def everyone(self, own: T) -> list[T]:
        """Each rank's object."""
        return [own]

    def from_first(self, make: Callable[[], T]) -> T:
        """What `make` gives on the first rank, the only one to call it."""
        return make()


ALONE = Ranks()
