"""Defines Adam with decoupled weight decay (Loshchilov and Hutter, 2019), as PyTorch has it."""

import numpy as np

from tnet.backends.arguments import AdamUpdate, Array, Update
from tnet.base.options import Fraction, Positive, options
from tnet.components.base import Parameter
from tnet.engine.optimizers.base import Optimizer


@options
class AdamW(Optimizer):
    """Adam with decoupled weight decay, as in PyTorch.

    It scales each weight's step by running averages of its gradient and of the gradient's square.
    """

    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    """The shares that each step keeps of the gradient's mean and of its mean square."""
    epsilon: Positive = 1e-8
    """What is added to the root of the mean square."""

    default_rate = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._steps, self._corrections = self._ops.zeros((1,), np.int64), self._ops.zeros((2,), np.float32)
        #: A table's gradient has few rows, but all its moments move, so those rows are scattered here.
        self._dense_gradients = {table: self._zeros_like(table) for table in self._factors if table.by_rows}
        for parameter in filter(self._takes, self._factors):
            self.state[parameter] = {name: self._zeros_like(parameter) for name in ("mean", "square")}
            if not parameter.by_rows:
                buffers = self._buffers[parameter]
                buffers.gradient, buffers.keep = self._zeros_like(parameter), 0.0
        if self.state:
            next(iter(self.state.values()))["steps"] = self._steps

    def _takes(self, parameter: Parameter) -> bool:
        """Tell whether AdamW updates this parameter. A subclass may have another rule for some."""
        return True

    def begin(self) -> None:
        self._ops.count_adam_step(self._steps, self.betas, self._corrections)

    def merge(self) -> None:
        ops = self._ops
        for moment in (
            ops.flat(buffer)
            for state in self.state.values()
            for name, buffer in state.items()
            if name != "steps"
        ):
            ops.all_sum(moment)
            ops.add(moment, moment, moment, 1 / ops.ranks.size, 0)

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        """Record one parameter's AdamW step, and the masking of a sparse layer."""
        ops, rule, buffers, factor = self._ops, self.rule, self._buffers[parameter], self._factors[parameter]
        state, gradient = self.state[parameter], self._dense_gradients.get(parameter, buffers.gradient)
        step, decay = factor * rule.pace, factor * parameter.decay_factor * rule.weight_decay
        update = AdamUpdate(
            rate, clip, self._corrections, 1 / rule.frames, step, decay, self.betas, self.epsilon
        )
        if parameter.by_rows:
            self._change_rows(parameter, added=1, dropped=0)
        ops.adam_update(buffers.value, buffers.operand, state["mean"], state["square"], gradient, update)
        if parameter.by_rows:
            self._change_rows(parameter, added=0, dropped=1)
        if parameter.mask:
            mask = self._buffers[parameter.mask].value
            ops.sparsify(buffers.value, buffers.operand, mask, rate, factor * rule.l1, 0)

    def _change_rows(self, parameter: Parameter, added: float, dropped: float) -> None:
        """Add a table's gradient rows to its dense gradient, or clear those rows again."""
        buffers, one = self._buffers[parameter], self._ops.constant(np.ones(1, np.float32))
        rows = self._dense_gradients[parameter].reshape(
            (len(parameter.value), parameter.value[0].size), copy=False
        )
        self._ops.update_rows(rows, rows, buffers.row_ids, buffers.gradient, Update(one, -added, dropped, 0))
