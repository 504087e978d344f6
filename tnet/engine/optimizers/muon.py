"""Defines Muon (Jordan and others, 2024), with the scale of Liu and others (2025), as PyTorch has it."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod, sqrt

import numpy as np

from tnet.backends.arguments import Array, Update
from tnet.backends.ops import Ops
from tnet.base.options import Fraction, options
from tnet.components.base import Parameter, walk
from tnet.engine.optimizers.adamw import AdamW

#: Each of so many steps replaces X with (a + b A + c A²) X, where A = X Xᵀ.
_STEPS, _A, _B, _C = 5, 3.4445, -4.7750, 2.0315
_LIKE_ADAMW = 0.2  # the root mean square of a step, over the rate


class _Group:
    """Matrices of one shape, in stacks, so that each product serves them all."""

    def __init__(self, ops: Ops, parameters: Sequence[Parameter]) -> None:
        self._ops, self.parameters = ops, parameters
        shape = (len(parameters), *parameters[0].value.shape)
        count, side = shape[0], min(shape[1:])
        self.gradients, self.velocities, self.steps = (ops.zeros(shape, ops.master_dtype) for _ in range(3))
        self._iterates = [ops.zeros(shape) for _ in range(2)]
        self._gram, self._factor, self._identity = (ops.zeros((count, side, side)) for _ in range(3))
        self._scales = ops.zeros((count,), ops.master_dtype)
        ops.write(np.broadcast_to(np.eye(side, dtype=np.float32), self._identity.shape), self._identity)

    def _rows(self, stack: Array) -> Array:
        """View a stack as a matrix with a row for each of its matrices."""
        flat = self._ops.flat(stack)
        return flat.reshape((stack.shape[0], prod(flat.shape) // stack.shape[0]), copy=False)

    def record(self, momentum: float, clip: Array | None) -> None:
        """Move the velocities, and leave in `steps` the Nesterov directions with singular values near 1."""
        ops, (x, following) = self._ops, self._iterates
        gradients, velocities = self._rows(self.gradients), self._rows(self.velocities)
        if clip is not None:
            ops.shift_scale(gradients, None, clip, gradients)
        ops.add(gradients, velocities, velocities, 1, momentum)
        ops.add(gradients, velocities, gradients, 1, momentum)
        ops.row_sums(gradients, self._scales, times=gradients)
        ops.inverse_root(self._scales, self._scales)
        ops.scale_rows(gradients, self._scales, self._rows(x))
        wide, factor = x.shape[1] <= x.shape[2], self._rows(self._factor)
        for step in range(_STEPS):
            ops.matmul(*((x, x.mT) if wide else (x.mT, x)), self._gram)
            ops.matmul(self._gram, self._gram, self._factor)
            ops.add(self._rows(self._gram), factor, factor, _B, _C)
            ops.add(self._rows(self._identity), factor, factor, _A)
            out = self.steps if step == _STEPS - 1 else following
            ops.matmul(*((self._factor, x) if wide else (x, self._factor)), out)
            x, following = following, x


@options
class Muon(AdamW):
    """Muon for the hidden matrices, and AdamW for all else, at one rate.

    Muon makes a matrix's step nearly orthogonal, so its weak directions learn as fast as its strong ones.
    The first and the last layer with weights, tables and sparse layers are not hidden matrices.
    """

    momentum: Fraction = 0.95
    """The share of a hidden matrix's velocity that a step keeps."""

    def __post_init__(self) -> None:
        matrices = [
            [
                parameter
                for parameter in layer.parameters.values()
                if parameter.value.ndim > 1 and parameter.learns
            ]
            for layer in walk(self.weights.layers)
            if not any(layer.inner())
        ]
        with_weights = [own for own in matrices if own]
        self._hidden = {
            parameter
            for own in with_weights[1:-1]
            for parameter in own
            if parameter.value.ndim == 2
            and parameter.in_products
            and not (parameter.by_rows or parameter.mask)
        }
        super().__post_init__()
        by_shape: dict[tuple[int, ...], list[Parameter]] = defaultdict(list)
        for parameter in filter(self._hidden.__contains__, self._factors):
            by_shape[parameter.value.shape].append(parameter)
        self._groups = [_Group(self._ops, parameters) for parameters in by_shape.values()]
        for group in self._groups:
            for index, parameter in enumerate(group.parameters):
                self._buffers[parameter].gradient, self._buffers[parameter].keep = group.gradients[index], 0.0
                self.state[parameter] = {"velocity": group.velocities[index]}

    def _takes(self, parameter: Parameter) -> bool:
        return parameter not in self._hidden

    def _update(self, parameter: Parameter, rate: Array, clip: Array | None) -> None:
        if self._takes(parameter):
            super()._update(parameter, rate, clip)

    def _update_groups(self, rate: Array, clip: Array | None) -> None:
        for group in self._groups:
            group.record(self.momentum, clip)
        for group in self._groups:
            for index, parameter in enumerate(group.parameters):
                buffers, factor = self._buffers[parameter], self._factors[parameter]
                step = factor * self.rule.pace * _LIKE_ADAMW * sqrt(max(parameter.value.shape))
                decay = factor * parameter.decay_factor * self.rule.weight_decay
                update = Update(rate, step, decay, momentum=0, decays_first=True)
                self._ops.update(buffers.value, buffers.operand, group.steps[index], None, update)
