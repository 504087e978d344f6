"""Defines layers that choose frames: neighbours side by side, or one frame in every few."""

from typing import Annotated

from pydantic import Field

from tnet.backends.arguments import Array, Rows, context_of
from tnet.base.errors import TnetError
from tnet.base.options import Positive
from tnet.components.base import Component, Step, component

MAX_OFFSET = 10_000


@component("splice")
class Splice(Component):
    """Joins frames, repeating an utterance's first and last. It may stand above trained layers."""

    context: Annotated[int, Field(ge=0, le=MAX_OFFSET)] | None = None
    """Frames on each side."""
    offsets: (
        Annotated[list[Annotated[int, Field(ge=-MAX_OFFSET, le=MAX_OFFSET)]], Field(min_length=1)] | None
    ) = None
    """Instead of `context`, the frames to join, such as `[-2, 0, 2]`."""

    def build(self, input_width: int) -> int:
        if (self.context is None) == (self.offsets is None):
            raise TnetError("splice needs either 'context' (such as 5) or 'offsets' (such as [-2, 0, 2])")
        either_side = self.context or 0
        self.times = self.offsets or list(range(-either_side, either_side + 1))
        return input_width * len(self.times)

    @property
    def context_frames(self) -> tuple[int, int]:
        return context_of(self.times)

    def rows(self, step: Step) -> Rows:
        """Return the rows of its input, with the utterances that it clamps to."""
        return step.rows

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.splice(x, self.rows(step), self.times, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.splice_gradient(dy, self.rows(step), self.times, dx)


@component("subsample")
class Subsample(Component):
    """Keeps frames 0, `factor`, 2 * `factor`, ... of each utterance, with their labels."""

    factor: Annotated[int, Field(ge=1, le=1000)]
    """The outputs' frame shift is so many times the inputs'."""
    longest_shift: Positive | None = None
    """In seconds. Where the data's frames lie far apart, the factor is lowered to keep within this."""

    keeps_shape = True

    @property
    def stride(self) -> int:
        return self.factor

    def is_identity(self, training: bool) -> bool:
        return self.factor == 1

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.splice(x, step.rows, [0], y, self.factor)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.splice_gradient(dy, step.rows, [0], dx, self.factor)
