"""Sampled softmax: the output layer and its loss, at a cost that follows the sample and not the classes.

The partition is estimated by importance sampling, from classes that all rows of a batch share.
"""

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Candidates, Targets
from tnet.components.base import Step
from tnet.components.linear import Linear
from tnet.engine.sgd import Sgd


def _bounds(priors: NDArray[np.float64]) -> NDArray[np.int64]:
    """Share the 2^32 random words among the classes, by a flattened prior and at least one to each."""
    # Classes unseen in training are drawn like the rarest seen, or nothing would ever push them down.
    flattened = np.maximum(priors, priors[priors > 0].min()) ** 0.75
    words = np.cumsum(flattened / flattened.sum() * (2**32 - len(priors))).astype(np.int64)
    bounds: NDArray[np.int64] = words + np.arange(1, len(priors) + 1)
    bounds[-1] = 2**32
    return bounds


def learn_from_samples(
    layer: Linear,
    priors: NDArray[np.float64],
    step: Step,
    x: Array,
    targets: Targets,
    totals: Array,
    sgd: Sgd,
) -> Array:
    """Record the loss and the layer's update, and return the derivative at its input."""
    ops, (rows, width), samples = step.ops, x.shape, sgd.rule.samples
    bounds = _bounds(priors)
    log_expected = np.log(samples * np.diff(bounds, prepend=0) / 2**32).astype(np.float32)
    ids = ops.zeros((samples + rows,), np.float32).reshape((samples + rows, 1))
    candidates = Candidates(ids, ops.constant(bounds), ops.constant(log_expected))
    chosen, dx, errors = ops.zeros((samples + rows, width)), ops.zeros(x.shape), ops.zeros((rows, samples))
    logits, bias_errors = ops.zeros((rows, samples), np.float32), ops.zeros((samples + rows,), np.float32)
    own = bias_errors[samples:]

    ops.draw_candidates(step.cursor, step.rows, targets, candidates)
    ops.embed(ids, step[layer.weights].value, False, chosen)
    ops.matmul(x, chosen[:samples].mT, logits)
    ops.row_sums(x, own, times=chosen[samples:])
    ops.sampled_cross_entropy(
        logits, own, step[layer.bias].value, candidates, step.rows, targets, totals, errors
    )
    ops.scale_rows(chosen[samples:], own, dx)
    ops.matmul(errors, chosen[:samples], dx, keep=1)
    if layer.rate_factor:
        with sgd.learning(layer, step.cursor.rate):
            weight_errors = ops.zeros(chosen.shape, np.float32)
            ops.matmul(errors.mT, x, weight_errors[:samples])
            ops.scale_rows(x, own, weight_errors[samples:])
            ops.column_sums(errors, bias_errors[:samples])
            step.set_row_gradient(layer.weights, ids, weight_errors)
            step.set_row_gradient(layer.bias, ids, bias_errors.reshape(ids.shape))
    return dx
