"""Averages the ranks' models block-wise, with Nesterov momentum (BMUF; Chen and Huo, 2016; block rate 1).

Each rank trains alone for a block of steps. The mean of their weights is the new model, and the next block
starts from it plus momentum times the model's last change.
"""

from dataclasses import replace
from itertools import chain

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.components.base import Buffers
from tnet.engine.optimizers.base import Optimizer, Rule
from tnet.engine.weights import Weights


def local_rule(rule: Rule, ranks: int, momentum: float) -> Rule:
    """Return the rule by which each rank trains within a block.

    Averaging divides a rank's step by `ranks`, and block momentum multiplies all by 1 / (1 - momentum). Both
    are undone here, so that a recipe's rate, decay and clipping keep their meaning.
    """
    rest = 1 - momentum
    return replace(
        rule,
        frames=rule.frames / (ranks * rest),
        weight_decay=rule.weight_decay * rest,
        l1=rule.l1 * rest,
        clip_norm=rule.clip_norm and rule.clip_norm * rest,
        alone=True,
        pace=rest,
    )


class Averaging:
    """Records the programs `begin_block` and `end_block`, which run around each block of `steps` steps.

    Between `end_block` and `begin_block` all ranks hold the same, which is when a checkpoint is taken.
    """

    def __init__(self, weights: Weights, optimizer: Optimizer, steps: int, momentum: float) -> None:
        self.steps, self._momentum, self._ops = steps, momentum, weights.ops
        ops, self._optimizer = weights.ops, optimizer
        #: Buffers, the model at the block's start, the ranks' summed change, and whether momentum applies.
        self._parts: list[tuple[Buffers, Array, Array, bool]] = []
        layers = [layer for layer in weights.layers if layer.rate_factor]
        for parameter in chain.from_iterable(layer.parameters.values() for layer in layers):
            if parameter.by_rows:
                raise TnetError(
                    "bmuf would exchange whole word tables; use 'type: sync', which exchanges rows"
                )
            start, change = (ops.zeros(parameter.value.shape, ops.master_dtype) for _ in range(2))
            learns = parameter in optimizer.state
            if learns:
                optimizer.state[parameter]["block change"] = change
            shaped = weights.buffers[parameter]
            value = ops.flat(shaped.value)
            buffers = Buffers(value, value if shaped.operand is shaped.value else ops.flat(shaped.operand))
            self._parts.append((buffers, ops.flat(start), ops.flat(change), learns))
        self.begin_block, self.end_block = ops.record(self._begin), ops.record(self._end)

    def _move(self, buffers: Buffers, change: Array, factor: float) -> None:
        """Add `factor` times the ranks' mean change to a parameter."""
        self._ops.add_scaled(change, factor / self._ops.ranks.size, buffers.value)
        if buffers.operand is not buffers.value:
            self._ops.copy(buffers.value, buffers.operand)

    def _begin(self) -> None:
        """Keep the model as the block's start, and apply the block momentum."""
        for buffers, start, change, learns in self._parts:
            self._ops.copy(buffers.value, start)
            if learns:
                self._move(buffers, change, self._momentum)

    def _end(self) -> None:
        """Replace each rank's model with the mean of all."""
        ops = self._ops
        for buffers, start, change, _ in self._parts:
            ops.add(start, buffers.value, change, -1)
            ops.all_sum(change)
            ops.copy(start, buffers.value)
            self._move(buffers, change, 1)
        self._optimizer.merge()
