"""Defines dropout. The backward pass draws the forward pass's mask again, so none is stored."""

from tnet.backends.arguments import Array
from tnet.base.options import Fraction
from tnet.components.base import Component, Step, component


@component("dropout")
class Dropout(Component):
    """Sets random values to 0, in training only."""

    rate: Fraction = 0.5
    """The share that is dropped."""

    keeps_shape = True

    def is_identity(self, training: bool) -> bool:
        return not (training and self.rate)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.dropout(x, step.cursor, step.position, self.rate, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.forward(step, dy, dx)
