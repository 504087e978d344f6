"""Defines layers that see a row as an x by y by z array, z fastest: reshape, convolution and pooling.

Axes left out of a shape or a size are 1. Input that fills no last window is not read. Convolution
multiplies patches, of which a layer has two buffers of at most `ops.patch_bytes`, or of one frame's if that
is more.
"""

from collections.abc import Iterator
from math import prod
from typing import Annotated, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.backends.geometry import Pooling, Triple, Windowing
from tnet.base.errors import TnetError
from tnet.base.options import MAX_WIDTH, Width, one_or_more, options
from tnet.components.base import Component, Step, component
from tnet.components.linear import Affine

Length = Annotated[int, Field(ge=-MAX_WIDTH, le=MAX_WIDTH)]  # what is too small is refused with the shapes
Lengths = Annotated[list[Length], one_or_more(Length), Field(min_length=1, max_length=3)]


def _triple(values: list[int], rest: Triple) -> Triple:
    """Complete up to three values with those of `rest`."""
    x, y, z = (*values, *rest[len(values) :])
    return x, y, z


def _written(values: Triple) -> str:
    return "x".join(map(str, values))


def _checked_shape(values: list[int], width: int) -> Triple:
    shape = _triple(values, (1, 1, 1))
    if min(shape) < 1 or prod(shape) != width:
        raise TnetError(
            f"the shape {_written(shape)} has {prod(shape)} values but a row has {width}; make them equal"
        )
    return shape


def window_columns(windows: Windowing) -> NDArray[np.int64]:
    """Return a row for each window, with the input columns that it reads; -1 for padding."""
    image = np.arange(prod(windows.shape)).reshape(windows.shape)
    image = np.pad(image, [(padding, padding) for padding in windows.padding], constant_values=-1)
    taken = sliding_window_view(image, windows.size)[tuple(slice(None, None, step) for step in windows.step)]
    return taken.reshape(-1, prod(windows.size))


@component("reshape")
class Reshape(Component):
    """Tells the next layers how to see a row. It costs nothing."""

    shape: Lengths
    """[x, y, z], z fastest."""

    def build(self, input_width: int) -> int:
        self.output_shape = _checked_shape(self.shape, input_width)
        return input_width

    def is_identity(self, training: bool) -> bool:
        return True


@options
class Windowed(Component):
    """This is the base class of layers that slide a window over an image."""

    size: Lengths
    """Of a window: [x, y, z], or [x, y] for `conv`."""
    step: Lengths | None = None
    """From one window to the next; by default the size, or 1 for `conv`."""
    # Taken from the layers below, and saved, so that the layer means the same wherever it is put.
    input_shape: Lengths | None = None
    """Overrides the shape that the layers below give."""

    def shape(self) -> Triple:
        """Return the input's shape, and keep it in `input_shape` so that it is saved."""
        given = self.input_shape or self.given_shape
        if not given:
            raise TnetError(
                f"a row of {self.input_width} values has no shape; put a reshape layer before this one"
            )
        shape = _checked_shape(list(given), self.input_width)
        self.input_shape = list(shape)
        return shape

    def fit(self, windows: Windowing) -> Windowing:
        """Return `windows`, after checking that they fit the input."""
        size, step, shape = map(_written, (windows.size, windows.step, windows.shape))
        padded = f" with padding {_written(windows.padding)}" if any(windows.padding) else ""
        if min(*windows.size, *windows.step) < 1 or min(windows.padding) < 0:
            raise TnetError(
                f"a window of {size} cannot move in steps of {step} over an input of {shape}{padded}; "
                "use sizes and steps of 1 or more, and no negative padding"
            )
        if min(windows.counts) < 1:
            raise TnetError(
                f"a window of {size} is larger than its input of {shape}{padded}; make it smaller"
            )
        return windows


