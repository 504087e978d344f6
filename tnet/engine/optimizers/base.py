"""Defines what optimisers share: holding the gradients, summing them over the ranks, and clipping them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, cast

import numpy as np

from tnet.backends.arguments import Array
from tnet.backends.ranks import ALONE
from tnet.base.options import options
from tnet.components.base import Buffers, Component, Parameter
from tnet.engine.weights import Weights


@dataclass(frozen=True)
class Rule:
    """Holds the settings that a recipe's `sgd` section gives every optimiser."""

    frames: float  # the nominal batch size for a mean gradient, 1 for a summed one
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None  # on G / frames, over all parameters together
    l1: float = 0.0  # on the weights of sparse layers, and on those that decay for each row
    alone: bool = False  # this rank follows its own gradient, not the sum over all ranks
    pace: float = 1.0  # a factor on the step of a rule that does not follow the gradient's size
    batches: int = 1  # whose gradients are added up for an update; `frames` counts them all


@options
class Optimizer(ABC):
    """This is the base class of optimisers, which record the update of every parameter that learns.

    A subclass's annotated fields are its options, and become keys of a recipe's `optimizer` section. The
    first paragraph of its docstring describes it to users.
    """

    weights: Weights = field(kw_only=False)
    rule: Rule = field(kw_only=False)

    default_rate: ClassVar[float]
    #: The section of a recipe that holds its options.
    section: ClassVar[str] = "optimizer"

    def __post_init__(self) -> None:
        weights, rule = self.weights, self.rule
        self._ops, self._buffers = weights.ops, weights.buffers
        self._factors = {key: factor for layer in weights.layers for key, factor in layer.learning().items()}
        self.exchanges = self._ops.ranks is not ALONE and not rule.alone
        #: The buffers that a checkpoint keeps, for each parameter and by name.
        self.state: dict[Parameter, dict[str, Array]] = {}

    def _zeros_like(self, parameter: Parameter) -> Array:
        return self._ops.zeros(parameter.value.shape, self._buffers[parameter].value.dtype)

    def begin(self) -> None:  # noqa: B027
        """Record what comes before a step's first update."""

    @abstractmethod
    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        """Record one parameter's update."""

    @abstractmethod
    def merge(self) -> None:
        """Record what makes the ranks' state alike, once their models have been averaged."""

    def forget(self) -> None:
        """Drop the state, which belongs to weights that were rejected."""
        for state in self.state.values():
            for buffer in state.values():
                self._ops.write(np.zeros(buffer.shape, np.float32), buffer)

    @contextmanager
    def learning(self, layer: Component, rate: Array) -> Iterator[None]:
        """Surround the recording of a layer's gradients; then exchange them and, unless clipping, update.

        The block must follow every use of the layer's weights.
        """
        with self._ops.background():
            yield
            for parameter in layer.learning():
                self._exchange(self._buffers[parameter])
                if self.rule.clip_norm is None:
                    self._update(parameter, rate, None)

    def _exchange(self, buffers: Buffers) -> None:
        """Sum a gradient over the ranks. Of a table, only the rows in use travel."""
        ops = self._ops
        if self.exchanges and buffers.row_ids is None:
            ops.all_sum(buffers.gradient)
        elif self.exchanges:
            local_ids, local_rows = buffers.row_ids, cast(Array, buffers.gradient)
            entries, width = ops.ranks.size * local_rows.shape[0], local_rows.shape[1]
            buffers.row_ids, ids = ops.zeros((entries,), np.int32), ops.zeros((entries, 1), np.float32)
            buffers.gradient, rows = (ops.zeros((entries, width), ops.master_dtype) for _ in range(2))
            ops.all_gather(local_ids, buffers.row_ids)
            ops.all_gather(local_rows, rows)
            ops.copy(buffers.row_ids, ids)
            ops.sum_by_id(ids, rows, False, buffers.row_ids, buffers.gradient)

    def _update_groups(self, rate: Array, clip: Array | None) -> None:  # noqa: B027
        """Record the updates of parameters that move in groups, and so need all their gradients first."""

    def finish(self, rate: Array) -> None:
        """Record the updates that had to wait for every gradient. With clipping, those are all."""
        factor = None
        if self.rule.clip_norm is not None:
            factor = self._ops.zeros((1,), self._ops.master_dtype)
            gradients = [self._buffers[parameter].gradient for parameter in self._factors]
            self._ops.clip_factor(gradients, self.rule.clip_norm * self.rule.frames, factor)
            for parameter in self._factors:
                self._update(parameter, rate, factor)
        self._update_groups(rate, factor)
