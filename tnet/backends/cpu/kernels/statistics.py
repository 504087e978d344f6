"""Computes the mean and the standard deviation of each chunk. An item is one chunk."""

import numpy as np

from tnet.backends.arguments import Rows
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ZERO, add, fill, multiply
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part


@compiled
def _moments(x: Matrix, frames: Matrix, chunk: int, means: Matrix, variances: Matrix) -> int:
    """Fill in a chunk's means and variances, and return its number of rows. `variances` may be empty."""
    count, top = 0, chunk * frames.shape[1]
    fill(means, 0.0)
    fill(variances, 0.0)
    for time in range(frames.shape[1]):
        if frames[chunk, time] >= 0:
            add(means, line(x, top + time), 1.0)
            count += 1
    count = max(count, 1)
    multiply(means, 1 / count)
    for time in range(frames.shape[1]):
        if frames[chunk, time] >= 0:
            row = line(x, top + time)
            for at in range(len(variances)):
                variances[at] += (row[at] - means[at]) * (row[at] - means[at])
    multiply(variances, 1 / count)
    return count


@kernel
def _statistics(
    first: int,
    end: int,
    x: Matrix,
    frames: Matrix,
    floor: float,
    means: Matrix,
    variances: Matrix,
    out: Matrix,
) -> None:
    for chunk in range(first, end):
        mean, variance, y = line(means, chunk), line(variances, chunk), line(out, chunk)
        _moments(x, frames, chunk, mean, variance)
        for at in range(len(mean)):
            y[at] = mean[at]
        for at in range(len(variance)):
            y[len(mean) + at] = np.sqrt(floor if variance[at] < floor else variance[at])


@kernel
def _gradient(
    first: int,
    end: int,
    x: Matrix,
    dy: Matrix,
    frames: Matrix,
    floor: float,
    means: Matrix,
    variances: Matrix,
    out: Matrix,
) -> None:
    """Compute the derivative at the input, finding the moments again."""
    for chunk in range(first, end):
        mean, slope, errors = line(means, chunk), line(variances, chunk), line(dy, chunk)
        share = 1 / _moments(x, frames, chunk, mean, slope)
        for at in range(len(slope)):
            slope[at] = errors[len(mean) + at] * share / np.sqrt(slope[at]) if slope[at] > floor else 0.0
        for time in range(frames.shape[1]):
            row, dx = line(x, chunk * frames.shape[1] + time), line(out, chunk * frames.shape[1] + time)
            fill(dx, ZERO)
            if frames[chunk, time] >= 0:
                add(dx, part(errors, 0, len(dx)), np.float32(share))
                for at in range(len(slope)):
                    dx[at] += slope[at] * (row[at] - mean[at])


def _moment_buffers(x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
    """Allocate the means and variances, in float64 because an utterance may last for hours."""
    return np.zeros((len(y), x.shape[1])), np.zeros((len(y), y.shape[1] - x.shape[1]))


def chunk_statistics(x: Matrix, rows: Rows, variance_floor: float, out: Matrix) -> Task:
    cost = 2 * x.size // len(out)
    return _statistics(len(out), cost, x, rows.frames, float(variance_floor), *_moment_buffers(x, out), out)


def chunk_statistics_gradient(x: Matrix, dy: Matrix, rows: Rows, variance_floor: float, out: Matrix) -> Task:
    cost = 4 * x.size // len(dy)
    return _gradient(len(dy), cost, x, dy, rows.frames, float(variance_floor), *_moment_buffers(x, dy), out)
