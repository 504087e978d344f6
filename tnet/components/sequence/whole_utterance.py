"""Defines layers that look at sums over a whole utterance, for which each chunk is one utterance."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import NonNegative, Width
from tnet.components.base import Component, Memory, Step, component

#: A basis whose weights add up to no more than this over the utterance is left out.
LEAST_SHARE = 0.1
Frames = Annotated[int, Field(ge=0, le=1_000_000)]


class WholeUtterance(Component):
    """This is the base class of layers that need a whole utterance at once."""

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE


@component("utterance_mean")
class UtteranceMean(WholeUtterance):
    """Every row becomes the mean of the utterance's rows."""

    shrinkage: NonNegative = 0.0
    """Added to the number of rows that their sum is divided by."""
    divide: bool = True
    """If false, the sum is not divided."""

    keeps_shape = True
    #: Kaldi's programs multiply the derivative by this.
    boost = 1.0

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.chunk_sums(x, step.rows, self.shrinkage if self.divide else None, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.forward(step, dy, dx)
        if self.boost != 1:
            step.ops.add_scaled(dx, self.boost - 1, dx)


@component("statistics_pool")
class StatisticsPool(WholeUtterance):
    """One row for the whole utterance: the mean of each column, and then its standard deviation. The layers
    above it work on that row alone.
    """

    deviation: bool = True
    """If false, only the means are given."""
    variance_floor: NonNegative = 1e-5
    """A smaller variance is raised to this."""
    margins: Annotated[list[Frames], Field(min_length=2, max_length=2)] | None = None
    """So many frames at the start and at the end are left out, as Kaldi's x-vectors leave out those whose
    context is incomplete.
    """
    min_frames: Frames = 0
    """The margins of a shorter utterance shrink as if it were padded to this length. One frame stays."""

    pools = True

    def build(self, input_width: int) -> int:
        return 2 * input_width if self.deviation else input_width

    def forward(self, step: Step, x: Array, y: Array) -> None:
        rows = step.saved["rows"] = step.rows
        if self.margins:
            rows = step.saved["rows"] = replace(rows, frames=step.ops.zeros(rows.frames.shape, np.int64))
            step.ops.trim(step.rows, self.margins, self.min_frames, rows.frames)
        step.ops.chunk_statistics(x, rows, self.variance_floor, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.chunk_statistics_gradient(x, dy, step.saved["rows"], self.variance_floor, dx)


@component("mixture")
class Mixture(WholeUtterance):
    """For a row of equal blocks and then a weight for each, the weighted sum. A block whose weights add up to
    0.1 or less over the utterance is left out.
    """

    bases: Width
    """How many blocks there are."""

    def build(self, input_width: int) -> int:
        if input_width % self.bases or input_width == self.bases:
            raise TnetError(
                f"{input_width} values are not {self.bases} blocks and their weights; correct 'bases'"
            )
        return input_width // self.bases - 1

    def _basis(self, x: Array, index: int) -> Array:
        return x[:, index * self.output_width : (index + 1) * self.output_width]

    def _weight(self, x: Array, index: int) -> Array:
        return x[:, x.shape[1] - self.bases + index :][:, :1]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        ops, rows = step.ops, x.shape[0]
        used, term = ops.zeros((rows, self.bases)), ops.zeros(y.shape)
        ops.chunk_sums(x[:, -self.bases :], step.rows, None, used)
        ops.exceeds(used, ops.constant(np.full(used.shape, LEAST_SHARE, np.float32)), used)
        factors = [ops.zeros((rows,), ops.master_dtype) for _ in range(self.bases)]
        for index, factor in enumerate(factors):
            ops.row_sums(self._weight(x, index), factor, times=self._weight(used, index))
            ops.scale_rows(self._basis(x, index), factor, term if index else y)
            if index:
                ops.add_scaled(term, 1, y)
        step.saved.update(used=used, factors=factors)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, along = step.ops, step.ops.zeros(x.shape[:1], step.ops.master_dtype)
        for index, factor in enumerate(step.saved["factors"]):
            ops.scale_rows(dy, factor, self._basis(dx, index))
            ops.row_sums(dy, along, times=self._basis(x, index))
            ops.scale_rows(self._weight(step.saved["used"], index), along, self._weight(dx, index))
