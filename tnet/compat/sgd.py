"""The ways in which the old programs' updates depart from tnet's gradient descent."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tnet.backends.arguments import Penalty, Update
from tnet.base.options import options
from tnet.components.base import Parameter
from tnet.engine.optimizers.sgd import Sgd


@dataclass(frozen=True)
class Variant:
    """Says how an old program updates one parameter. The defaults are tnet's own rule."""

    has_momentum: bool = True
    damped: bool = True  # the step has the factor 1 - momentum
    decays: Literal["after", "before", "in the gradient", "for each row"] = "after"
    max_norm: float = 0.0  # if above 0, no row is longer after a step


@options
class VariantSgd(Sgd):
    """Gradient descent in which a parameter may follow a `Variant`."""

    variants: Mapping[Parameter, Variant] = field(kw_only=False)

    def __post_init__(self) -> None:
        #: The rows of the current step, which the caller sets if some parameter decays for each row.
        self.rows = self.weights.ops.zeros((1,), self.weights.ops.master_dtype)
        super().__post_init__()

    def _momentum(self, parameter: Parameter) -> float:
        return self.rule.momentum if self.variants.get(parameter, Variant()).has_momentum else 0.0

    def _step(self, parameter: Parameter, update: Update, damped: bool = True) -> None:
        ops, rule, buffers = self._ops, self.rule, self._buffers[parameter]
        variant, penalty = self.variants.get(parameter, Variant()), self._penalty(parameter)
        if variant.decays == "in the gradient" and update.decay:
            step = update.step * (1 - update.momentum) if variant.damped else update.step
            ops.add_scaled(buffers.value, update.decay / step, buffers.gradient)
            update = replace(update, decay=0)
        if variant.decays == "for each row" and (update.decay or penalty * rule.l1):
            velocity, penalties = (
                self.state[parameter]["velocity"],
                Penalty(penalty, rule.weight_decay, rule.l1),
            )
            ops.penalize(buffers.value, velocity, update.rate, self.rows, penalties)
            update = replace(update, decay=0)
        super()._step(parameter, replace(update, decays_first=variant.decays == "before"), variant.damped)
        if variant.max_norm > 0:
            self._limit_rows(parameter, variant.max_norm)

    def _limit_rows(self, parameter: Parameter, max_norm: float) -> None:
        ops, value, operand = self._ops, self._buffers[parameter].value, self._buffers[parameter].operand
        factors = ops.zeros(value.shape[:1], ops.master_dtype)
        ops.row_sums(value, factors, times=value, scale=max_norm**-2)
        ops.clamp(factors, 1, np.inf, factors)
        ops.inverse_root(factors, factors)
        ops.scale_rows(value, factors, value)
        if operand is not value:
            ops.copy(value, operand)
