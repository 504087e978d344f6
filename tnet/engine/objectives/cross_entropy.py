"""Computes cross-entropy, in one kernel with the softmax and the bias below it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError, suggest
from tnet.base.options import Fraction, Positive, options
from tnet.components.network import Network
from tnet.engine.objectives.base import Figure, Objective
from tnet.engine.plan import Frames, Plan, Top

ClassWeights = Literal["balanced"] | dict[str, Positive] | None


def _class_weights(value: Any) -> ClassWeights:
    """Validate the option, with one message for all its wrong forms."""
    if value is None:
        return None
    if str(value).lower() == "balanced":
        return "balanced"
    with suppress(AttributeError, TypeError, ValueError):
        weights = {str(name): float(weight) for name, weight in value.items()}
        if all(0 < weight < 1e9 for weight in weights.values()):
            return weights
    raise ValueError("give 'balanced', or classes with weights above 0, as in {alarm: 5}")


class SoftmaxObjective(Objective):
    """This is the base class of objectives that train a last softmax on class targets."""

    targets = ("target_ids", "labels", "targets")
    probabilities = True

    def blocks(self, network: Network) -> list[int]:
        if not network.softmax:
            raise TnetError(
                "cross-entropy needs probabilities; end the network in softmax, or use 'objective: mse'"
            )
        return network.softmax.blocks

    def describe(self, network: Network) -> list[str]:
        return [network.names[-1], "cross-entropy"]


@options
class CrossEntropy(SoftmaxObjective):
    """Cross-entropy. It needs a last softmax."""

    label_smoothing: Fraction = 0.0
    """The share of each label that training spreads evenly over all classes. The losses that are reported
    leave it out.
    """
    class_weights: Annotated[Any, PlainValidator(_class_weights, json_schema_input_type=ClassWeights)] = None
    """`balanced` makes each class count equally in training, however rare it is. Or give weights by name, as
    in `{alarm: 5}`; the other classes have 1. The figures that are reported leave them out.
    """

    top = Top(layers=1, bias=True)

    def __post_init__(self) -> None:
        self._weight_of_class: NDArray[np.float32] | None = None

    def prepare(self, network: Network, columns: Mapping[str, NDArray[Any]]) -> None:
        one_label = columns.get("labels", columns["features"]).ndim == len(self.blocks(network)) == 1
        if (self.label_smoothing or self.class_weights) and not one_label:
            raise TnetError(
                "label_smoothing and class_weights need one softmax and one label a frame; leave them out"
            )

    def weigh_classes(self, network: Network) -> None:
        """Set class weights that average 1 over the training data, so the rate keeps its meaning."""
        if not self.class_weights:
            return
        priors, names = network.priors, network.classes or list(map(str, range(network.output_width)))
        assert priors is not None
        if self.class_weights == "balanced":
            weights = np.divide(1, priors, out=np.zeros_like(priors), where=priors > 0)
        else:
            given = self.class_weights
            for name in sorted(given.keys() - set(names)):
                raise TnetError(f"there is no class {name!r:.60}; {suggest(name, names)}")
            weights = np.array([given.get(name, 1.0) for name in names])
        weights /= weights @ priors
        # The network learns as if the classes were this common.
        self._weight_of_class, network.priors = weights.astype(np.float32), weights * priors

    def figure(self, network: Network) -> Figure:
        return "loss" if network.vocabulary else "accuracy"

    def further_figures(self, network: Network) -> tuple[str, ...]:
        return ("perplexity",) if network.vocabulary else ()

    def record(self, plan: Plan, totals: Array) -> None:
        step, targets = plan.steps[-1], plan.frames.targets
        assert targets
        dy = step.scratch(plan.output.shape) if plan.optimizer else None
        step.ops.cross_entropy(
            plan.output, plan.chain.bias(), self.blocks(plan.network), step.rows, targets, totals, dy
        )
        if plan.optimizer:
            if self.label_smoothing or self.class_weights:
                weights = None if self._weight_of_class is None else step.ops.constant(self._weight_of_class)
                step.ops.smooth_and_weigh(dy, step.rows, targets, self.label_smoothing, weights)
            plan.backward(dy)

    def classifies(self, frames: Frames) -> bool:
        return True
