"""Defines the restricted Boltzmann machine as a layer."""

from dataclasses import field
from typing import Annotated, Literal

import numpy as np

from tnet.backends.arguments import Array, Function
from tnet.base.options import AnyCase, NonNegative, Width
from tnet.components.base import Component, Step, Trainable, component
from tnet.components.initial import Init, Initial
from tnet.components.linear import Linear

Units = Annotated[Literal["bern", "gauss"], AnyCase]


def function_of(units: Units) -> Function:
    """Return the activation function that gives the mean of such units."""
    return "sigmoid" if units == "bern" else "identity"


@component("rbm")
class Rbm(Trainable):
    """A restricted Boltzmann machine. In a network it is a linear layer, with a sigmoid if the hidden units
    are `bern`.
    """

    units: Width
    """How many hidden units there are."""
    visible: Units = "bern"
    """Bernoulli or Gaussian inputs."""
    hidden: Units = "bern"
    """Bernoulli or Gaussian outputs."""
    sparsity_cost: NonNegative | None = None
    """In pre-training, how hard the mean activity of `bern` hidden units is drawn to 0.0001."""
    init: Init = field(default_factory=Initial)
    """How the first weights are drawn: one of the kinds of `weights`, or the keys of `init`."""

    #: TNet does not multiply the sparsity penalty by the learning rate, which this undoes.
    sparsity_factor = 1.0

    def build(self, input_width: int) -> int:
        self._linear = Linear(units=self.units, init=self.init).connect(input_width)
        self.weights, self.bias = self._linear.weights, self._linear.bias
        self.parameters["weights"] = self.weights
        self.visible_bias = self.add_constant("visible_bias", (input_width,))
        self.visible_bias.accumulates, self.visible_bias.decay_factor = True, 0
        self.parameters["bias"] = self.bias
        return self.units

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        self.init.draw_weights(random, self.weights.value, self.units + self.input_width, None)
        for units, bias in ((self.visible, self.visible_bias), (self.hidden, self.bias)):
            if units == "bern":
                self.init.draw_bias(random, bias.value)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._linear.multiply(step, x, y)
        step.ops.activate(function_of(self.hidden), y, step[self.bias].value, y)
        step.saved["output"] = y

    def _error(self, step: Step, dy: Array) -> Array:
        """Return the derivative before the activation, which both backward methods need."""

        def record() -> Array:
            error = step.ops.zeros(dy.shape)
            step.ops.activation_gradient(function_of(self.hidden), step.saved["output"], dy, error)
            return error

        return step.once("error", record)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self._linear.backward(step, x, y, self._error(step, dy), dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        self._linear.gradients(step, x, self._error(step, dy))
