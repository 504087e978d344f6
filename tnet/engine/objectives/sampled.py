"""Defines the sampled softmax, whose cost follows the number of samples and not of classes.

The partition is estimated by importance sampling, from classes that all rows of a batch share.

They are drawn with replacement, by the training counts to the power 0.75. The training loss is the
estimate, and has no accuracy; validation uses the exact softmax.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array, Candidates
from tnet.base.errors import TnetError
from tnet.base.options import options
from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.engine.objectives.base import Figure, Objective
from tnet.engine.objectives.cross_entropy import CrossEntropy, SoftmaxObjective
from tnet.engine.plan import Frames, Plan, Top


def _bounds(priors: NDArray[np.float64]) -> NDArray[np.int64]:
    """Share the 2^32 random words among the classes, by a flattened prior and at least one to each."""
    # Classes unseen in training are drawn like the rarest seen, or nothing would ever push them down.
    flattened = np.maximum(priors, priors[priors > 0].min()) ** 0.75
    words = np.cumsum(flattened / flattened.sum() * (2**32 - len(priors))).astype(np.int64)
    bounds: NDArray[np.int64] = words + np.arange(1, len(priors) + 1)
    bounds[-1] = 2**32
    return bounds


@options
class SampledSoftmax(SoftmaxObjective):
    """Estimates `xent` over very many classes.

    It trains the last linear layer and softmax on a sample of classes, and validates on all of them.
    """

    samples: Annotated[int, Field(ge=1, le=1 << 16)] = 1024
    """How many classes a batch draws."""

    section = "sgd"
    top = Top(layers=2, exact=False)

    @property
    def validation(self) -> Objective:
        return CrossEntropy()

    def prepare(self, network: Network, columns: Mapping[str, NDArray[Any]]) -> None:
        if [layer.kind for layer in network.layers[-2:]] != ["linear", "softmax"]:
            raise TnetError(
                "sampled_softmax needs a network that ends in linear and softmax; end it so, or use xent"
            )
        if columns.get("labels", columns["features"]).ndim != 1:
            raise TnetError("sampled_softmax needs one label a frame, which the archive lacks; use xent")
        for parameter in network.layers[-2].parameters.values():
            parameter.by_rows = True

    def figure(self, network: Network) -> Figure:
        return "loss"

    def further_figures(self, network: Network) -> tuple[str, ...]:
        return ("perplexity",)

    def describe(self, network: Network) -> list[str]:
        return [f"samples of {network.names[-2]}", *super().describe(network)]

    def classifies(self, frames: Frames) -> bool:
        return False

    def record(self, plan: Plan, totals: Array) -> None:
        step, x, targets = plan.steps[-1], plan.output, plan.frames.targets
        layer, priors = plan.network.layers[-2], plan.network.priors
        assert isinstance(layer, Linear) and priors is not None and targets and step.learning
        ops, (rows, width), samples = step.ops, x.shape, self.samples
        bounds = _bounds(priors)
        log_expected = np.log(samples * np.diff(bounds, prepend=0) / 2**32).astype(np.float32)
        ids = ops.zeros((samples + rows,), np.float32).reshape((samples + rows, 1))
        candidates = Candidates(ids, ops.constant(bounds), ops.constant(log_expected))
        chosen, dx = ops.zeros((samples + rows, width)), ops.zeros(x.shape)
        errors = ops.zeros((rows, samples))
        logits, bias_errors = ops.zeros((rows, samples), np.float32), ops.zeros((samples + rows,), np.float32)
        # This holds the labels' logits first, and their derivatives after the loss.
        at_label = bias_errors[samples:]

        ops.draw_candidates(step.cursor, step.rows, targets, candidates)
        ops.embed(ids, step[layer.weights].value, False, chosen)
        ops.matmul(x, chosen[:samples].mT, logits)
        ops.row_sums(x, at_label, times=chosen[samples:])
        ops.sampled_cross_entropy(
            logits, at_label, step[layer.bias].value, candidates, step.rows, targets, totals, errors
        )
        ops.scale_rows(chosen[samples:], at_label, dx)
        ops.matmul(errors, chosen[:samples], dx, keep=1)
        if layer.rate_factor:
            with step.learning(layer):
                weight_errors = ops.zeros(chosen.shape, np.float32)
                ops.matmul(errors.mT, x, weight_errors[:samples])
                ops.scale_rows(x, at_label, weight_errors[samples:])
                ops.column_sums(errors, bias_errors[:samples])
                step.set_row_gradient(layer.weights, ids, weight_errors)
                step.set_row_gradient(layer.bias, ids, bias_errors.reshape(ids.shape))
        plan.backward(dx)
