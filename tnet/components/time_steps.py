"""What recurrent layers share.

Inside them, rows are ordered by time and then by stream, so that a time step is a run of rows, and so that
a state shifted by one step is a view.
"""

from numpy.typing import DTypeLike

from tnet.backends.arguments import Array, Rows
from tnet.components.base import Step


class TimeSteps:
    def __init__(self, step: Step, reverse: bool = False) -> None:
        self._step, self.reverse = step, reverse
        self.streams, self._length = step.rows.frames.shape
        self.times = range(self._length)[:: -1 if reverse else 1]

    def reorder(self, x: Array, out: Array, to_time: bool) -> None:
        by_stream, by_time = (x, out) if to_time else (out, x)
        views = (
            by_stream.reshape((self.streams, self._length, x.shape[1]), copy=False).swapaxes(0, 1),
            by_time.reshape((self._length, self.streams, x.shape[1]), copy=False),
        )
        self._step.ops.copy(*(views if to_time else views[::-1]))

    def state(self, width: int, dtype: DTypeLike | None = None) -> tuple[Array, Array]:
        """A new buffer's values at each time, and those of the step before it."""
        buffer = self._step.ops.zeros(((self._length + 1) * self.streams, width), dtype)
        early, late = buffer[: -self.streams], buffer[self.streams :]
        return (early, late) if self.reverse else (late, early)

    def at(self, time: int, buffer: Array) -> Array:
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
        # Not from the last time step: context for a splice above is run again by the next chunk.
        self._step.ops.copy(self.at(self._step.length - 1, state), self._step.carried[name])
