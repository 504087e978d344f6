"""Lays out a batch for recurrent layers.

Inside them, rows are ordered by time and then by stream, so that a time step is a run of rows, and so that a
state shifted by one step is a view.
"""

from numpy.typing import DTypeLike

from tnet.backends.arguments import Array, Rows
from tnet.components.base import Step

_SHORTEST_BLOCK = 4  # time steps; shorter blocks would cost more launches than they let overlap


class TimeSteps:
    """Gives a recurrent layer its rows in order of time, and carries its state between chunks."""

    def __init__(self, step: Step, reverse: bool = False, *, whole: bool = False) -> None:
        """Plan the time steps. With `whole`, for a layer that needs all its input first, use one block."""
        self._step, self.reverse = step, reverse
        self.streams, self._length = step.rows.frames.shape
        self.times = range(self._length)[:: -1 if reverse else 1]
        size = self._length if whole else max(_SHORTEST_BLOCK, -(-self._length // step.ops.time_blocks))
        self._blocks = [slice(first, first + size) for first in range(0, self._length, size)]

    def reorder(self, x: Array, out: Array, to_time: bool) -> None:
        """Copy rows from the order by stream into the order by time, or back."""
        by_stream, by_time = (x, out) if to_time else (out, x)
        views = (
            by_stream.reshape((self.streams, self._length, x.shape[1]), copy=False).swapaxes(0, 1),
            by_time.reshape((self._length, self.streams, x.shape[1]), copy=False),
        )
        for block in self._blocks:
            self._step.ops.copy(*(view[block] for view in (views if to_time else views[::-1])))

    def multiply(self, x: Array, weights: Array, out: Array, keep: float = 0.0) -> None:
        """Record a product over all times, whose rows are ordered by time."""
        for block in self._blocks:
            rows = slice(block.start * self.streams, block.stop * self.streams)
            self._step.ops.matmul(x[rows], weights, out[rows], keep)

    def state(self, width: int, dtype: DTypeLike | None = None) -> tuple[Array, Array]:
        """Make a state buffer, and return two views: the state at each time, and at the time before."""
        buffer = self._step.ops.zeros(((self._length + 1) * self.streams, width), dtype)
        early, late = buffer[: -self.streams], buffer[self.streams :]
        return (early, late) if self.reverse else (late, early)

    def at(self, time: int, buffer: Array) -> Array:
        """Return a buffer's rows at one time."""
        return buffer[time * self.streams : (time + 1) * self.streams]

    def rows_at(self, time: int) -> Rows:
        return Rows(self._step.rows.frames[:, time : time + 1], self._step.rows.reach)

    def resume(self, name: str, before: Array) -> None:
        """Start from the state that the step before carried."""
        carried, ops = self._step.carried, self._step.ops
        if name not in carried:
            carried[name] = ops.zeros((self.streams, before.shape[1]), before.dtype)
        ops.copy(carried[name], self.at(0, before))

    def carry(self, name: str, state: Array) -> None:
        """Keep the state for the next step to resume from."""
        # Not from the last time step: context for a splice above is run again by the next chunk.
        self._step.ops.copy(self.at(self._step.length - 1, state), self._step.carried[name])
