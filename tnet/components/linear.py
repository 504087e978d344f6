"""Defines the linear layers: one matrix, a matrix for each block of columns, or one shared by all blocks."""

from dataclasses import field
from itertools import accumulate, pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import Width, options
from tnet.components.base import Biased, Component, Step, component
from tnet.components.initial import Init, Initial


@options
class Affine(Biased):
    """This is the base class of layers that multiply by weights and add a bias."""

    init: Init = field(default_factory=Initial)
    """How the first weights are drawn: one of the kinds of `weights`, or the keys of `init`."""

    def add_weights(self, shape: tuple[int, ...], biases: int) -> None:
        self.weights = self.add_parameter("weights", shape)
        self.weights.accumulates = True
        self.add_bias(biases)

    def matrices(self) -> list[NDArray[np.float32]]:
        """Return views of the weights, each with a row for every output."""
        return [self.weights.value]

    def fans(self, matrix: NDArray[np.float32]) -> int:
        """Return how many inputs an output reads (fan-in) plus how many outputs an input feeds (fan-out)."""
        return sum(matrix.shape)

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        for matrix in self.matrices():
            self.init.draw_weights(random, matrix, self.fans(matrix), above)
        self.init.draw_bias(random, self.bias.value)

    def bias_gradient(self, step: Step, dy: Array) -> None:
        step.ops.column_sums(dy, step[self.bias].gradient, step[self.bias].keep)


def _required(units: int | None) -> int:
    if units is None:
        raise TnetError("'units' is missing; only the last layer with weights may leave it out")
    return units


def _share(width: int, what: str, count: int, parts: str) -> int:
    """Divide `width` into `count` equal parts, or raise an error that names both."""
    if width % count:
        raise TnetError(
            f"{width} {what} do not divide into {count} {parts}; choose a number that divides them"
        )
    return width // count


@component("linear")
class Linear(Affine):
    """A matrix and a bias."""

    units: Width | None = None
    """The width of the whole output. The last layer with weights may leave it out, to take the number of
    classes.
    """

    def build(self, input_width: int) -> int:
        units = _required(self.units)
        self.add_weights((units, input_width), units)
        return units

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        step.ops.matmul(x, step[self.weights].operand.mT, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.matmul(dy, step[self.weights].operand, dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        step.ops.matmul(dy.mT, x, step[self.weights].gradient, step[self.weights].keep)
        self.bias_gradient(step, dy)


@component("sparse_linear")
class SparseLinear(Linear):
    """TNet's masked linear layer, whose update keeps masked weights at 0.

    The forward pass does not read the mask.
    """

    def build(self, input_width: int) -> int:
        units = super().build(input_width)
        self.mask, self.accumulator = (
            self.add_constant(name, (units, input_width)) for name in ("mask", "accumulator")
        )
        self.weights.mask, self.weights.accumulator = self.mask, self.accumulator
        self.mask.in_products = self.accumulator.in_products = False
        self.mask.value[:] = 1
        return units


@component("shared_linear")
class SharedLinear(Linear):
    """One matrix and bias for each of several slices of the row.

    It is a linear layer that sees each slice as a row of its own.
    """

    instances: Width
    """How many slices there are."""

    def build(self, input_width: int) -> int:
        units = _required(self.units)
        outputs = _share(units, "units", self.instances, "instances")
        self.add_weights((outputs, _share(input_width, "inputs", self.instances, "instances")), outputs)
        self.weights.step_factor = self.bias.step_factor = 1 / self.instances
        return units

    def _tall(self, x: Array) -> tuple[int, int]:
        """Return the shape of `x` with a row for each slice."""
        return x.shape[0] * self.instances, x.shape[1] // self.instances

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        with step.ops.writing(y, self._tall(y)) as tall:
            super().multiply(step, step.ops.reshaped(x, self._tall(x)), tall)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        with step.ops.writing(dx, self._tall(dx)) as tall:
            super().backward(step, x, y, step.ops.reshaped(dy, self._tall(dy)), tall)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        super().gradients(step, *(step.ops.reshaped(batch, self._tall(batch)) for batch in (x, dy)))


Widths = Annotated[list[Width], Field(min_length=1)]


@component("discrete_linear")
class DiscreteLinear(Affine):
    """A block-diagonal linear layer. It takes `blocks` and `units`, or `inputs` and `outputs`.

    Equal blocks are stored as a stack; unequal ones end to end in a vector.
    """

    blocks: Width | None = None
    """How many equal blocks there are."""
    units: Width | None = None
    """The outputs of all equal blocks together."""
    inputs: Widths | None = None
    """The width that each block takes."""
    outputs: Widths | None = None
    """The width that each block gives."""

    def build(self, input_width: int) -> int:
        if self.blocks and not (self.inputs or self.outputs):
            inputs = [_share(input_width, "inputs", self.blocks, "blocks")] * self.blocks
            outputs = [_share(_required(self.units), "units", self.blocks, "blocks")] * self.blocks
        elif self.inputs and self.outputs and not (self.blocks or self.units):
            inputs, outputs = self.inputs, self.outputs
        else:
            raise TnetError(
                "discrete_linear needs either 'blocks' and 'units', or the lists 'inputs' and 'outputs'"
            )
        if len(inputs) != len(outputs):
            raise TnetError(
                f"'inputs' has {len(inputs)} blocks but 'outputs' has {len(outputs)}; make them equal"
            )
        if sum(inputs) != input_width:
            raise TnetError(
                f"the blocks take {sum(inputs)} values but are given {input_width}; make them equal"
            )
        self._shapes = list(zip(outputs, inputs, strict=True))
        self._inputs, self._outputs = inputs, outputs
        self._equal = len(set(self._shapes)) == 1
        stored = (len(inputs), *self._shapes[0]) if self._equal else (sum(o * i for o, i in self._shapes),)
        self.add_weights(stored, sum(outputs))
        return sum(outputs)

    def matrices(self) -> list[NDArray[np.float32]]:
        return list(self.weights.value) if self._equal else self._matrices(self.weights.value)

    def _matrices(self, weights: Array) -> list[Array]:
        """Return the operands that `weights` holds: one stack, or a matrix for each block."""
        if self._equal:
            return [weights]
        ends = pairwise(accumulate((o * i for o, i in self._shapes), initial=0))
        return [weights[a:b].reshape(shape) for (a, b), shape in zip(ends, self._shapes, strict=True)]

    def _columns(self, x: Array, widths: list[int]) -> list[Array]:
        """Return the views of a batch that go with `_matrices`."""
        if self._equal:
            return [x.reshape((x.shape[0], len(widths), widths[0]), copy=False).swapaxes(0, 1)]
        return [x[:, a:b] for a, b in pairwise(accumulate(widths, initial=0))]

    def _product(
        self, step: Step, a: list[Array], b: list[Array], out: list[Array], keep: float = 0.0
    ) -> None:
        if self._equal:
            step.ops.matmul(a[0], b[0], out[0], keep)
        else:
            step.ops.grouped_matmul(list(zip(a, b, out, strict=True)), keep)

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        weights = [matrix.mT for matrix in self._matrices(step[self.weights].operand)]
        self._product(step, self._columns(x, self._inputs), weights, self._columns(y, self._outputs))

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        weights = self._matrices(step[self.weights].operand)
        self._product(step, self._columns(dy, self._outputs), weights, self._columns(dx, self._inputs))

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        errors, weights = [matrix.mT for matrix in self._columns(dy, self._outputs)], step[self.weights]
        self._product(
            step, errors, self._columns(x, self._inputs), self._matrices(weights.gradient), weights.keep
        )
        self.bias_gradient(step, dy)
