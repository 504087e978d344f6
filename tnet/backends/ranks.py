"""Represents the processes that work together. All of them must call each method, in the same order."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")


class Ranks:
    """Implements the exchanges for one process alone; `training/mpi.py` has the class for several."""

    rank, size = 0, 1
    local_rank, local_size = 0, 1  # among those on this machine

    def all_sum(self, values: NDArray[Any]) -> None:
        """Replace `values`, which is contiguous, with the sum over the ranks."""

    def all_gather(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Fill `out` with each rank's `values` in turn."""
        out.reshape(values.shape)[...] = values

    def allgather(self, value: T) -> list[T]:
        """Return each rank's `value`."""
        return [value]

    def each(self, make: Callable[[], T]) -> list[T]:
        """Return what `make` gives on each rank. If it raises a user's error on some, all raise the first."""
        return [make()]

    def share(self, count: int) -> range:
        """Return which of so many items are this rank's, if each rank takes a run of them."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def part(self, chunks: int) -> range:
        """Return this rank's chunks of a batch. All have equally many, so some may lie beyond its end."""
        own = -(-chunks // self.size)
        return range(self.rank * own, (self.rank + 1) * own)

    def broadcast(self, make: Callable[[], T]) -> T:
        """Return what `make` gives on the first rank, the only one to call it."""
        return make()


ALONE = Ranks()
