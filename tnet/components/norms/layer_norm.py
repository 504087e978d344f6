"""Defines layer normalisation."""

import numpy as np

from tnet.backends.arguments import Array, LayerNormState
from tnet.base.options import Positive
from tnet.components.base import Step, Trainable, component


@component("layer_norm")
class LayerNorm(Trainable):
    """Gives each row a mean of 0 and a variance of 1, and then a learnt gain and bias for each column."""

    epsilon: Positive = 1e-5
    """Added to the variance."""

    keeps_shape = True

    def build(self, input_width: int) -> int:
        self.gain, self.bias = (
            self.add_parameter(name, (input_width,), decay=False) for name in ("gain", "bias")
        )
        self.gain.value[:] = 1
        return input_width

    def forward(self, step: Step, x: Array, y: Array) -> None:
        state = LayerNormState(
            step[self.gain].value, step.scratch(x.shape), step.scratch(x.shape[:1], np.float32)
        )
        # The op writes the activations' type, whereas a network's output has full precision.
        out = y if y.dtype == state.normalized.dtype else step.scratch(y.shape)
        step.ops.layer_norm(x, state, step[self.bias].value, self.epsilon, out)
        if out is not y:
            step.ops.copy(out, y)
        step.saved["state"] = state

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.layer_norm_gradient(dy, step.saved["state"], dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        step.ops.column_sums(dy, step[self.gain].gradient, times=step.saved["state"].normalized)
        step.ops.column_sums(dy, step[self.bias].gradient)
