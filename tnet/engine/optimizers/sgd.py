"""Defines TNet's stochastic gradient descent with momentum."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tnet.backends.arguments import Array, Penalty, Update
from tnet.base.options import options
from tnet.components.base import Parameter
from tnet.engine.optimizers.base import Optimizer


@dataclass(frozen=True)
class Variant:
    """Says how one of the old programs departs from the rule for a parameter."""

    has_momentum: bool = True
    damped: bool = True  # the step has the factor 1 - momentum
    decays: Literal["after", "before", "in the gradient", "for each row"] = "after"
    max_norm: float = 0.0  # if above 0, no row is longer after a step


@options
class Sgd(Optimizer):
    """Gradient descent with momentum.

    It updates by V = momentum V + G; W -= rate (1 - momentum) / frames V; W *= 1 - rate weight_decay.
    """

    variants: Mapping[Parameter, Variant] = field(default_factory=dict, kw_only=False)

    default_rate = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = self.rule
        # Gradients accumulate into the velocity, which is then summed over the ranks; so each rank keeps only
        # its share.
        kept = rule.momentum / (self._ops.ranks.size if self.exchanges else 1)
        #: The rows of the current step, which the caller sets if some parameter decays for each row.
        self.rows = self._ops.zeros((1,), self._ops.master_dtype)
        for parameter in (parameter for parameter in self._factors if not parameter.by_rows):
            buffers, velocity = self._buffers[parameter], self._zeros_like(parameter)
            self.state[parameter] = {"velocity": velocity}
            if parameter.accumulates and rule.clip_norm is None:
                has_momentum = self.variants.get(parameter, Variant()).has_momentum
                buffers.gradient, buffers.keep = velocity, kept * has_momentum
            else:
                buffers.gradient, buffers.keep = self._zeros_like(parameter), 0.0

    def merge(self) -> None:
        for velocity in (self._ops.flat(state["velocity"]) for state in self.state.values()):
            self._ops.clamp(velocity, 0, 0, velocity)  # it belongs to this rank's weights, which are gone

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        """Record one parameter's step, with any penalty, mask and limit that applies to it."""
        ops, rule, buffers, factor = self._ops, self.rule, self._buffers[parameter], self._factors[parameter]
        variant, value, operand = self.variants.get(parameter, Variant()), buffers.value, buffers.operand
        step, penalty = factor * parameter.step_factor / rule.frames, factor * parameter.decay_factor
        decay, momentum = penalty * rule.weight_decay, rule.momentum * variant.has_momentum
        if parameter.by_rows:
            # The whole step at once: what momentum would spread over the steps to come.
            shape = (len(parameter.value), parameter.value[0].size)
            value, operand = (buffer.reshape(shape, copy=False) for buffer in (value, operand))
            ops.update_rows(
                value, operand, buffers.row_ids, buffers.gradient, Update(rate, step, decay, 0, clip)
            )
            return
        velocity, step = self.state[parameter]["velocity"], step * (1 - momentum * variant.damped)
        if decay and variant.decays == "in the gradient":
            ops.add_scaled(value, decay / step, buffers.gradient)
            decay = 0
        if variant.decays == "for each row" and (decay or penalty * rule.l1):
            ops.penalize(value, velocity, rate, self.rows, Penalty(penalty, rule.weight_decay, rule.l1))
            decay = 0
        plain_decay = 0 if parameter.mask else decay  # a sparse layer's is part of its masking
        decays_first = variant.decays == "before"
        update = Update(rate, step, plain_decay, momentum, clip, decays_first, parameter.velocity_limit)
        gradient = None if buffers.gradient is velocity else buffers.gradient
        ops.update(value, operand, velocity, gradient, update)
        if parameter.mask:
            ops.sparsify(value, operand, self._buffers[parameter.mask].value, rate, penalty * rule.l1, decay)
        if parameter.accumulator:
            ops.add_scaled(velocity, 1, self._buffers[parameter.accumulator].value)
        if variant.max_norm > 0:
            factors = ops.zeros(value.shape[:1], ops.master_dtype)
            ops.row_sums(value, factors, times=value, scale=variant.max_norm**-2)
            ops.clamp(factors, 1, np.inf, factors)
            ops.inverse_root(factors, factors)
            ops.scale_rows(value, factors, value)
            if operand is not value:
                ops.copy(value, operand)
