"""Defines the activation functions as layers."""

from tnet.backends.arguments import Array, Function
from tnet.backends.functions import FUNCTIONS
from tnet.base.errors import TnetError
from tnet.components.base import Component, Step, Trainable, component


class Activation(Component):
    """Applies the element-wise function that has the layer type's name."""

    keeps_shape = True

    @property
    def function(self) -> Function:
        """Return the function's name in `FUNCTIONS`."""
        return self.kind

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.activate(self.function, x, None, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.activation_gradient(self.function, x if FUNCTIONS[self.function].needs_input else y, dy, dx)


@component("sigmoid")
class Sigmoid(Activation):
    """1 / (1 + exp(-x))."""


@component("tanh")
class Tanh(Activation):
    """The hyperbolic tangent."""


@component("relu")
class Relu(Activation):
    """max(x, 0)."""


@component("log")
class Log(Activation):
    """The natural logarithm."""


@component("swish")
class Swish(Activation):
    """x * sigmoid(x), also known as SiLU."""


@component("gelu")
class Gelu(Activation):
    """x times the share of a standard normal distribution that lies below x."""


@component("glu")
class Glu(Component):
    """The first half of a row times the sigmoid of its second half."""

    def build(self, input_width: int) -> int:
        if input_width % 2:
            raise TnetError(f"{input_width} values have no two halves; give the layer below an even width")
        return input_width // 2

    def forward(self, step: Step, x: Array, y: Array) -> None:
        gate = step.saved["gate"] = step.scratch(y.shape, y.dtype)
        step.ops.activate("sigmoid", x[:, self.output_width :], None, gate)
        step.ops.multiply(x[:, : self.output_width], gate, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, half, gate = step.ops, self.output_width, step.saved["gate"]
        ops.multiply(gate, dy, dx[:, :half])
        ops.multiply(x[:, :half], dy, dx[:, half:])
        ops.activation_gradient("sigmoid", gate, dx[:, half:], dx[:, half:])


@component("parametric_relu")
class ParametricRelu(Trainable):
    """Each column has a slope `alpha` above 0 and a slope `beta` below, learnt from 1 and 0."""

    keeps_shape = True

    def build(self, input_width: int) -> int:
        self.alpha, self.beta = (
            self.add_parameter(name, (input_width,), decay=False) for name in ("alpha", "beta")
        )
        self.alpha.value[:] = 1
        return input_width

    def _parts(self, step: Step, x: Array, values: Array) -> tuple[Array, Array]:
        """Split `values` into two buffers that add up to it: one for where x is above 0, one for the rest."""
        ops = step.ops
        above, below = ops.zeros(x.shape), ops.zeros(x.shape)
        ops.activation_gradient("relu", x, values, above)
        ops.copy(values, below)
        ops.add_scaled(above, -1, below)
        return above, below

    def _sloped(self, step: Step, x: Array, values: Array, out: Array) -> None:
        """Multiply `values` by `alpha` where x is above 0, and by `beta` elsewhere."""
        above, below = self._parts(step, x, values)
        step.ops.shift_scale(above, None, step[self.alpha].value, out)
        step.ops.shift_scale(below, None, step[self.beta].value, below)
        step.ops.add_scaled(below, 1, out)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._sloped(step, x, x, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self._sloped(step, x, dy, dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        for slope, part in zip((self.alpha, self.beta), self._parts(step, x, dy), strict=True):
            step.ops.column_sums(part, step[slope].gradient, times=x)
