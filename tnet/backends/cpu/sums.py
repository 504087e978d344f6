"""Reductions, and batch normalisation's use of them."""

import numpy as np

from tnet.backends.arguments import BATCH_NORM_EPSILON, Moments, Rows
from tnet.backends.cpu.elementwise import Matrix, slices

# NumPy adds rows one by one, so runs of this many are summed apart to keep the rounding error small.
_RUN = 1024


def column_sums(x: Matrix, out: Matrix, keep: float, times: Matrix | None, scale: float) -> None:
    total = np.zeros(x.shape[1])
    for first in range(0, len(x), _RUN):
        factors = [each[first : first + _RUN] for each in (x, times) if each is not None]
        total += np.einsum(
            ",".join(["ij"] * len(factors)) + "->j", *factors, dtype=out.dtype, casting="same_kind"
        )
    out[...] = keep * out + scale * total if keep else scale * total


def batch_moments(sums: Matrix | None, rows: Rows, positions: int, rate: float, moments: Moments) -> None:
    mean, variance = moments.mean, moments.variance
    if sums is not None:
        inside = int((rows.frames >= 0).sum())
        count, rate = max(1, inside * positions), rate * inside / rows.count
        mean = sums[0] / count
        variance = np.maximum(sums[1] / count - mean**2, 0)
        moments.mean[...] += rate * (mean - moments.mean)
        moments.variance[...] += rate * (variance * count / max(1, count - 1) - moments.variance)
    moments.shift[...] = -mean
    moments.scale[...] = (variance + BATCH_NORM_EPSILON) ** -0.5


def batch_norm_gradient(
    normalized: Matrix,
    dy: Matrix,
    sums: Matrix,
    summed: Rows,
    rows: Rows,
    scale: Matrix,
    gain: Matrix,
    out: Matrix,
) -> None:
    inside, shape = rows.frames.ravel() >= 0, (len(out), -1, len(gain))
    mean, slope = (sums / max(1, (summed.frames >= 0).sum() * out.shape[1] // len(gain))).astype(np.float32)
    for x, error, dx in slices(normalized.reshape(shape), dy.reshape(shape), out.reshape(shape)):
        np.subtract(error, x * slope + mean, out=dx)
        dx *= scale * gain
    out[~inside] = 0
