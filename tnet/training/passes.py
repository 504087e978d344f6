"""Passes over a corpus: training, scoring, and the statistics for normalising."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from tnet.backends.arguments import Array, Total
from tnet.corpus.batching import Order, Shape, arrange, inference_shape
from tnet.corpus.replay import Replayer
from tnet.engine.plan import Frames, Objective, Plan
from tnet.engine.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.network import Network

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_READS = 0.25
Rates = NDArray[np.float64] | float  # for each step, or for all


@dataclass(frozen=True)
class Score:
    loss: float  # for each frame
    accuracy: float | None
    frames: int
    perplexity: float | None = None

    def __str__(self) -> str:
        accuracy = "" if self.accuracy is None else f", accuracy {self.accuracy:.2%}"
        return f"loss {self.loss:.4f}{accuracy}" + (
            f", perplexity {self.perplexity:.2f}" if self.perplexity else ""
        )

    def with_perplexity(self) -> "Score":
        return Score(self.loss, self.accuracy, self.frames, math.exp(min(self.loss, 700)))


def _score_into(totals: dict[Shape, Array], plan: Plan) -> None:
    """Not a method of `Pass`: that cycle would keep a finished pass's corpus in memory."""
    rows = plan.steps[-1].rows
    plan.score(totals.setdefault(rows.frames.shape, plan.ops.zeros((rows.count, len(Total)), np.float64)))


class Pass:
    """Steps recorded once and replayed over a corpus. With `sgd` they train; without, they score."""

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        objective: Objective,
        shape: Shape | None = None,
        sgd: Sgd | None = None,
        *,
        fused: bool = True,
    ) -> None:
        self._ops = ops = weights.ops
        shape = shape or inference_shape(network, frames.offsets, ops.slice_bytes)
        self.arrange = partial(arrange, network.memory, frames.offsets, shape)
        self._classifies = objective == "xent" or (
            frames.targets is not None and frames.targets.ids is not None
        )
        self._classifies &= not (sgd and sgd.rule.samples)
        self._totals: dict[Shape, Array] = {}
        make_plan = partial(Plan, network, weights, frames, objective=objective, sgd=sgd, fused=fused)
        self.replayer, self._burst = Replayer(make_plan, partial(_score_into, self._totals)), 1

    def start(self, order: Order, rates: Rates = 0.0, key: int = 0) -> Iterator[object]:
        """Clear the totals, and give the steps to be taken. `key` seeds dropout and sampling."""
        self.replayer.prepare(order)
        for totals in self._totals.values():
            self._ops.write(np.zeros(totals.shape), totals)
        return self.replayer.run(order, np.broadcast_to(rates, order.turns.shape), key)

    def run(self, title: str, order: Order | None = None, rates: Rates = 0.0, key: int = 0) -> Score:
        """By default in the corpus's own order. The pass ends early if the loss stops being finite."""
        order = order or self.arrange()
        steps, score = self.start(order, rates, key), Score(0, None, 0)
        hidden = None if log.isEnabledFor(logging.INFO) else True  # None: shown only on a terminal
        with tqdm(desc=title, total=len(order.turns), unit=" steps", leave=False, disable=hidden) as bar:
            while math.isfinite(score.loss):
                start = time.perf_counter()
                if not (count := sum(1 for _ in islice(steps, self._burst))):
                    break
                # Reading waits for the device, so the steps between two reads are counted, not timed.
                score = self.score()
                self._burst = max(1, int(count * _SECONDS_BETWEEN_READS / (time.perf_counter() - start)))
                bar.set_postfix_str(str(score), refresh=False)
                bar.update(count)
        return score

    def score(self) -> Score:
        """Of the steps since the last start."""
        sums = np.sum([self._ops.read(each).sum(axis=0) for each in self._totals.values()], axis=0).tolist()
        accuracy = sums[Total.CORRECT] / (sums[Total.JUDGED] or 1) if self._classifies else None
        return Score(sums[Total.LOSS] / (sums[Total.WEIGHT] or 1), accuracy, round(sums[Total.FRAMES]))


def output_statistics(
    network: Network, weights: Weights, frames: Frames
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and the population variance of each output over all frames."""
    ops, count = weights.ops, frames.offsets[-1]
    order = arrange(network.memory, frames.offsets, inference_shape(network, frames.offsets, ops.slice_bytes))
    sums, squares = (ops.zeros((network.output_width,), np.float64) for _ in range(2))
    # Measured from the first frame, a constant column has a variance of exactly 0, however large its value.
    origin = ops.zeros((network.output_width,), ops.master_dtype)

    def add(plan: Plan) -> None:
        plan.forward()
        ops.shift_scale(plan.output, origin, None, plan.output)
        ops.mask(plan.output, plan.steps[-1].rows, plan.output)
        ops.column_sums(plan.output, sums, keep=1)
        ops.column_sums(plan.output, squares, keep=1, times=plan.output)

    replayer = Replayer(partial(Plan, network, weights, frames), add)
    first = ops.read(next(replayer.run(order))[0].output[:1])[0]
    for values, buffer in ((-first, origin), (0 * first, sums), (0 * first, squares)):
        ops.write(values, buffer)
    for _ in replayer.run(order):
        pass
    mean = ops.read(sums) / count
    return mean + first, ops.read(squares) / count - mean**2
