"""Defines the depthwise convolution, which filters each column over time."""

from typing import Annotated

import numpy as np
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.components.base import Biased, Component, Step, component
from tnet.components.initial import BY_INPUTS

Taps = Annotated[int, Field(ge=1, le=1000)]
Ahead = Annotated[int, Field(ge=0)]


@component("depthwise_conv")
class DepthwiseConv(Biased):
    """Filters each column over time with its own weights and bias. Beyond an utterance's ends it reads 0."""

    size: Taps = 15
    """How many frames the filter covers. An even size reads one more before a frame than after it."""
    causal: bool = False
    """If true, the filter ends at the frame itself and reads no later one."""
    ahead: Ahead | None = None
    """Instead of `causal`, how many later frames the filter reads."""

    def build(self, input_width: int) -> int:
        if self.ahead is not None and (self.causal or self.ahead >= self.size):
            raise TnetError("'ahead' must be less than 'size', and takes the place of 'causal'")
        self.weights = self.add_parameter("weights", (self.size, input_width))
        self.weights.in_products = False
        self.add_bias(input_width)
        return input_width

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        filters = np.empty(self.weights.value.shape[::-1], np.float32)
        BY_INPUTS.draw_weights(random, filters, 0, above)
        self.weights.value[:] = filters.T

    @property
    def context_frames(self) -> tuple[int, int]:
        usual = 0 if self.causal else (self.size - 1) // 2
        right = usual if self.ahead is None else self.ahead
        return self.size - 1 - right, right

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        step.ops.depthwise_conv(x, step.rows, step[self.weights].value, self.context_frames[0], y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.depthwise_conv_gradient(dy, step.rows, step[self.weights].value, self.context_frames[0], dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        step.ops.depthwise_taps_gradient(
            x, dy, step.rows, self.context_frames[0], step[self.weights].gradient
        )
        step.ops.column_sums(dy, step[self.bias].gradient, step[self.bias].keep)
