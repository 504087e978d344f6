"""Computes losses, accuracies and their derivatives."""

from collections.abc import Sequence

import numpy as np

from tnet.backends.arguments import Rows, Targets, Total
from tnet.backends.cpu.kernels.elementwise import blocks
from tnet.backends.cpu.tasks import Matrix, Task, kernel, or_absent
from tnet.backends.cpu.vectors import ONE, ZERO, assign, exponentiate, maximum, multiply, shift_and_scale
from tnet.base.native.intrinsics import line

_LOSS, _WEIGHT, _CORRECT, _DECISIONS, _FRAMES = map(int, Total)


def row_weights(rows: Rows, targets: Targets) -> Matrix:
    """Return each row's weight, which is 0 if it lies outside the data set or has no target."""
    frames = rows.frames.ravel()
    weights: Matrix = (frames >= 0).astype(np.float32)
    if targets.weights is not None:
        weights *= targets.weights[frames]
    if targets.ids is not None:
        weights *= (targets.ids[frames] >= 0).any(axis=1)
    return weights


def _make_dense(rows: Rows, targets: Targets, dense: Matrix) -> Matrix:
    """Write the batch's targets into `dense`, and return the rows' weights."""
    frames = rows.frames.ravel()
    values = 1 if targets.values is None else targets.values[frames]
    if targets.ids is None:
        dense[...] = 0 if targets.values is None else values
    else:
        ids, dense[...] = targets.ids[frames], 0
        np.add.at(
            dense, (np.arange(len(ids))[:, None], ids), np.where(ids >= 0, values, 0).astype(dense.dtype)
        )
    return row_weights(rows, targets)


def add_totals(
    totals: Matrix, weights: Matrix, loss: Matrix, correct: Matrix, decisions: Matrix | int
) -> None:
    """Add each row's weighted results to its row of `totals`."""
    totals[:, Total.LOSS] += np.where(weights > 0, weights * loss, 0)
    totals[:, Total.WEIGHT] += weights
    totals[:, Total.CORRECT] += weights * correct
    totals[:, Total.DECISIONS] += weights * decisions
    totals[:, Total.FRAMES] += weights > 0


@kernel
def _label_cross_entropy(
    first: int,
    end: int,
    logits: Matrix,
    bias: Matrix,
    frames: Matrix,
    labels: Matrix,
    weights: Matrix,
    totals: Matrix,
    gradient: Matrix,
) -> None:
    """Compute the softmax, the totals and the derivative for one label a row."""
    for row in range(first, end):
        frame = frames[divmod(row, frames.shape[1])]
        label = labels[frame, 0] if frame >= 0 else -1
        weight = ZERO if label < 0 else weights[frame] if len(weights) else ONE
        z, label = line(gradient if len(gradient) else logits, row), max(label, 0)
        assign(z, line(logits, row))
        shift_and_scale(z, bias, bias[:0])
        peak, at_label = maximum(z), z[label]
        correct = at_label == peak and (label == 0 or maximum(z[:label]) < peak)  # a tie goes to the first
        partition = exponentiate(z, peak)
        if len(gradient):
            multiply(z, weight / partition)
            z[label] -= weight
        if weight > 0:
            totals[row, _LOSS] += weight * (np.log(np.float64(partition)) + (peak - at_label))
            totals[row, _WEIGHT] += weight
            totals[row, _CORRECT] += weight * correct
            totals[row, _DECISIONS] += weight
            totals[row, _FRAMES] += 1


def label_cross_entropy(
    logits: Matrix, bias: Matrix | None, rows: Rows, targets: Targets, totals: Matrix, gradient: Matrix | None
) -> Task:
    """Return the task for the usual case of one label and one softmax, which needs no dense targets."""
    assert targets.ids is not None
    wanted = (rows.frames, targets.ids, or_absent(targets.weights))
    out = logits[:0] if gradient is None else gradient
    return _label_cross_entropy(
        len(logits), 4 * logits.shape[1], logits, or_absent(bias), *wanted, totals, out
    )


@kernel
def _smooth_and_weigh(
    first: int,
    end: int,
    gradient: Matrix,
    frames: Matrix,
    labels: Matrix,
    weights: Matrix,
    smoothing: float,
    class_weights: Matrix,
) -> None:
    """Apply label smoothing and class weights to each row's derivative, in place."""
    for row in range(first, end):
        frame, dy = frames[divmod(row, frames.shape[1])], line(gradient, row)
        label = labels[frame, 0] if frame >= 0 else -1
        if label >= 0:
            moved = np.float32(smoothing * (weights[frame] if len(weights) else ONE))
            dy[label] += moved
            for at in range(len(dy)):
                dy[at] -= moved / len(dy)
            multiply(dy, class_weights[label] if len(class_weights) else ONE)


def smooth_and_weigh(
    gradient: Matrix, rows: Rows, targets: Targets, smoothing: float, class_weights: Matrix | None
) -> Task:
    assert targets.ids is not None
    wanted = (
        rows.frames,
        targets.ids,
        or_absent(targets.weights),
        float(smoothing),
        or_absent(class_weights),
    )
    return _smooth_and_weigh(len(gradient), gradient.shape[1], gradient, *wanted)


def cross_entropy(
    logits: Matrix,
    sizes: Sequence[int],
    rows: Rows,
    targets: Targets,
    totals: Matrix,
    gradient: Matrix | None,
    dense: Matrix,
) -> None:
    """Compute cross-entropy in NumPy, for any targets and softmax blocks. `dense` is scratch space."""
    weights = _make_dense(rows, targets, dense)
    every_row, wanted = np.arange(len(logits)), dense.argmax(axis=1)
    loss, correct, decisions, peak = np.zeros((4, len(logits)))
    overall_guess = np.zeros_like(wanted)
    for block in blocks(sizes):
        z, t = logits[:, block], dense[:, block]
        guess, mass = z.argmax(axis=1), t.sum(axis=1)
        z -= z[every_row, guess][:, None]
        loss -= np.einsum("ij,ij->i", t, z)
        partition = np.exp(z, out=z).sum(axis=1)
        loss += mass * np.log(partition)
        decisions += mass > 0
        if targets.accuracy_by_block:
            correct += (mass > 0) & (guess == t.argmax(axis=1))
        overall_guess = np.where(1 / partition > peak, guess + block.start, overall_guess)
        peak = np.maximum(peak, 1 / partition)
        if gradient is not None:
            z *= (mass / partition)[:, None]
            z -= t
            np.multiply(z, weights[:, None], out=gradient[:, block])
    weights *= decisions > 0
    if targets.accuracy_by_block:
        add_totals(totals, weights, loss, correct, decisions)
    else:
        add_totals(totals, weights, loss, overall_guess == wanted, 1)


def squared_error(
    y: Matrix, rows: Rows, targets: Targets, totals: Matrix, gradient: Matrix | None, dense: Matrix
) -> None:
    """Compute the squared error in NumPy. `dense` is scratch space."""
    weights = _make_dense(rows, targets, dense)
    correct = y.argmax(axis=1) == dense.argmax(axis=1)
    loss = -np.einsum("ij,ij->i", dense, np.log(y + 1e-20)) if targets.log_loss else None
    error = np.subtract(y, dense, out=dense)
    add_totals(totals, weights, np.einsum("ij,ij->i", error, error) if loss is None else loss, correct, 1)
    if gradient is not None:
        np.multiply(error, weights[:, None], out=gradient)
