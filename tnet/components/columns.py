"""Defines fixed front-end layers, which choose columns or apply one matrix to every block of them."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import Width
from tnet.components.base import Component, Step, component


class Gather(Component):
    """This is the base class of layers whose outputs are copies of input columns."""

    sources: NDArray[np.int64]  # the input column of each output

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.take_columns(x, self.sources[None], y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        # An input's derivative is the sum over the outputs that copy it, which `readers` lists by column.
        order = np.argsort(self.sources, kind="stable")
        ordered = self.sources[order]
        ranks = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        readers = np.full((ranks.max() + 1, self.input_width), -1)
        readers[ranks, ordered] = order
        step.ops.take_columns(dy, readers, dx)


@component("copy")
class Copy(Gather):
    """Chosen columns."""

    columns: Annotated[list[int], Field(min_length=1)]
    """The input column of each output, counted from 0."""

    def build(self, input_width: int) -> int:
        for outside in (column for column in self.columns if not 0 <= column < input_width):
            raise TnetError(
                f"there is no column {outside}; the {input_width} columns count from 0 (in files, from 1)"
            )
        self.sources = np.array(self.columns)
        return len(self.columns)


@component("transpose")
class Transpose(Gather):
    """Spliced frames of several channels become the channels' trajectories."""

    frames: Width
    """How many frames a row holds."""

    def build(self, input_width: int) -> int:
        if input_width % self.frames:
            raise TnetError(
                f"{input_width} values do not divide into {self.frames} frames; correct the count"
            )
        self.sources = np.arange(input_width).reshape(self.frames, -1).T.ravel()
        return input_width


@component("block_transform")
class BlockTransform(Component):
    """One fixed matrix, without a bias, for each slice of the row: the first rows of a DCT, unless it comes
    from a file.
    """

    blocks: Width
    """How many slices there are."""
    units: Width
    """The outputs of all slices together."""

    def build(self, input_width: int) -> int:
        if input_width % self.blocks or self.units % self.blocks:
            raise TnetError(
                f"{self.blocks} blocks do not divide {self.units} and {input_width}; correct the sizes"
            )
        self.matrix = self.add_constant("matrix", (self.units // self.blocks, input_width // self.blocks))
        return self.units

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        """The first rows of a discrete cosine transform, as TNet's front end has them."""
        count, length = self.matrix.value.shape
        angles = np.pi * np.outer(np.arange(count), np.arange(length) + 0.5) / length
        self.matrix.value[:] = (2 / length) ** 0.5 * np.cos(angles)

    def _multiply(self, step: Step, x: Array, matrix: Array, out: Array) -> None:
        """Multiply each block of columns by `matrix`, taking the block as a row of its own."""
        rows = x.shape[0] * self.blocks
        with step.ops.writing(out, (rows, matrix.shape[1])) as tall:
            step.ops.matmul(step.ops.reshaped(x, (rows, matrix.shape[0])), matrix, tall)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._multiply(step, x, step[self.matrix].operand.mT, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self._multiply(step, dy, step[self.matrix].operand, dx)


@component("identity")
class Identity(Component):
    """Gives its input: for a branch of `parallel` that passes columns on, or to give them a name."""

    keeps_shape = True

    def is_identity(self, training: bool) -> bool:
        return True


@component("ivector")
class Ivector(Component):
    """Appends the i-vector that a network from Kaldi takes to each frame. It is zeros, unless
    `tnet-forward --ivectors` or the second input of an ONNX model gives one.
    """

    size: Width
    """How many values it has."""

    def build(self, input_width: int) -> int:
        return input_width + self.size

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.copy(x, y[:, : self.input_width])
        step.ops.copy(step.ops.zeros((y.shape[0], self.size), y.dtype), y[:, self.input_width :])

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.copy(dy[:, : self.input_width], dx)
