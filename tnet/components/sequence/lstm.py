"""Defines the LSTM of Kaldi's nnet1, with peepholes, a projection and clipping, one-way or bidirectional.

The gates are in the order g, i, f, o. The forget biases start 1 above those of `init`. Biases and peepholes
do not decay.
"""

from dataclasses import field

import numpy as np

from tnet.backends.arguments import Array, Cell, CellErrors
from tnet.base.options import NonNegative, Width
from tnet.components.base import Component, Memory, Parameter, Step, Trainable, component
from tnet.components.initial import Init, Initial
from tnet.components.sequence.time_steps import TimeSteps


@component("lstm")
class Lstm(Trainable):
    """The LSTM of Kaldi's nnet1."""

    cells: Width
    """In each direction."""
    projection: Width | None = None
    """The width of the output, which is also what is fed back; by default there is no projection."""
    peepholes: bool = True
    """Whether the gates see the cells."""
    bidirectional: bool = False
    """The output is the forward half, then the backward half."""
    cell_clip: NonNegative = 0.0
    """Kaldi's limit on the cells; 0 is none. It does not block the derivative."""
    diff_clip: NonNegative = 0.0
    """The same on the gates' derivatives."""
    cell_diff_clip: NonNegative = 0.0
    """The same on the cells' derivatives."""
    grad_clip: NonNegative = 0.0
    """The same on the velocity."""
    init: Init = field(default_factory=Initial)
    """How the first weights are drawn: one of the kinds of `weights`, or the keys of `init`."""

    def build(self, input_width: int) -> int:
        self.width = self.projection or self.cells
        shapes = {
            "input_weights": (4 * self.cells, input_width),
            "recurrent_weights": (4 * self.cells, self.width),
            "bias": (4 * self.cells,),
            "peepholes": (3 * self.cells,) if self.peepholes else (),
            "projection": (self.width, self.cells) if self.projection else (),
        }
        self.directions = [
            {
                name: self.add_parameter(prefix + name, shape, decay=len(shape) == 2)
                for name, shape in shapes.items()
                if shape
            }
            for prefix in (("", "reverse_") if self.bidirectional else ("",))
        ]
        for parameter in self.parameters.values():
            parameter.accumulates, parameter.velocity_limit = True, self.grad_clip
        return self.width * len(self.directions)

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE if self.bidirectional else Memory.PAST

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        for parameters in self.directions:
            for name, parameter in parameters.items():
                if parameter.value.ndim == 2:
                    outputs = self.width if name == "projection" else self.cells
                    self.init.draw_weights(random, parameter.value, outputs + parameter.value.shape[1], None)
            self.init.draw_bias(random, parameters["bias"].value)
            parameters["bias"].value[2 * self.cells : 3 * self.cells] += 1  # remember, until taught to forget

    def _part(self, y: Array, direction: "_Unrolled") -> Array:
        """Return the columns of `y` that belong to one direction."""
        return y[:, direction.reverse * self.width :][:, : self.width]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        inputs = step.scratch(x.shape)
        TimeSteps(step, whole=self.bidirectional).reorder(x, inputs, to_time=True)
        step.saved["directions"] = [
            _Unrolled(self, parameters, index == 1, step, inputs)
            for index, parameters in enumerate(self.directions)
        ]
        for direction in step.saved["directions"]:
            direction.forward()
            direction.reorder(direction.outputs, self._part(y, direction), to_time=False)

    def _through_time(self, step: Step, dy: Array) -> list["_Unrolled"]:
        """Backpropagate through time in each direction, once for both backward methods."""
        directions: list[_Unrolled] = step.saved["directions"]
        return step.once(
            "errors", lambda: [direction.through_time(self._part(dy, direction)) for direction in directions]
        )

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        errors = step.scratch(dx.shape)
        for direction in self._through_time(step, dy):
            direction.multiply(
                direction.gate_errors,
                direction.buffers["input_weights"].operand,
                errors,
                float(direction.reverse),
            )
        TimeSteps(step, whole=self.bidirectional).reorder(errors, dx, to_time=False)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        for direction in self._through_time(step, dy):
            direction.gradients()


