"""The one optimiser: TNet's stochastic gradient descent with momentum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import numpy as np

from tnet.backends.arguments import Array, Penalty, Update
from tnet.backends.ranks import ALONE
from tnet.components.base import Buffers, Component, Parameter
from tnet.engine.weights import Weights
from tnet.network import Network


@dataclass(frozen=True)
class Rule:
    """V = momentum V + G; W -= rate (1 - momentum) / frames V; W *= 1 - rate weight_decay."""

    frames: float  # the nominal batch size for a mean gradient, 1 for a summed one
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None  # on G / frames, over all parameters together
    samples: int = 0  # if above 0, cross-entropy is estimated from this many classes
    l1: float = 0.0  # on the weights of sparse layers, and on those that decay for each row
    alone: bool = False  # this rank follows its own gradient, not the sum over all ranks


class Sgd:
    def __init__(self, network: Network, weights: Weights, rule: Rule) -> None:
        self._ops, self._buffers, self.rule = weights.ops, weights.buffers, rule
        self._factors = {key: factor for layer in network.layers for key, factor in layer.learning().items()}
        self.exchanges = self._ops.ranks is not ALONE and not rule.alone
        # The velocity is summed over the ranks with the gradients that ride on it, so each keeps its share.
        kept = rule.momentum / (self._ops.ranks.size if self.exchanges else 1)
        #: The rows of the current step, which the caller sets if some parameter decays for each row.
        self.rows = self._ops.zeros((1,), self._ops.master_dtype)
        if rule.samples:
            for parameter in network.layers[-2].parameters.values():
                parameter.by_rows = True
        #: Named buffers for each parameter; another rule would add names, not a new kind of state.
        self.state: dict[Parameter, dict[str, Array]] = {}
        for parameter in (each for each in self._factors if not each.by_rows):
            buffers = self._buffers[parameter]
            velocity = self._ops.zeros(buffers.value.shape, buffers.value.dtype)
            self.state[parameter] = {"velocity": velocity}
            if parameter.accumulates and rule.clip_norm is None:
                buffers.gradient, buffers.keep = velocity, kept * parameter.has_momentum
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
                for parameter in layer.learning():
                    self._exchange(self._buffers[parameter])
                    self._update(parameter, rate, None)
        else:
            yield
            for parameter in layer.learning():
                self._exchange(self._buffers[parameter])

    def _exchange(self, buffers: Buffers) -> None:
        """Sum a gradient over the ranks. Of a table, only the rows in use travel."""
        ops = self._ops
        if self.exchanges and buffers.row_ids is None:
            ops.all_sum(buffers.gradient)
        elif self.exchanges:
            own_ids, own_rows = buffers.row_ids, cast(Array, buffers.gradient)
            entries, width = ops.ranks.size * own_rows.shape[0], own_rows.shape[1]
            buffers.row_ids, ids = ops.zeros((entries,), np.int32), ops.zeros((entries, 1), np.float32)
            buffers.gradient, rows = (ops.zeros((entries, width), ops.master_dtype) for _ in range(2))
            ops.all_gather(own_ids, buffers.row_ids)
            ops.all_gather(own_rows, rows)
            ops.copy(buffers.row_ids, ids)
            ops.sum_by_id(ids, rows, False, buffers.row_ids, buffers.gradient)

    def finish(self, rate: Array) -> None:
        """Clipping needs every gradient before any update."""
        if self.rule.clip_norm is not None:
            factor = self._ops.zeros((1,), self._ops.master_dtype)
            gradients = [self._buffers[parameter].gradient for parameter in self._factors]
            self._ops.clip_factor(gradients, self.rule.clip_norm * self.rule.frames, factor)
            for parameter in self._factors:
                self._update(parameter, rate, factor)

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        ops, rule, buffers, factor = self._ops, self.rule, self._buffers[parameter], self._factors[parameter]
        step, penalty = factor * parameter.step_factor / rule.frames, factor * parameter.decay_factor
        decay, momentum = penalty * rule.weight_decay, rule.momentum * parameter.has_momentum
        if parameter.by_rows:
            # The whole step at once: what momentum would spread over the steps to come.
            shape = (len(parameter.value), parameter.value[0].size)
            value, operand = (each.reshape(shape, copy=False) for each in (buffers.value, buffers.operand))
            ops.update_rows(
                value, operand, buffers.row_ids, buffers.gradient, Update(rate, step, decay, 0, clip)
            )
            return
        velocity, step = self.state[parameter]["velocity"], step * (1 - momentum * parameter.damped)
        if decay and parameter.decays == "in the gradient":
            ops.add_scaled(buffers.value, decay / step, buffers.gradient)
            decay = 0
        if parameter.decays == "for each row" and (decay or penalty * rule.l1):
            ops.penalize(
                buffers.value, velocity, rate, self.rows, Penalty(penalty, rule.weight_decay, rule.l1)
            )
            decay = 0
        update = Update(
            rate,
            step,
            0 if parameter.mask else decay,
            momentum,
            clip,
            parameter.decays == "before",
            parameter.velocity_limit,
        )
        ops.update(
            buffers.value,
            buffers.operand,
            velocity,
            None if buffers.gradient is velocity else buffers.gradient,
            update,
        )
        if parameter.mask:
            ops.sparsify(
                buffers.value,
                buffers.operand,
                self._buffers[parameter.mask].value,
                rate,
                penalty * rule.l1,
                decay,
            )
        if parameter.accumulator:
            ops.add_scaled(velocity, 1, self._buffers[parameter.accumulator].value)
        if parameter.max_norm > 0:
            factors = ops.zeros(buffers.value.shape[:1], ops.master_dtype)
            ops.row_sums(buffers.value, factors, times=buffers.value, scale=parameter.max_norm**-2)
            ops.clamp(factors, 1, np.inf, factors)
            ops.inverse_root(factors, factors)
            ops.scale_rows(buffers.value, factors, buffers.value)
            if buffers.operand is not buffers.value:
                ops.copy(buffers.value, buffers.operand)
