"""Pre-trains an RBM by one step of contrastive divergence."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Targets
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.base import Step, set_rate_factor
from tnet.components.network import Network
from tnet.components.rbm import Rbm, function_of
from tnet.engine.objectives.base import Objective
from tnet.engine.optimizers.base import Optimizer
from tnet.engine.plan import Plan, Top

_WANTED_ACTIVITY, _ACTIVITY_KEPT = 1e-4, 0.95


class ContrastiveDivergence(Objective):
    """Pre-trains a last `rbm` layer to reconstruct its input."""

    top = Top(layers=1, exact=False)

    def observe(self, ops: Ops, data: Array, reconstruction: Array) -> None:
        """Record anything further that is to be known of a batch's visible units."""

    def prepare(self, network: Network, columns: Mapping[str, NDArray[Any]]) -> None:
        """Make the last layer, with its visible bias, the only one that learns."""
        *below, rbm = network.layers
        if not isinstance(rbm, Rbm):
            raise TnetError(
                f"pre-training needs an rbm as the last layer, not {rbm.kind}; end the network in one"
            )
        if not rbm.rate_factor:
            raise TnetError("the rbm to be pre-trained is frozen; raise its learning_rate_factor above 0")
        set_rate_factor(below, 0)
        rbm.visible_bias.learns = True

    def describe(self, network: Network) -> list[str]:
        return [network.names[-1], "contrastive divergence"]

    def record(self, plan: Plan, totals: Array) -> None:
        rbm = plan.network.layers[-1]
        assert isinstance(rbm, Rbm)
        _contrast(rbm, plan.steps[-1], plan.output, totals, plan.optimizer, self.observe)


def _contrast(
    rbm: Rbm,
    step: Step,
    x: Array,
    totals: Array,
    optimizer: Optimizer | None,
    observe: Callable[[Ops, Array, Array], None],
) -> None:
    """Record the squared error of the reconstruction and, with an optimiser, the update."""
    ops, rows, count = step.ops, step.rows, x.shape[0]
    # The data and the reconstruction lie one above the other, so that the gradient is one product.
    visible, hidden = (ops.zeros((2 * count, width)) for width in (rbm.input_width, rbm.units))
    states, noise = ops.zeros((count, rbm.units)), ops.zeros((count, rbm.units), np.float32)
    error = ops.zeros(x.shape, np.float32)
    ops.copy(x, visible[:count])
    rbm.forward(step, x, hidden[:count])
    ops.draw_noise(step.cursor, rbm.hidden == "gauss", noise)
    if rbm.hidden == "gauss":
        ops.copy(noise, states)
        ops.add_scaled(hidden[:count], 1, states)
    else:
        ops.exceeds(hidden[:count], noise, states)
    ops.matmul(states, step[rbm.weights].operand, error)
    ops.activate(function_of(rbm.visible), error, step[rbm.visible_bias].value, error)
    ops.copy(error, visible[count:])
    observe(ops, x, error)
    ops.add_scaled(x, -1, error)
    ops.squared_error(error, rows, Targets(None, None, None), totals, None)
    if not optimizer:
        return

    rbm.forward(step, visible[count:], hidden[count:])
    ops.mask(hidden[:count], rows, hidden[:count])
    penalty = _sparsity_penalty(rbm, step, hidden[:count], optimizer)
    ops.shift_scale(hidden[:count], penalty, ops.constant(np.full(1, -1, np.float32)), hidden[:count])
    for part in (hidden[:count], hidden[count:], error):
        ops.mask(part, rows, part)
    with optimizer.learning(rbm, step.cursor.rate):
        ops.matmul(hidden.mT, visible, step[rbm.weights].gradient, step[rbm.weights].keep)
        for terms, bias in ((hidden, step[rbm.bias]), (error, step[rbm.visible_bias])):
            ops.column_sums(terms, bias.gradient, bias.keep)
    optimizer.finish(step.cursor.rate)


def _sparsity_penalty(rbm: Rbm, step: Step, hidden: Array, optimizer: Optimizer) -> Array | None:
    """Return the term for each frame's hidden units that draws their running mean to the wanted one."""
    if not rbm.sparsity_cost or rbm.hidden == "gauss":
        return None
    ops, state = step.ops, optimizer.state[rbm.bias]
    if "excess activity" not in state:
        state["excess activity"] = ops.zeros((rbm.units,), np.float32)
    excess, penalty = state["excess activity"], ops.zeros((rbm.units,), np.float32)
    ranks = ops.ranks.size
    rows = hidden.shape[0] * ranks / max(1, step.share)
    ops.column_sums(hidden, excess, keep=_ACTIVITY_KEPT / ranks, scale=(1 - _ACTIVITY_KEPT) / rows)
    if ranks > 1:
        ops.all_sum(excess)
    ops.add_scaled(ops.constant(np.full(rbm.units, _WANTED_ACTIVITY, np.float32)), _ACTIVITY_KEPT - 1, excess)
    ops.column_sums(excess.reshape((1, rbm.units)), penalty, scale=-rbm.sparsity_cost * rbm.sparsity_factor)
    return penalty
