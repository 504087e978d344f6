"""One pass over given steps, with nnet1's objectives on the network's outputs."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Targets, Total
from tnet.compat.kaldi.losses import Loss, Steps
from tnet.corpus.batching import Batches, Order, Shape, power_of_two
from tnet.corpus.frames import place
from tnet.corpus.replay import Replayer
from tnet.engine.plan import Plan
from tnet.engine.sgd import Rule, Sgd
from tnet.engine.weights import Weights
from tnet.formats.utterances import Utterances
from tnet.network import Network


def _order(steps: Steps, sequences: bool) -> Order:
    """Steps of many lengths share a few plans. Padding goes in front, so that a last frame stays the last."""
    tables, shapes = defaultdict[Shape, Steps](list), []
    alike = len({each.shape for each in steps}) == 1
    for frames in steps:
        if missing := 0 if alike else -frames.shape[1] % max(1, power_of_two(frames.shape[1]) // 4):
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


def run_epoch(
    network: Network,
    weights: Weights,
    data: Utterances,
    losses: list[Loss],
    steps: Steps,
    rule: Rule | None,
    rate: float,
    key: int,
) -> NDArray[Any]:
    """The totals of each loss. With a `rule`, the network learns."""
    ops, sgd = weights.ops, Sgd(network, weights, rule) if rule else None

    def placed(host: Targets) -> Targets:
        ids, values, shares = (
            ops.constant(each) for each in (host.ids, host.values, host.weights) if each is not None
        )
        return replace(host, ids=ids, values=values, weights=shares)

    # Columns, targets, the row of the totals that they add to, and whether they give the derivative.
    parts = []
    for index, loss in enumerate(losses):
        both = loss.learnt[0][1] is loss.scored
        parts.append((loss.task.columns, placed(loss.scored), index, both))
        parts += [(columns, placed(each), -1, True) for columns, each in loss.learnt if sgd and not both]
    totals: list[tuple[int, Array]] = []

    def describe(plan: Plan) -> None:
        plan.forward()
        rows, dy = plan.steps[-1].rows, ops.zeros(plan.output.shape)
        for columns, targets, index, learns in parts:
            totals.append((index, ops.zeros((rows.count, len(Total)), np.float64)))
            ops.squared_error(
                plan.output[:, columns],
                rows,
                targets,
                totals[-1][1],
                dy[:, columns] if sgd and learns else None,
            )
        if sgd:
            plan.backward(dy, sgd)

    replayer = Replayer(partial(Plan, network, weights, place(ops, data, None), sgd=sgd), describe)
    taken, rows = replayer.run(_order(steps, bool(network.memory)), np.full(len(steps), rate), key), 0
    for frames in steps:
        if sgd and frames.size != rows:
            ops.write(np.array([rows := frames.size]), sgd.rows)
        next(taken)
    weights.pull()
    sums = np.zeros((len(losses) + 1, len(Total)))
    for index, buffer in totals:
        sums[index] += ops.read(buffer).sum(axis=0)
    return sums[:-1]
