"""Passes over a corpus: training, scoring, and the statistics for normalising."""

import logging
import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from tnet.backends.ops import Array, Total
from tnet.corpus.frames import chunk_starts
from tnet.engine.plan import Frames, Objective, Plan
from tnet.engine.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.inference import window_for
from tnet.network import Network

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_READS = 0.25


@dataclass(frozen=True)
class Score:
    loss: float  # for each frame
    accuracy: float | None
    frames: int

    def __str__(self) -> str:
        return f"loss {self.loss:.4f}" + ("" if self.accuracy is None else f", accuracy {self.accuracy:.2%}")


class Pass:
    """One step, recorded once and replayed over a corpus. With `sgd` it trains; without, it scores."""

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        objective: Objective,
        shape: tuple[int, int] | None = None,
        sgd: Sgd | None = None,
        *,
        fused: bool = True,
    ) -> None:
        self._ops, self._frames = weights.ops, frames.features.shape[0]
        self._shape = shape or (1, window_for(self._frames))
        self._batch = math.prod(self._shape)
        self.steps = -(-self._frames // self._batch)
        self._classifies = objective == "xent" or (
            frames.targets is not None and frames.targets.ids is not None
        )
        self.plan = Plan(
            network,
            weights,
            frames,
            self._shape,
            self.steps,
            objective,
            training=sgd is not None,
            fused=fused,
        )
        self._totals = self._ops.zeros((self._batch, len(Total)), np.float64)
        self.step = self._ops.record(lambda: self.plan.score(self._totals, sgd))
        self._burst = 1

    def run(
        self,
        title: str,
        rates: NDArray[np.float64] | None = None,
        random: np.random.Generator | None = None,
        key: int = 0,
    ) -> Score:
        """`random` shuffles and `key` seeds dropout. The pass ends early if the loss stops being finite."""
        self.plan.rewind(chunk_starts(self._frames, self._shape, random), rates, key)
        self._ops.write(np.zeros(self._totals.shape), self._totals)
        done, score = 0, Score(0, None, 0)
        hidden = None if log.isEnabledFor(logging.INFO) else True  # None: shown only on a terminal
        with tqdm(
            desc=title, total=self._frames, unit=" frames", unit_scale=True, leave=False, disable=hidden
        ) as bar:
            while done < self.steps and math.isfinite(score.loss):
                count, start = min(self._burst, self.steps - done), time.perf_counter()
                for _ in range(count):
                    self.step()
                # Reading waits for the device, so the steps between two reads are counted, not timed.
                score = self._score()
                self._burst = max(1, int(count * _SECONDS_BETWEEN_READS / (time.perf_counter() - start)))
                done += count
                bar.set_postfix_str(str(score), refresh=False)
                bar.update(min(done * self._batch, self._frames) - bar.n)
        return score

    def _score(self) -> Score:
        sums = self._ops.read(self._totals).sum(axis=0).tolist()
        accuracy = sums[Total.CORRECT] / (sums[Total.JUDGED] or 1) if self._classifies else None
        return Score(sums[Total.LOSS] / (sums[Total.WEIGHT] or 1), accuracy, round(sums[Total.FRAMES]))


def output_statistics(
    network: Network, weights: Weights, frames: Frames
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and the population variance of each output over all frames."""
    ops, count = weights.ops, frames.features.shape[0]
    window = window_for(count)
    starts = chunk_starts(count, (1, window), None)
    plan = Plan(network, weights, frames, (1, window), len(starts))
    sums, squares = (ops.zeros((network.output_width,), np.float64) for _ in range(2))
    origin = ops.zeros((network.output_width,), ops.master_dtype)

    def add(rows: Array) -> None:
        plan.forward()
        ops.shift_scale(rows, origin, None, rows)
        ops.column_sums(rows, sums, keep=1)
        ops.column_sums(rows, squares, keep=1, times=rows)

    # Measured from the first frame, a constant column has a variance of exactly 0, however large its value.
    plan.rewind(starts)
    ops.record(plan.forward)()
    first = ops.read(plan.output[:1])[0]
    ops.write(-first, origin)
    plan.rewind(starts)
    whole, last = (ops.record(partial(add, plan.output[:rows])) for rows in (window, count - starts[-1]))
    for _ in starts[1:]:
        whole()
    last()
    mean = ops.read(sums) / count
    return mean + first, ops.read(squares) / count - mean**2
