"""Defines batch normalisation, by channel for a row that has a shape and otherwise by column."""

import copy

import numpy as np

from tnet.backends.arguments import BATCH_NORM_EPSILON, Array, Moments, Rows
from tnet.base.errors import TnetError
from tnet.base.options import Width
from tnet.components.base import Biased, Component, Step, component
from tnet.components.linear import Affine
from tnet.components.normalize import Scale, Shift

RUNNING_RATE = 0.1


def _of_whole_batch(step: Step, sums: Array) -> Array:
    """Return `sums` added up over the ranks that share the batch."""
    if step.parts == 1:
        return sums
    whole = step.ops.zeros(sums.shape, sums.dtype)
    step.ops.copy(sums, whole)
    step.ops.all_sum(whole)
    return whole


@component("batch_norm")
class BatchNorm(Biased):
    """Batch normalisation. Frozen, it keeps its running statistics. At inference it is folded into the
    weights below, or into a fixed scale and shift.
    """

    channels: Width | None = None
    """By default one for each z of a row that has a shape, otherwise for each column."""

    keeps_shape = True

    def build(self, input_width: int) -> int:
        self.channels = self.channels or (self.given_shape[2] if self.given_shape else input_width)
        if input_width % self.channels:
            raise TnetError(
                f"{input_width} values do not divide into {self.channels} channels; correct 'channels'"
            )
        self._channels, self._positions = self.channels, input_width // self.channels
        self.gain = self.add_parameter("gain", (self.channels,), decay=False)
        self.add_bias(self.channels)
        self.mean, self.variance = (
            self.add_constant(name, (self.channels,)) for name in ("mean", "variance")
        )
        self.gain.value[:] = self.variance.value[:] = 1
        return input_width

    def _uses_batch(self, step: Step) -> bool:
        """Tell whether the batch's own statistics are used. Freezing the layer freezes its statistics too."""
        return step.training and self.rate_factor > 0

    def _sums(self, step: Step, x: Array, times: Array) -> Array:
        """Return the sums of x and of x * times in each channel."""
        ops, tall = step.ops, (x.shape[0] * self._positions, self._channels)
        sums, columns = ops.zeros((2, self._channels), np.float64), ops.reshaped(x, tall)
        ops.column_sums(columns, sums[0])
        ops.column_sums(columns, sums[1], times=columns if times is x else ops.reshaped(times, tall))
        return sums

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        ops, sums, summed = step.ops, None, step.rows
        shift, scale = (ops.zeros((self._channels,), ops.master_dtype) for _ in range(2))
        normalized = step.scratch(x.shape) if self._uses_batch(step) else y
        if self._uses_batch(step):
            ops.mask(x, step.rows, normalized)
            sums = _of_whole_batch(step, self._sums(step, normalized, normalized))
            if step.parts > 1:
                chunks, length = summed.frames.shape
                summed = Rows(ops.zeros((step.parts * chunks, length), np.int64), summed.reach)
                ops.all_gather(step.rows.frames, summed.frames)
        moments = Moments(step[self.mean].value, step[self.variance].value, shift, scale)
        ops.batch_moments(sums, summed, self._positions, RUNNING_RATE * step.share, moments)
        if step.backward or self._uses_batch(step):
            ops.shift_scale(x, shift, scale, normalized)
            ops.shift_scale(normalized, None, step[self.gain].value, y)
        else:
            ops.multiply(scale, step[self.gain].value, scale)
            ops.shift_scale(x, shift, scale, y)
        step.saved.update(normalized=normalized, scale=scale, summed=summed)

    def _error_sums(self, step: Step, dy: Array) -> Array:
        """Return the sums of dy and of dy * normalized, which both backward methods need."""
        return step.once("sums", lambda: self._sums(step, dy, step.saved["normalized"]))

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, scale, gain = step.ops, step.saved["scale"], step[self.gain].value
        if self._uses_batch(step):
            sums, summed = _of_whole_batch(step, self._error_sums(step, dy)), step.saved["summed"]
            ops.batch_norm_gradient(step.saved["normalized"], dy, sums, summed, step.rows, scale, gain, dx)
        else:
            ops.shift_scale(dy, None, scale, dx)
            ops.shift_scale(dx, None, gain, dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        sums = self._error_sums(step, dy)
        for row, parameter in enumerate((self.bias, self.gain)):
            step.ops.column_sums(sums[row : row + 1], step[parameter].gradient, step[parameter].keep)

    def folded(self, below: list[Component]) -> list[Component]:
        """Return the layers `below` followed by this one, in their form for inference.

        This one is folded into the weights under it where it can be, and otherwise becomes a scale and shift.
        """
        scale = self.gain.value / np.sqrt(self.variance.value.astype(np.float64) + BATCH_NORM_EPSILON)
        shift = self.bias.value - self.mean.value * scale
        if below and isinstance(below[-1], Affine) and len(below[-1].bias.value) % self._channels == 0:
            affine = copy.deepcopy(below[-1])
            scale, shift = (np.resize(vector, affine.bias.value.shape) for vector in (scale, shift))
            ends = np.cumsum([len(matrix) for matrix in affine.matrices()])
            for matrix, factors in zip(affine.matrices(), np.split(scale, ends[:-1]), strict=True):
                matrix *= factors[:, None]
            affine.bias.value[:] = affine.bias.value * scale + shift
            return [*below[:-1], affine]
        fixed: list[Component] = [Scale(), Shift()]
        for layer, values in zip(fixed, (scale, shift), strict=True):
            layer.connect(self.input_width)
            layer.parameters[layer.kind].value[:] = np.tile(values, self._positions)
        return [*below, *fixed]
