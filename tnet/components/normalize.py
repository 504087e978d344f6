"""Defines a fixed shift and scale for each column: y = (x + shift) * scale."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.components.base import Component, Step, component


class ShiftScale(Component):
    """This is the base class of layers that shift columns, scale them, or both, as `parts` says."""

    parts: ClassVar[tuple[str, ...]]
    keeps_shape = True

    def build(self, input_width: int) -> int:
        for part in self.parts:
            self.add_constant(part, (input_width,)).value[:] = part == "scale"
        return input_width

    @property
    def rate_factor(self) -> float:
        """Return 1 if a part learns. Only Kaldi's programs ask for that, and never for both in one layer."""
        return float(any(parameter.learns for parameter in self.parameters.values()))

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        (part,) = self.parts
        step.ops.column_sums(dy, step[self.parameters[part]].gradient, times=x if part == "scale" else None)

    def vectors(self, step: Step) -> tuple[Array | None, Array | None]:
        """Return the shift and the scale on the device, with None for one that the layer lacks."""
        shift, scale = (self.parameters.get(part) for part in ("shift", "scale"))
        return shift and step[shift].value, scale and step[scale].value

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.shift_scale(x, *self.vectors(step), y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.shift_scale(dy, None, self.vectors(step)[1], dx)


@component("shift")
class Shift(ShiftScale):
    """A fixed shift of each column: the first half of `normalize`, as a network file may hold it alone."""

    parts = ("shift",)


@component("scale")
class Scale(ShiftScale):
    """A fixed scale of each column: the second half of `normalize`, as a network file may hold it alone."""

    parts = ("scale",)


@component("normalize")
class Normalize(ShiftScale):
    """Zero mean and unit variance, estimated once from the training frames, or from a sample if they are
    over four million. A constant column is only shifted.
    """

    parts = ("shift", "scale")

    def fit(self, mean: NDArray[np.float64], variance: NDArray[np.float64]) -> None:
        """Set the shift and scale that normalise columns with this mean and variance."""
        # A column whose spread is below float32's resolution is constant, and is only shifted.
        varies = variance > np.maximum((1e-7 * mean) ** 2, 1e-30)
        self.parameters["shift"].value[:] = -mean
        self.parameters["scale"].value[:] = np.where(varies, variance, 1) ** -0.5
