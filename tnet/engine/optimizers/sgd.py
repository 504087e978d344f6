"""Defines TNet's stochastic gradient descent with momentum."""

from dataclasses import replace

from tnet.backends.arguments import Array, Update
from tnet.base.options import options
from tnet.components.base import Parameter
from tnet.engine.optimizers.base import Optimizer


@options
class Sgd(Optimizer):
    """Gradient descent with momentum.

    It updates by V = momentum V + G; W -= rate (1 - momentum) / frames V; W *= 1 - rate weight_decay.
    """

    default_rate = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = self.rule
        # Gradients accumulate into the velocity, which is then summed over the ranks; so each rank keeps only
        # its share.
        sharers = self._ops.ranks.size if self.exchanges else 1
        for parameter in (parameter for parameter in self._factors if not parameter.by_rows):
            buffers, velocity = self._buffers[parameter], self._zeros_like(parameter)
            self.state[parameter] = {"velocity": velocity}
            if parameter.accumulates and rule.clip_norm is None and rule.batches == 1:
                buffers.gradient, buffers.keep = velocity, self._momentum(parameter) / sharers
            else:
                buffers.gradient, buffers.keep = self._zeros_like(parameter), 0.0

    def merge(self) -> None:
        for velocity in (self._ops.flat(state["velocity"]) for state in self.state.values()):
            self._ops.clamp(velocity, 0, 0, velocity)  # it belongs to this rank's weights, which are gone

    def _momentum(self, parameter: Parameter) -> float:
        return self.rule.momentum

    def _penalty(self, parameter: Parameter) -> float:
        """Give the factor on a parameter's weight decay and L1 penalty."""
        return self._factors[parameter] * parameter.decay_factor

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        buffers = self._buffers[parameter]
        step = self._factors[parameter] * parameter.step_factor / self.rule.frames
        update = Update(rate, step, self._penalty(parameter) * self.rule.weight_decay, 0, clip)
        if parameter.by_rows:
            # The whole step at once: what momentum would spread over the steps to come.
            shape = (len(parameter.value), parameter.value[0].size)
            value, operand = (
                buffer.reshape(shape, copy=False) for buffer in (buffers.value, buffers.operand)
            )
            self._ops.update_rows(value, operand, buffers.row_ids, buffers.gradient, update)
        else:
            momentum = self._momentum(parameter)
            self._step(parameter, replace(update, momentum=momentum, limit=parameter.velocity_limit))

    def _step(self, parameter: Parameter, update: Update, damped: bool = True) -> None:
        """Record a step along the velocity, with any mask. A `damped` one has the factor 1 - momentum."""
        ops, buffers, velocity = self._ops, self._buffers[parameter], self.state[parameter]["velocity"]
        step = update.step * (1 - update.momentum) if damped else update.step
        plain_decay = 0 if parameter.mask else update.decay  # a sparse layer's is part of its masking
        gradient = None if buffers.gradient is velocity else buffers.gradient
        ops.update(
            buffers.value, buffers.operand, velocity, gradient, replace(update, step=step, decay=plain_decay)
        )
        if parameter.mask:
            mask, l1 = self._buffers[parameter.mask].value, self._penalty(parameter) * self.rule.l1
            ops.sparsify(buffers.value, buffers.operand, mask, update.rate, l1, update.decay)
        if parameter.accumulator:
            ops.add_scaled(velocity, 1, self._buffers[parameter.accumulator].value)
