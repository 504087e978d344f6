"""Defines a simple recurrent layer: y[t] = function(W x[t] + U y[t - 1] + b), from zero in each utterance."""

from dataclasses import field
from typing import Annotated, Literal

import numpy as np

from tnet.backends.arguments import Array
from tnet.base.options import AnyCase, Width
from tnet.components.base import Component, Memory, Step, Trainable, component
from tnet.components.initial import Init, Initial
from tnet.components.sequence.time_steps import TimeSteps


@component("recurrent")
class Recurrent(Trainable):
    """y[t] = function(W x[t] + U y[t - 1] + b)."""

    units: Width
    """The width of y."""
    function: Annotated[Literal["sigmoid", "tanh"], AnyCase] = "sigmoid"
    """Applied to each unit."""
    init: Init = field(default_factory=Initial)
    """How the first weights are drawn: one of the kinds of `weights`, or the keys of `init`."""

    #: Kaldi's programs clip the derivative at all steps but the last, and start every chunk from zero.
    diff_clip, resumes = 0.0, True

    def build(self, input_width: int) -> int:
        self.input_weights = self.add_parameter("input_weights", (self.units, input_width))
        self.recurrent_weights = self.add_parameter("recurrent_weights", (self.units, self.units))
        self.bias = self.add_parameter("bias", (self.units,), decay=False)
        return self.units

    @property
    def memory(self) -> Memory:
        return Memory.PAST

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        for weights in (self.input_weights, self.recurrent_weights):
            self.init.draw_weights(random, weights.value, sum(weights.value.shape), None)
        self.init.draw_bias(random, self.bias.value)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        ops, steps = step.ops, TimeSteps(step)
        inputs, previous, sums = ops.zeros(x.shape), ops.zeros(y.shape), ops.zeros(y.shape, np.float32)
        outputs, before = steps.state(self.units)
        steps.reorder(x, inputs, to_time=True)
        if self.resumes:
            steps.resume("outputs", before)
        steps.multiply(inputs, step[self.input_weights].operand.mT, sums)
        for time in steps.times:
            last, summed = steps.at(time, previous), steps.at(time, sums)
            ops.forget(steps.at(time, before), steps.rows_at(time), last)
            ops.matmul(last, step[self.recurrent_weights].operand.mT, summed, keep=1)
            ops.activate(self.function, summed, step[self.bias].value, steps.at(time, outputs))
        if self.resumes:
            steps.carry("outputs", outputs)
        steps.reorder(outputs, y, to_time=False)
        step.saved.update(inputs=inputs, previous=previous, outputs=outputs)

    def errors(self, step: Step, dy: Array) -> Array:
        """Return the derivative before the function, at each time."""

        def record() -> Array:
            ops, steps = step.ops, TimeSteps(step)
            errors, passed = ops.zeros(dy.shape), ops.zeros((steps.streams, self.units))
            steps.reorder(dy, errors, to_time=True)
            for time in reversed(steps.times):
                error = steps.at(time, errors)
                if self.diff_clip and time != steps.times[-1]:
                    ops.clamp(error, -self.diff_clip, self.diff_clip, error)
                ops.activation_gradient(self.function, steps.at(time, step.saved["outputs"]), error, error)
                if time:
                    ops.forget(error, steps.rows_at(time), passed)
                    ops.matmul(
                        passed, step[self.recurrent_weights].operand, steps.at(time - 1, errors), keep=1
                    )
            return errors

        return step.once("errors", record)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        by_time, steps = step.ops.zeros(dx.shape), TimeSteps(step)
        steps.multiply(self.errors(step, dy), step[self.input_weights].operand, by_time)
        steps.reorder(by_time, dx, to_time=False)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        self.add_up(step, self.errors(step, dy), step.saved["inputs"], step.saved["previous"])

    def add_up(self, step: Step, errors: Array, inputs: Array, previous: Array) -> None:
        """Compute the gradients from the errors, the inputs and the previous outputs at each time."""
        step.ops.matmul(errors.mT, inputs, step[self.input_weights].gradient)
        step.ops.matmul(errors.mT, previous, step[self.recurrent_weights].gradient)
        step.ops.column_sums(errors, step[self.bias].gradient)
