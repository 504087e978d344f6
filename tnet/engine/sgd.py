"""The one optimiser: TNet's stochastic gradient descent with momentum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tnet.backends.arguments import Array, Update
from tnet.components.base import Component, Parameter
from tnet.engine.weights import Weights
from tnet.network import Network


@dataclass(frozen=True)
class Rule:
    """V = momentum V + G; W -= rate (1 - momentum) / frames V; W *= 1 - rate weight_decay."""

    frames: int  # the nominal batch size for a mean gradient, 1 for a summed one
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None  # on G / frames, over all parameters together
    samples: int = 0  # if above 0, cross-entropy is estimated from this many classes


def _learning(layer: Component) -> list[Parameter]:
    return [parameter for parameter in layer.parameters.values() if parameter.learns]


class Sgd:
    def __init__(self, network: Network, weights: Weights, rule: Rule) -> None:
        self._ops, self._buffers, self.rule = weights.ops, weights.buffers, rule
        if rule.samples:
            for parameter in network.layers[-2].parameters.values():
                parameter.by_rows = True
        self._layers = [layer for layer in network.layers if layer.rate_factor]
        #: Named buffers for each parameter; another rule would add names, not a new kind of state.
        self.state: dict[Parameter, dict[str, Array]] = {}
        for layer in self._layers:
            for parameter in (each for each in _learning(layer) if not each.by_rows):
                buffers = self._buffers[parameter]
                velocity = self._ops.zeros(buffers.value.shape, buffers.value.dtype)
                self.state[parameter] = {"velocity": velocity}
                if parameter.accumulates and rule.clip_norm is None:
                    buffers.gradient, buffers.keep = velocity, rule.momentum
                else:
                    buffers.gradient, buffers.keep = self._ops.zeros(velocity.shape, velocity.dtype), 0.0

    def forget(self) -> None:
        """Drop the momentum, which belongs to weights that were rejected."""
        for state in self.state.values():
            for buffer in state.values():
                self._ops.write(np.zeros(buffer.shape, np.float32), buffer)

    @contextmanager
    def learning(self, layer: Component, rate: Array) -> Iterator[None]:
        """Surrounds the recording of a layer's gradients, which must follow every use of its weights."""
        if self.rule.clip_norm is None:
            with self._ops.aside():
                yield
                self._update(layer, rate, None)
        else:
            yield

    def finish(self, rate: Array) -> None:
        """Clipping needs every gradient before any update."""
        if self.rule.clip_norm is not None:
            factor = self._ops.zeros((1,), self._ops.master_dtype)
            gradients = [self._buffers[each].gradient for layer in self._layers for each in _learning(layer)]
            self._ops.clip_factor(gradients, self.rule.clip_norm * self.rule.frames, factor)
            for layer in self._layers:
                self._update(layer, rate, factor)

    def _update(self, layer: Component, rate: Array, clip: Array | None) -> None:
        rule = self.rule
        for parameter in _learning(layer):
            buffers, step = self._buffers[parameter], layer.rate_factor * parameter.step_factor / rule.frames
            decay = layer.rate_factor * parameter.decay_factor * rule.weight_decay
            if parameter.by_rows:
                # The whole step at once: what momentum would spread over the steps to come.
                shape = (len(parameter.value), parameter.value[0].size)
                value, operand = (
                    each.reshape(shape, copy=False) for each in (buffers.value, buffers.operand)
                )
                self._ops.update_rows(
                    value, operand, buffers.row_ids, buffers.gradient, Update(rate, step, decay, 0, clip)
                )
            else:
                velocity = self.state[parameter]["velocity"]
                gradient = None if buffers.gradient is velocity else buffers.gradient
                update = Update(
                    rate, step * (1 - rule.momentum), decay, rule.momentum, clip, parameter.velocity_limit
                )
                self._ops.update(buffers.value, buffers.operand, velocity, gradient, update)
