"""Taking the batches of a pass through plans of their shapes."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Program
from tnet.backends.ops import Ops
from tnet.engine.batching import Batches, Order, Shape
from tnet.engine.plan import Plan


class Replayer:
    def __init__(
        self, ops: Ops, make_plan: Callable[[Shape, int, Arena], Plan], describe: Callable[[Plan], object]
    ) -> None:
        """`make_plan` is given a shape and a number of steps; `describe` calls the ops of one step."""
        self._make_plan, self._describe, self._arena = make_plan, describe, Arena(ops)
        self._plans: dict[Shape, tuple[Plan, Program]] = {}

    @property
    def plans(self) -> list[tuple[Plan, Program]]:
        return list(self._plans.values())

    def prepare(self, order: Order) -> list[tuple[Plan, Program]]:
        """Plans that the order does not use are dropped, unless they are few."""
        if len(self._plans) > 2 * len(order.groups) + 8:
            self._plans = {
                each.shape: self._plans[each.shape] for each in order.groups if each.shape in self._plans
            }
        most_rows = max(prod(group.shape) for group in order.groups)
        # The longest first, since some buffers grow with the square of the length.
        for group in sorted(order.groups, key=lambda each: -each.shape[1]):
            known = self._plans.get(group.shape)
            if not known or known[0].cursor.rates.shape[0] < len(group.table):
                self._arena.headroom = most_rows / prod(group.shape)
                plan = self._make_plan(group.shape, group.capacity, self._arena)
                self._plans[group.shape] = plan, plan.ops.record(partial(self._describe, plan))
        return [self._plans[group.shape] for group in order.groups]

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
