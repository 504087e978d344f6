"""Computes batch and layer normalisation."""

from typing import Any

import numpy as np

from tnet.backends.arguments import BATCH_NORM_EPSILON, LayerNormState, Moments, Rows
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, fill
from tnet.base.native.declaring import compiled, reduction
from tnet.base.native.intrinsics import line, part


@compiled
def _rows_inside(frames: Matrix) -> int:
    """Count the rows that are no padding."""
    inside = 0
    for chunk in range(len(frames)):
        for time in range(frames.shape[1]):
            inside += frames[chunk, time] >= 0
    return inside


@kernel
def _batch_moments(
    first: int,
    end: int,
    sums: Matrix,
    frames: Matrix,
    positions: int,
    rate: float,
    means: Matrix,
    variances: Matrix,
    shift: Matrix,
    scale: Matrix,
) -> None:
    """Set the shift and scale, from the batch's `sums` if there are any, and update the running figures."""
    inside = _rows_inside(frames)
    count, rate = max(1, inside * positions), rate * inside / frames.size
    for at in range(len(means)):
        mean, variance = np.float64(means[at]), np.float64(variances[at])
        if len(sums):
            mean = sums[0, at] / count
            variance = sums[1, at] / count - mean * mean
            variance = np.float64(0) if variance < 0 else variance
            means[at] += rate * (mean - means[at])
            variances[at] += rate * (variance * count / max(1, count - 1) - variances[at])
        shift[at], scale[at] = -mean, 1 / np.sqrt(variance + BATCH_NORM_EPSILON)


def batch_moments(sums: Matrix | None, rows: Rows, positions: int, rate: float, moments: Moments) -> Task:
    batch = (np.zeros((0, 0)) if sums is None else sums, rows.frames, positions, float(rate))
    return _batch_moments(1, 1, *batch, moments.mean, moments.variance, moments.shift, moments.scale)


@kernel
def _error_means(first: int, end: int, sums: Matrix, frames: Matrix, positions: int, out: Matrix) -> None:
    count = max(1, _rows_inside(frames) * positions)
    for at in range(sums.shape[1]):
        out[0, at], out[1, at] = sums[0, at] / count, sums[1, at] / count


@kernel
def _batch_norm_gradient(
    first: int,
    end: int,
    normalized: Matrix,
    dy: Matrix,
    means: Matrix,
    frames: Matrix,
    scale: Matrix,
    gain: Matrix,
    out: Matrix,
) -> None:
    """Compute the derivative at the input, given the `means` of dy and of dy * normalized."""
    mean, slope, channels = line(means, 0), line(means, 1), len(gain)
    for row in range(first, end):
        if frames[divmod(row, frames.shape[1])] < 0:
            fill(line(out, row), ZERO)
            continue
        for start in range(0, out.shape[1], channels):
            x, error = part(line(normalized, row), start, channels), part(line(dy, row), start, channels)
            dx = part(line(out, row), start, channels)
            for at in range(channels):
                dx[at] = (error[at] - (x[at] * slope[at] + mean[at])) * (scale[at] * gain[at])


def batch_norm_gradient(
    normalized: Matrix,
    dy: Matrix,
    sums: Matrix,
    summed: Rows,
    rows: Rows,
    scale: Matrix,
    gain: Matrix,
    out: Matrix,
) -> list[Task]:
    means = np.zeros(sums.shape, np.float32)
    task = _batch_norm_gradient(
        len(out), 3 * out.shape[1], normalized, dy, means, rows.frames, scale, gain, out
    )
    return [
        _error_means(1, 1, sums, summed.frames, out.shape[1] // len(gain), means),
        task.by_rows(normalized, dy, out),
    ]


@reduction
def _mean_and_variance(x: Matrix) -> tuple[Any, Any]:
    """Return the mean and variance, in two passes so that a large mean costs the variance no digits."""
    total = squares = ZERO
    for at in range(len(x)):
        total += x[at]
    mean = total / np.float32(len(x))
    for at in range(len(x)):
        apart = _minus(x[at], mean)
        squares += apart * apart
    return mean, squares / np.float32(len(x))


@compiled
def _minus(a: Any, b: Any) -> Any:
    """Subtract outside a reduction, whose freedom to regroup terms must not reach this difference."""
    return a - b


@kernel
def _layer_norm(
    first: int,
    end: int,
    x: Matrix,
    gain: Matrix,
    normalized: Matrix,
    scales: Matrix,
    bias: Matrix,
    epsilon: float,
    out: Matrix,
) -> None:
    for row in range(first, end):
        values, z, y = line(x, row), line(normalized, row), line(out, row)
        mean, variance = _mean_and_variance(values)
        scales[row] = scale = ONE / np.sqrt(variance + np.float32(epsilon))
        for at in range(len(z)):
            z[at] = (values[at] - mean) * scale
        for at in range(len(y)):
            y[at] = z[at] * gain[at] + bias[at]


def layer_norm(x: Matrix, state: LayerNormState, bias: Matrix, epsilon: float, out: Matrix) -> Task:
    task = _layer_norm(len(x), 4 * x.shape[1], x, *state, bias, float(epsilon), out)
    return task.by_rows(x, state.normalized, state.scales, out)


@reduction
def _projections(error: Matrix, gain: Matrix, z: Matrix) -> tuple[Any, Any]:
    """Return the means of error * gain and of error * gain * z."""
    mean = slope = ZERO
    for at in range(len(z)):
        mean += error[at] * gain[at]
        slope += error[at] * gain[at] * z[at]
    return mean / np.float32(len(z)), slope / np.float32(len(z))


@kernel
def _layer_norm_gradient(
    first: int, end: int, dy: Matrix, gain: Matrix, normalized: Matrix, scales: Matrix, out: Matrix
) -> None:
    for row in range(first, end):
        error, z, dx, scale = line(dy, row), line(normalized, row), line(out, row), scales[row]
        mean, slope = _projections(error, gain, z)
        for at in range(len(z)):
            dx[at] = (error[at] * gain[at] - mean - z[at] * slope) * scale


def layer_norm_gradient(dy: Matrix, state: LayerNormState, out: Matrix) -> Task:
    task = _layer_norm_gradient(len(dy), 4 * dy.shape[1], dy, *state, out)
    return task.by_rows(dy, state.normalized, state.scales, out)