@component("conv")
class Conv(Windowed, Affine):
    """Convolution. Each filter spans all of z, and its weights lie as the input does."""

    filters: Width
    """How many there are. They are the output's z."""
    padding: Lengths | None = None
    """Zeros on both sides: [x, y]."""

    def build(self, input_width: int) -> int:
        shape = self.shape()
        if any(len(lengths or []) > 2 for lengths in (self.size, self.step, self.padding)):
            raise TnetError(
                f"a filter spans all of z in {_written(shape)}; give size, step and padding as [x, y]"
            )
        # One number stands for every axis that the filter has.
        step, padding = (
            lengths * (len(self.size) // len(lengths) or 1)
            for lengths in (self.step or [1], self.padding or [0])
        )
        self.windows = self.fit(
            Windowing(
                shape,
                _triple(self.size, (1, 1, shape[2])),
                _triple(step, (1, 1, 1)),
                _triple(padding, (0, 0, 0)),
            )
        )
        self.output_shape = (*self.windows.counts[:2], self.filters)
        self._positions = prod(self.windows.counts)
        self.add_weights((self.filters, prod(self.windows.size)), self.filters)
        return self._positions * self.filters

    def fans(self, matrix: NDArray[np.float32]) -> int:
        return int(matrix.shape[1]) + self.filters * prod(self.windows.size[:2])

    def _tall(self, y: Array) -> tuple[int, int]:
        """Return the shape of `y` with a row for each window position."""
        return y.shape[0] * self._positions, self.filters

    def _slices(
        self, step: Step, x: Array, tall: Array, patches: Array | None = None
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Split a batch so that its patches fit in `ops.patch_bytes`.

        For each slice it yields the rows of `x`, a buffer for their patches, and the rows of `tall`.
        """
        rows, width = x.shape[0], prod(self.windows.size)
        bytes_per_row = np.dtype(step.ops.dtype).itemsize * self._positions * width
        fitting = max(1, step.ops.patch_bytes // bytes_per_row)
        size = -(-rows // -(-rows // fitting))  # evenly, so that the last slice is no sliver
        if patches is None:
            patches = step.ops.zeros((size * self._positions, width))
        for first in range(0, rows, size):
            part = tall[first * self._positions : (first + size) * self._positions]
            yield x[first : first + size], patches[: part.shape[0]], part

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        with step.ops.writing(y, self._tall(y)) as tall:
            for rows, patches, out in self._slices(step, x, tall):
                step.ops.unfold(rows, self.windows, patches)
                step.ops.matmul(patches, step[self.weights].operand.mT, out)
                step.saved.setdefault("patches", patches)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        for rows, patches, error in self._slices(step, dx, step.ops.reshaped(dy, self._tall(dy))):
            step.ops.matmul(error, step[self.weights].operand, patches)
            step.ops.fold(patches, self.windows, rows)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        tall, weights = step.ops.reshaped(dy, self._tall(dy)), step[self.weights]
        # Backwards, because the forward pass left the last slice's patches in the buffer.
        for index, (rows, patches, error) in enumerate(
            reversed(list(self._slices(step, x, tall, step.saved["patches"])))
        ):
            if index:
                step.ops.unfold(rows, self.windows, patches)
            step.ops.matmul(error.mT, patches, weights.gradient, 1 if index else weights.keep)
        self.bias_gradient(step, tall)


@options
class Pool(Windowed):
    """This is the base class of max and average pooling."""

    average: ClassVar[bool]
    #: Kaldi's nnet1 divides an input's derivative by the number of windows that cover it.
    divides_overlaps = False

    def build(self, input_width: int) -> int:
        size, step = _triple(self.size, (1, 1, 1)), self.step or self.size
        step = step * (len(self.size) if len(step) == 1 else 1)
        self.pooling = Pooling(self.fit(Windowing(self.shape(), size, _triple(step, size))), self.average)
        self.output_shape = self.pooling.windows.counts
        return prod(self.output_shape)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.pool(x, self.pooling, None, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.pool_gradient(x, y, dy, self.pooling, None, dx)
        if self.divides_overlaps:
            covers = np.bincount(window_columns(self.pooling.windows).ravel(), minlength=self.input_width)
            step.ops.shift_scale(dx, None, step.ops.constant(1 / covers.clip(1).astype(np.float32)), dx)


@component("max_pool")
class MaxPool(Pool):
    """Each window's maximum. Every input that equals it gets the whole derivative."""

    average = False


@component("avg_pool")
class AveragePool(Pool):
    """Each window's mean."""

    average = True
