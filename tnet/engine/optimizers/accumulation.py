"""Adds up the gradients of several batches, and makes one update from their sum."""

from dataclasses import replace
from functools import partial

from tnet.backends.arena import Arena
from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.components.base import Buffers, Parameter
from tnet.engine.optimizers.base import Optimizer


class Accumulation(Optimizer):
    """Stands in for an optimiser within a step, which then only adds to that optimiser's gradients.

    The program `update` exchanges, clips, applies and clears them, at the rate of the last step.
    """

    def __init__(self, optimizer: Optimizer, arena: Arena) -> None:
        rule, self.batches = optimizer.rule, optimizer.rule.batches
        super().__init__(
            optimizer.weights, replace(rule, frames=max(1, rule.frames / rule.batches), clip_norm=None)
        )
        if any(parameter.by_rows for parameter in self._factors):
            raise TnetError(
                "an embedding or a sampled softmax cannot accumulate; raise the batch's size instead"
            )
        self.state, self._rate = optimizer.state, self._ops.zeros((1,), self._ops.master_dtype)
        self._sums = {parameter: self._buffers[parameter].gradient for parameter in self._factors}
        arena.begin()
        self.update = self._ops.record(partial(self._apply, optimizer), arena.take)
        for parameter in self._factors:
            if parameter.accumulates:
                self._buffers[parameter].keep = 1.0
            else:
                self._buffers[parameter].gradient = self._zeros_like(parameter)

    def _apply(self, optimizer: Optimizer) -> None:
        optimizer.begin()
        for layer in self.weights.layers:
            with optimizer.learning(layer, self._rate):
                pass
        optimizer.finish(self._rate)
        for total in map(self._ops.flat, self._sums.values()):
            self._ops.clamp(total, 0, 0, total)

    def _exchange(self, buffers: Buffers) -> None:
        """Leave it to `update`, so that the gradients travel once for all the batches."""

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        if not parameter.accumulates:
            flat = self._ops.flat
            self._ops.add_scaled(flat(self._buffers[parameter].gradient), 1, flat(self._sums[parameter]))

    def finish(self, rate: Array) -> None:
        self._ops.copy(rate, self._rate)

    def merge(self) -> None:
        """The sums are empty between updates."""
