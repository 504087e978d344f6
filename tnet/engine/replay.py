"""Taking the batches of a pass through plans of their shapes."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Program
from tnet.backends.ops import Ops
from tnet.engine.batching import Batches, Order, Shape
from tnet.engine.plan import Plan

#: Plans that an order does not use are kept for later ones, up to so many, with so many slices' bytes.
_MOST_SPARE_PLANS, _MOST_SPARE_SLICES = 128, 4


class _Recorded(NamedTuple):
    plan: Plan
    program: Program
    own_bytes: int  # of its buffers outside the arena


class Replayer:
    """Records a step for each batch shape when it first comes, and replays it from then on."""

    def __init__(
        self,
        ops: Ops,
        make_plan: Callable[[Shape, int, Arena], Plan],
        describe: Callable[[Plan], object],
        arena: Arena | None = None,
    ) -> None:
        """`make_plan` is given a shape and a number of steps; `describe` calls the ops of one step.

        Replayers that never run at the same time may share an `arena`.
        """
        self._ops, self._make_plan, self._describe, self._arena = (
            ops,
            make_plan,
            describe,
            arena or Arena(ops),
        )
        self._recorded: dict[Shape, _Recorded] = {}  # from the least recently used
        #: The most device memory that its plans have held at one time, outside the arena.
        self.peak_bytes = 0

    @property
    def plans(self) -> list[tuple[Plan, Program]]:
        return [(plan, program) for plan, program, _ in self._recorded.values()]

    def _record(self, group: Batches) -> _Recorded:
        ops, arena = self._ops, self._arena
        before = ops.allocated - arena.allocated
        # With room to spare, because augmentation makes some epochs longer than the first.
        plan = self._make_plan(group.shape, group.capacity + group.capacity // 4 + 1, arena)
        program = ops.record(partial(self._describe, plan), arena.take)
        return _Recorded(plan, program, ops.allocated - arena.allocated - before)

    def _drop_spare_plans(self, wanted: set[Shape]) -> None:
        spare = [shape for shape in self._recorded if shape not in wanted]
        count, size = len(spare), sum(self._recorded[shape].own_bytes for shape in spare)
        while len(spare) > _MOST_SPARE_PLANS or size > _MOST_SPARE_SLICES * self._ops.slice_bytes:
            size -= self._recorded.pop(spare.pop(0)).own_bytes
        if len(spare) < count:
            gc.collect()  # a plan's steps refer to each other, so its buffers would linger

    def prepare(self, order: Order) -> list[tuple[Plan, Program]]:
        """Give the plan and the program of each group of `order`, and record those that are new."""
        # The largest first, so that the buffers of the others fit into its blocks of the arena.
        for group in sorted(
            order.groups, key=lambda group: (prod(group.shape), group.shape[1]), reverse=True
        ):
            known = self._recorded.pop(group.shape, None)
            if known and known.plan.cursor.rates.shape[0] >= group.steps:
                self._recorded[group.shape] = known
                continue
            if known:  # too small, and to be freed before another is made
                del known
                gc.collect()
            self._drop_spare_plans({group.shape for group in order.groups})
            self._recorded[group.shape] = self._record(group)
            held = sum(recorded.own_bytes for recorded in self._recorded.values())
            self.peak_bytes = max(self.peak_bytes, held)
        return [self._recorded[group.shape][:2] for group in order.groups]

    def run(
        self, order: Order, rates: NDArray[np.float64] | None = None, key: int = 0, skip: int = 0
    ) -> Iterator[tuple[Plan, Batches, int]]:
        """Start each step, without waiting for the device, and give its plan and its place in its group.

        The first `skip` steps count as taken.
        """
        plans = self.prepare(order)
        taken = np.bincount(order.turns[:skip], minlength=len(order.groups)).tolist()
        for index, (group, (plan, _)) in enumerate(zip(order.groups, plans, strict=True)):
            plan.rewind(
                group.table, None if rates is None else rates[order.turns == index], key + index, taken[index]
            )
        for index in order.turns[skip:].tolist():
            plan, step = plans[index]
            step()
            yield plan, order.groups[index], taken[index]
            taken[index] += 1