class _Unrolled(TimeSteps):
    """Records one direction of an LSTM over all the time steps of a batch."""

    def __init__(
        self, layer: Lstm, parameters: dict[str, Parameter], reverse: bool, step: Step, inputs: Array
    ) -> None:
        super().__init__(step, reverse, whole=layer.bidirectional)
        self.buffers = {name: step[parameter] for name, parameter in parameters.items()}
        self._layer, self._ops, self._inputs, self._rows = layer, step.ops, inputs, step.rows.count
        self._gates = step.scratch((self._rows, 4 * layer.cells), np.float32)
        self._cells, self._cells_before = self.state(layer.cells, np.float32)
        self.outputs, self._outputs_before = self.state(layer.width)
        self._unprojected = step.scratch((self._rows, layer.cells)) if layer.projection else self.outputs

    def _cell(self, time: int) -> Cell:
        gates, previous, cells = (
            self.at(time, buffer) for buffer in (self._gates, self._cells_before, self._cells)
        )
        peepholes = self.buffers["peepholes"].value if self._layer.peepholes else None
        return Cell(self.rows_at(time), self.reverse, gates, previous, cells, peepholes)

    def _prepacked(self) -> tuple[Array, Array]:
        """Return the recurrent weights and the projection, which every time step reads."""
        ops, weights, scratch = self._ops, self.buffers, self._step.scratch
        projection = ops.prepack(weights["projection"].operand, scratch) if self._layer.projection else None
        return ops.prepack(weights["recurrent_weights"].operand, scratch), projection

    def forward(self) -> None:
        """Record all time steps. A unidirectional layer carries its state from one chunk to the next."""
        ops, weights, at = self._ops, self.buffers, self.at
        states = {"cells": (self._cells, self._cells_before), "outputs": (self.outputs, self._outputs_before)}
        states = {} if self._layer.bidirectional else states
        for name, (_, before) in states.items():
            self.resume(name, before)
        recurrent = ops.zeros((self.streams, self._gates.shape[1]), np.float32)
        self.multiply(self._inputs, weights["input_weights"].operand.mT, self._gates)
        recurrent_weights, projection = self._prepacked()
        for time in self.times:
            ops.matmul(at(time, self._outputs_before), recurrent_weights.mT, recurrent)
            ops.lstm_cell(
                self._cell(time),
                recurrent,
                weights["bias"].value,
                self._layer.cell_clip,
                at(time, self._unprojected),
            )
            if self._layer.projection:
                ops.matmul(at(time, self._unprojected), projection.mT, at(time, self.outputs))
        for name, (state, _) in states.items():
            self.carry(name, state)

    def through_time(self, dy: Array) -> "_Unrolled":
        """Record backpropagation through time, which fills `gate_errors`."""
        ops, layer, at = self._ops, self._layer, self.at
        self._errors = self._step.scratch(self.outputs.shape)
        self.gate_errors, self._passed = (self._step.scratch(self._gates.shape) for _ in range(2))
        self._terms = self._step.scratch((self._rows, 3 * layer.cells)) if layer.peepholes else None
        cell_errors, unprojected = (
            ops.zeros((self.streams, layer.cells), dtype) for dtype in (np.float32, None)
        )
        self.reorder(dy, self._errors, to_time=True)
        later, (recurrent_weights, projection) = None, self._prepacked()
        for time in reversed(self.times):
            error = at(time, self._errors)
            if later is not None:
                ops.matmul(later, recurrent_weights, error, keep=1)
            if layer.projection:
                ops.matmul(error, projection, unprojected)
            terms = None if self._terms is None else at(time, self._terms)
            out = CellErrors(
                cell_errors, later is None, at(time, self.gate_errors), at(time, self._passed), terms
            )
            ops.lstm_cell_gradient(
                self._cell(time),
                unprojected if layer.projection else error,
                layer.diff_clip,
                layer.cell_diff_clip,
                out,
            )
            later = out.passed
        return self

    def gradients(self) -> None:
        """Record the parameters' gradients from what `through_time` left."""
        products = {
            "input_weights": (self.gate_errors, self._inputs),
            "recurrent_weights": (self._passed, self._outputs_before),
            "projection": (self._errors, self._unprojected),
        }
        sums = {"bias": self.gate_errors, "peepholes": self._terms}
        for name, buffers in self.buffers.items():
            if name in products:
                self._ops.matmul(products[name][0].mT, products[name][1], buffers.gradient, buffers.keep)
            else:
                self._ops.column_sums(sums[name], buffers.gradient, buffers.keep)
