"""Computes cross-entropy, in one kernel with the softmax and the bias below it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError, suggest
from tnet.components.network import Network
from tnet.engine.objectives.base import Figure, Objective
from tnet.engine.plan import Frames, Plan, Top


class CrossEntropy(Objective):
    """Trains a softmax on frame targets, with optional label smoothing and class weights."""

    targets = ("target_ids", "labels", "targets")
    probabilities = True
    top = Top(layers=1, bias=True)
    recipe_keys: ClassVar = {"smoothing": "label_smoothing", "class_weights": "class_weights"}

    def __init__(
        self, smoothing: float = 0.0, class_weights: Literal["balanced"] | Mapping[str, float] | None = None
    ) -> None:
        self._smoothing, self._given_weights = smoothing, class_weights
        self._class_weights: NDArray[np.float32] | None = None

    def prepare(self, network: Network, columns: Mapping[str, NDArray[Any]]) -> None:
        one_label = columns.get("labels", columns["features"]).ndim == len(self.blocks(network)) == 1
        if (self._smoothing or self._given_weights) and not one_label:
            raise TnetError(
                "label_smoothing and class_weights need one softmax and one label a frame; leave them out"
            )

    def weigh_classes(self, network: Network) -> None:
        """Set class weights that average 1 over the training data, so the rate keeps its meaning."""
        if not self._given_weights:
            return
        priors, names = network.priors, network.classes or list(map(str, range(network.output_width)))
        assert priors is not None
        if self._given_weights == "balanced":
            weights = np.divide(1, priors, out=np.zeros_like(priors), where=priors > 0)
        else:
            given = self._given_weights
            for name in sorted(given.keys() - set(names)):
                raise TnetError(f"there is no class {name!r:.60}; {suggest(name, names)}")
            weights = np.array([given.get(name, 1.0) for name in names])
        weights /= weights @ priors
        # The network learns as if the classes were this common.
        self._class_weights, network.priors = weights.astype(np.float32), weights * priors

    def blocks(self, network: Network) -> list[int]:
        if not network.softmax:
            raise TnetError(
                "cross-entropy needs probabilities; end the network in softmax, or use 'objective: mse'"
            )
        return network.softmax.blocks

    def figure(self, network: Network) -> Figure:
        return "loss" if network.vocabulary else "accuracy"

    def further_figures(self, network: Network) -> tuple[str, ...]:
        return ("perplexity",) if network.vocabulary else ()

    def describe(self, network: Network) -> list[str]:
        return [network.names[-1], "cross-entropy"]

    def record(self, plan: Plan, totals: Array) -> None:
        step, targets = plan.steps[-1], plan.frames.targets
        assert targets
        dy = step.scratch(plan.output.shape) if plan.optimizer else None
        step.ops.cross_entropy(
            plan.output, plan.chain.bias(), self.blocks(plan.network), step.rows, targets, totals, dy
        )
        if plan.optimizer:
            if self._smoothing or self._given_weights:
                weights = None if self._class_weights is None else step.ops.constant(self._class_weights)
                step.ops.smooth_and_weigh(dy, step.rows, targets, self._smoothing, weights)
            plan.backward(dy)

    def classifies(self, frames: Frames) -> bool:
        return True
