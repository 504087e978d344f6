"""Functions of one element."""

from typing import ClassVar

from tnet.backends.arguments import Array, Function
from tnet.components.base import Component, Step, component


class Activation(Component):
    function: ClassVar[Function]
    keeps_shape = True

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.activate(self.function, x, None, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.activation_gradient(self.function, y, dy, dx)


@component("sigmoid")
class Sigmoid(Activation):
    function = "sigmoid"


@component("tanh")
class Tanh(Activation):
    function = "tanh"


@component("relu")
class Relu(Activation):
    function = "relu"


@component("log")
class Log(Activation):
    function = "log"
