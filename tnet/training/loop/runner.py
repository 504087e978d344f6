"""Replays recorded steps that train or score, and adds up their totals."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Array, Total
from tnet.backends.ops import Ops
from tnet.base.progress import progress_bar
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.engine.batching import Batching, Order, Shape
from tnet.engine.objectives.base import Objective, Score
from tnet.engine.optimizers.base import Optimizer
from tnet.engine.plan import Frames, Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights

#: Reading the score waits for the device, so it is done only this often.
SECONDS_BETWEEN_PAUSES = 0.25
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
Rates = NDArray[np.float64] | float  # for each step, or for all


def _totals_of(ops: Ops, totals: dict[Shape, Array], parts: int, shape: Shape) -> Array:
    """Return the totals for a batch shape, which are made when first needed."""
    if shape not in totals:
        totals[shape] = ops.zeros((parts * shape[0] * shape[1], len(Total)), np.float64)
    return totals[shape]


def _score_into(totals: dict[Shape, Array], objective: Objective, plan: Plan) -> None:
    """Record the forward pass and the objective.

    As a method of `Runner` it would form a cycle that keeps a finished pass's data in memory.
    """
    plan.forward()
    objective.record(plan, _totals_of(plan.ops, totals, objective.parts, plan.steps[-1].rows.frames.shape))


def _named(prefix: str, nested: Mapping[Any, Any]) -> Iterator[tuple[str, Array]]:
    """Yield the buffers of nested dictionaries with their paths."""
    for key, value in nested.items():
        yield from (
            _named(f"{prefix}/{key}", value) if isinstance(value, dict) else [(f"{prefix}/{key}", value)]
        )


class Runner:
    """Records steps once and replays them over frames. With an optimiser they train; without, they score.

    Where there are several ranks, each works on its part of every batch.
    """

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        objective: Objective,
        batching: Batching | None = None,
        optimizer: Optimizer | None = None,
        *,
        fused: bool = True,
        arena: Arena | None = None,
    ) -> None:
        self._ops, self._frames, self.objective = weights.ops, frames, objective
        self._batching = batching or Batching.for_inference(network, frames.offsets, self._ops)
        self._totals: dict[Shape, Array] = {}
        # Streams have one shape, so their state can outlive a plan. Whole utterances carry none.
        self._carried: dict[str, Any] = {}
        make_plan = partial(
            Plan,
            network,
            weights,
            frames,
            top=objective.top,
            optimizer=optimizer,
            whole=self._batching.whole,
            fused=fused,
            carried=self._carried if self._batching.memory is Memory.PAST else None,
            split=True,
        )
        self.replayer = Replayer(self._ops, make_plan, partial(_score_into, self._totals, objective), arena)
        self._burst = 1
        self.latest: Score | None = None  # of the pass under way

    def _state(self) -> dict[str, Array]:
        totals = {f"totals/{chunks}x{length}": array for (chunks, length), array in self._totals.items()}
        return totals | dict(_named("carried", self._carried))

    def buffers(self) -> dict[str, NDArray[Any]]:
        """Read all that goes from one step to the next, but for the weights and the optimiser."""
        return {name: self._ops.read(buffer) for name, buffer in self._state().items()}

    def reset(self, order: Order, buffers: Mapping[str, NDArray[Any]]) -> None:
        """Get ready for `order`, with `buffers` and otherwise zeros."""
        self.replayer.prepare(order)
        for name in (name for name in buffers if name.startswith("totals/")):
            chunks, length = name.removeprefix("totals/").split("x")
            _totals_of(self._ops, self._totals, self.objective.parts, (int(chunks), int(length)))
        for name, buffer in self._state().items():
            self._ops.write(buffers.get(name, np.zeros(buffer.shape)), buffer)

    def start(self, order: Order, rates: Rates = 0.0, key: int = 0) -> Iterator[object]:
        """Clear the totals, and give the steps to be taken. `key` seeds dropout and sampling."""
        self.reset(order, {})
        return self.replayer.run(order, np.broadcast_to(rates, order.turns.shape), key)

    def run(self, title: str, order: Order | None = None, rates: Rates = 0.0, key: int = 0) -> Score:
        """Take all steps of an order, by default the data's own, and return their score."""
        order = order or self._batching.arrange(self._frames.offsets, None, self._ops.ranks)
        steps = enumerate(self.start(order, rates, key), 1)
        return self.follow(title, (taken / len(order.turns) for taken, _ in steps))

    def follow(self, title: str, steps: Iterator[float], pause: Callable[[], object] = object) -> Score:
        """Take steps, which each yield the share that is done, under a progress bar; return their score.

        `pause` is called a few times a second. The pass ends early if the loss stops being finite.
        """
        with progress_bar(title=title, total=1, bar_format=_BAR) as bar:
            while True:
                start, wanted = time.perf_counter(), self._burst
                shares = list(islice(steps, wanted))
                # Reading waits for the device, so the steps between two reads are counted, not timed.
                self.latest = score = self.score()
                if len(shares) < wanted or not math.isfinite(score.loss):
                    return score
                fitting = int(wanted * SECONDS_BETWEEN_PAUSES / (time.perf_counter() - start))
                self._burst = max(1, min(self._ops.ranks.allgather(fitting)))
                bar.set_postfix_str(str(score), refresh=False)
                bar.update(shares[-1] - bar.n)
                pause()

    def sums(self) -> NDArray[np.float64]:
        """Return the totals since the last reset, over all ranks, in a row for each part of the objective."""
        read = (self._ops.read(self._totals[shape]) for shape in sorted(self._totals))
        sums: NDArray[np.float64] = np.sum(
            [[part.sum(axis=0) for part in np.split(totals, self.objective.parts)] for totals in read], axis=0
        )
        self._ops.ranks.all_sum(sums)
        return sums

    def score(self, sums: NDArray[np.float64] | None = None) -> Score:
        """Return the score of some totals, by default of those since the last reset."""
        return self.objective.score((self.sums()[0] if sums is None else sums).tolist(), self._frames)
