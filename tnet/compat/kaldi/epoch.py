"""One pass over given steps, with nnet1's objectives on the network's outputs."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.compat.kaldi.losses import Loss, Steps
from tnet.compat.sgd import VariantSgd
from tnet.components.network import Network
from tnet.corpus.frames import on_device, place
from tnet.engine.batching import Batches, Batching, Order, Shape, power_of_two
from tnet.engine.objectives.base import Objective
from tnet.engine.plan import Plan
from tnet.engine.weights import Weights
from tnet.speech.frames import FrameBatch
from tnet.training.loop.runner import Runner


def _order(steps: Steps, sequences: bool) -> Order:
    """Group the steps by shape, padded so that steps of many lengths share a few plans.

    Padding goes in front, so that a last frame stays the last.
    """
    tables, shapes = defaultdict[Shape, Steps](list), []
    alike = len({frames.shape for frames in steps}) == 1
    for frames in steps:
        missing = 0 if alike else -frames.shape[1] % max(1, power_of_two(frames.shape[1]) // 4)
        if missing:
            frames = np.pad(frames, ((0, 0), (missing, 0)), constant_values=-1)
        shapes.append((len(frames), frames.shape[1]) if sequences else (frames.size, 1))
        tables[shapes[-1]].append(frames if sequences else frames.ravel())
    groups = [
        Batches(shape, np.array(table), len(table))
        if sequences
        else Order.of_frames(np.array(table)).groups[0]
        for shape, table in tables.items()
    ]
    return Order(groups, np.array(list(map(list(tables).index, shapes))))


class _Losses(Objective):
    """Scores nnet1's losses. It keeps totals for each, and one more set for what only gives derivatives."""

    def __init__(self, ops: Ops, losses: list[Loss], learns: bool) -> None:
        self.parts = len(losses) + 1
        #: Columns, targets, the totals that they add to, and whether they give the derivative.
        self._terms = []
        for index, loss in enumerate(losses):
            both = loss.derivatives[0][1] is loss.scored
            self._terms.append((loss.task.columns, on_device(ops, loss.scored), index, both and learns))
            for columns, targets in loss.derivatives if learns and not both else []:
                self._terms.append((columns, on_device(ops, targets), len(losses), True))

    def describe(self, network: Network) -> list[str]:
        return ["nnet1's losses"]

    def record(self, plan: Plan, totals: Array) -> None:
        rows, dy = plan.steps[-1].rows, plan.ops.zeros(plan.output.shape)
        for columns, targets, index, learns in self._terms:
            own = totals[index * rows.count : (index + 1) * rows.count]
            plan.ops.squared_error(
                plan.output[:, columns], rows, targets, own, dy[:, columns] if learns else None
            )
        if plan.optimizer:
            plan.backward(dy)


def run_epoch(
    network: Network,
    weights: Weights,
    data: FrameBatch,
    losses: list[Loss],
    steps: Steps,
    sgd: VariantSgd | None,
    rate: float,
    key: int,
) -> NDArray[Any]:
    """Run the steps, and give the totals of each loss. With `sgd`, the network learns."""
    ops, batching = weights.ops, Batching.of(network, (1, 1))
    runner = Runner(network, weights, place(ops, data, None), _Losses(ops, losses, bool(sgd)), batching, sgd)
    taken, rows = runner.start(_order(steps, bool(network.memory)), rate, key), 0
    for frames in steps:
        if sgd and frames.size != rows:
            rows = frames.size
            ops.write(np.array([rows]), sgd.rows)
        next(taken)
    weights.pull()
    return runner.sums()[:-1]
