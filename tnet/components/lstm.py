"""The LSTM of Kaldi's nnet1, with peepholes, a projection and its clipping, in one direction or both.

Inside, rows are ordered by time and then by stream, so that a time step is a run of rows, and so that the
outputs shifted by one step are a view.
"""

from dataclasses import field

import numpy as np

from tnet.backends.arguments import Array, Cell, CellErrors, Rows
from tnet.components.base import Component, Memory, Parameter, Step, Trainable, component
from tnet.components.initial import Init, Initial
from tnet.options import NonNegative, Width


def _reorder(step: Step, x: Array, out: Array, to_time: bool) -> None:
    streams, length = step.rows.frames.shape
    by_stream, by_time = (x, out) if to_time else (out, x)
    views = (
        by_stream.reshape((streams, length, x.shape[1]), copy=False).swapaxes(0, 1),
        by_time.reshape((length, streams, x.shape[1]), copy=False),
    )
    step.ops.copy(*(views if to_time else views[::-1]))


@component("lstm")
class Lstm(Trainable):
    cells: Width
    projection: Width | None = None
    peepholes: bool = True
    bidirectional: bool = False
    cell_clip: NonNegative = 0.0
    diff_clip: NonNegative = 0.0
    cell_diff_clip: NonNegative = 0.0
    grad_clip: NonNegative = 0.0
    init: Init = field(default_factory=Initial)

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
        return y[:, direction.reverse * self.width :][:, : self.width]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        inputs = step.ops.zeros(x.shape)
        _reorder(step, x, inputs, to_time=True)
        step.saved["directions"] = [
            _Unrolled(self, each, index == 1, step, inputs) for index, each in enumerate(self.directions)
        ]
        for direction in step.saved["directions"]:
            direction.forward()
            _reorder(step, direction.outputs, self._part(y, direction), to_time=False)

    def _through_time(self, step: Step, dy: Array) -> list["_Unrolled"]:
        directions: list[_Unrolled] = step.saved["directions"]
        if not step.saved.get("errors known"):
            step.saved["errors known"] = True
            for direction in directions:
                direction.through_time(self._part(dy, direction))
        return directions

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        errors = step.ops.zeros(dx.shape)
        for direction in self._through_time(step, dy):
            step.ops.matmul(
                direction.gate_errors,
                direction.buffers["input_weights"].operand,
                errors,
                float(direction.reverse),
            )
        _reorder(step, errors, dx, to_time=False)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        for direction in self._through_time(step, dy):
            direction.gradients()


class _Unrolled:
    """One direction over all the time steps of a batch."""

    def __init__(
        self, layer: Lstm, parameters: dict[str, Parameter], reverse: bool, step: Step, inputs: Array
    ) -> None:
        self.reverse, self.buffers = reverse, {name: step[each] for name, each in parameters.items()}
        self._layer, self._step, self._ops, self._inputs = layer, step, step.ops, inputs
        self._streams, length = step.rows.frames.shape
        self._times, self._rows = range(length)[:: -1 if reverse else 1], step.rows.count
        self._gates = self._ops.zeros((self._rows, 4 * layer.cells), np.float32)
        self._cells, self._cells_before = self._shifted(
            self._ops.zeros((self._rows + self._streams, layer.cells), np.float32)
        )
        self.outputs, self._outputs_before = self._shifted(
            self._ops.zeros((self._rows + self._streams, layer.width))
        )
        self._unprojected = self._ops.zeros((self._rows, layer.cells)) if layer.projection else self.outputs

    def _shifted(self, buffer: Array) -> tuple[Array, Array]:
        """The values at each time, and those of the step before it."""
        early, late = buffer[: self._rows], buffer[self._streams :]
        return (early, late) if self.reverse else (late, early)

    def _at(self, time: int, buffer: Array) -> Array:
        return buffer[time * self._streams : (time + 1) * self._streams]

    def _cell(self, time: int) -> Cell:
        rows = Rows(self._step.rows.frames[:, time : time + 1], self._step.rows.reach)
        gates, previous, cells = (
            self._at(time, each) for each in (self._gates, self._cells_before, self._cells)
        )
        peepholes = self.buffers["peepholes"].value if self._layer.peepholes else None
        return Cell(rows, self.reverse, gates, previous, cells, peepholes)

    def forward(self) -> None:
        ops, weights, at = self._ops, self.buffers, self._at
        states = {"cells": (self._cells, self._cells_before), "outputs": (self.outputs, self._outputs_before)}
        carried, states = self._step.carried, {} if self._layer.bidirectional else states
        for name, (_, before) in states.items():
            if name not in carried:
                carried[name] = ops.zeros((self._streams, before.shape[1]), before.dtype)
            ops.copy(carried[name], at(0, before))
        recurrent = ops.zeros((self._streams, self._gates.shape[1]), np.float32)
        ops.matmul(self._inputs, weights["input_weights"].operand.mT, self._gates)
        for time in self._times:
            ops.matmul(at(time, self._outputs_before), weights["recurrent_weights"].operand.mT, recurrent)
            ops.lstm_cell(
                self._cell(time),
                recurrent,
                weights["bias"].value,
                self._layer.cell_clip,
                at(time, self._unprojected),
            )
            if self._layer.projection:
                ops.matmul(
                    at(time, self._unprojected), weights["projection"].operand.mT, at(time, self.outputs)
                )
        # Not the last time step: context for a splice above is run again by the next chunk.
        for name, (own, _) in states.items():
            ops.copy(at(self._step.length - 1, own), carried[name])

    def through_time(self, dy: Array) -> None:
        ops, layer, weights, at = self._ops, self._layer, self.buffers, self._at
        self._errors = ops.zeros(self.outputs.shape)
        self.gate_errors, self._passed = (ops.zeros(self._gates.shape) for _ in range(2))
        self._terms = ops.zeros((self._rows, 3 * layer.cells)) if layer.peepholes else None
        cell_errors, unprojected = (
            ops.zeros((self._streams, layer.cells), dtype) for dtype in (np.float32, None)
        )
        _reorder(self._step, dy, self._errors, to_time=True)
        later = None
        for time in reversed(self._times):
            error = at(time, self._errors)
            if later is not None:
                ops.matmul(later, weights["recurrent_weights"].operand, error, keep=1)
            if layer.projection:
                ops.matmul(error, weights["projection"].operand, unprojected)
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

    def gradients(self) -> None:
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
