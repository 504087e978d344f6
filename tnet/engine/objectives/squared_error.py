"""Defines the squared error. As in TNet, the gradient is that of half its sum."""

from tnet.backends.arguments import Array
from tnet.components.network import Network
from tnet.engine.objectives.base import Objective
from tnet.engine.plan import Plan


class SquaredError(Objective):
    """Reports the sum of squared errors, and follows the gradient of half of it."""

    targets = ("targets", "target_ids", "labels")
    follows_scale = True

    def describe(self, network: Network) -> list[str]:
        return ["squared error"]

    def record(self, plan: Plan, totals: Array) -> None:
        step, targets = plan.steps[-1], plan.frames.targets
        assert targets
        dy = step.scratch(plan.output.shape) if plan.optimizer else None
        step.ops.squared_error(plan.output, step.rows, targets, totals, dy)
        if plan.optimizer:
            plan.backward(dy)
