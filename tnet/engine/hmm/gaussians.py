"""Diagonal Gaussians, and mixtures of them, for each unit of an HMM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tnet.engine.hmm.topology import FILLER, PAUSE
from tnet.speech.frames import Matrix

_PRIOR_FRAMES = 10  # the weight by which a variance is drawn to the usual one
_LEAST_VARIANCE = 0.01  # of observations whose own is 1; digital silence has none
_FRAMES_A_COMPONENT, _MOST_FRAMES = 100, 8000  # that a unit's mixture is fitted to
_ROUNDS = 5
_UNUSED = -1e6


def moments(observations: Matrix) -> Matrix:
    """Give 1, x and x² of each frame. A Gaussian's statistics are their sums, and its score is linear."""
    return np.hstack([np.ones((len(observations), 1), np.float32), observations, observations**2])


def _coefficients(statistics: NDArray[np.float64], usual: NDArray[np.float64] | None = None) -> Matrix:
    """Give a column for each row of statistics. The usual variance is by default the pooled one."""
    counts, (sums, squares) = statistics[:, :1], np.split(statistics[:, 1:], 2, axis=1)
    means = sums / (counts + 1)
    scatter = squares - counts * means**2
    usual = scatter.sum(0) / max(1, counts.sum()) if usual is None else usual
    variances = np.maximum((scatter + _PRIOR_FRAMES * usual) / (counts + _PRIOR_FRAMES), _LEAST_VARIANCE)
    constants = -0.5 * (means**2 / variances + np.log(variances)).sum(1, keepdims=True)
    return np.hstack([constants, means / variances, -0.5 / variances]).T.astype(np.float32)


def _mixture(frames: Matrix, most: int) -> Matrix:
    """Fit a mixture. It starts from equal slices along the frames' longest axis, and not at random."""
    count, values = int(np.clip(len(frames) // _FRAMES_A_COMPONENT, 1, most)), moments(frames)
    centred = frames - frames.sum(0) / max(1, len(frames))
    usual = ((centred**2).sum(0, np.float64) + _PRIOR_FRAMES / 2) / (len(frames) + _PRIOR_FRAMES)
    ranks = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]).argsort(kind="stable").argsort()
    shares = np.eye(count, dtype=np.float32)[ranks * count // max(1, len(frames))]
    for _ in range(_ROUNDS):
        statistics = (shares.T @ values).astype(np.float64)
        coefficients = _coefficients(statistics, usual)
        coefficients[0] += np.log((statistics[:, 0] + 1) / (len(frames) + count))
        scores = values @ coefficients
        shares = np.exp(scores - scores.max(1, keepdims=True))
        shares /= shares.sum(1, keepdims=True)
    return coefficients


@dataclass(frozen=True)
class Gaussians:
    coefficients: Matrix  # (moments, components, units)

    @property
    def components(self) -> int:
        return int(self.coefficients.shape[1])

    def __call__(self, observations: Matrix) -> Matrix:
        """Give log-likelihoods, up to a constant. A mixture's is that of its best component."""
        scores = moments(observations) @ self.coefficients.reshape(len(self.coefficients), -1)
        best: Matrix = scores.reshape(len(scores), *self.coefficients.shape[1:]).max(1)
        return best

    @classmethod
    def single(cls, statistics: NDArray[np.float64]) -> "Gaussians":
        return cls(np.ascontiguousarray(_coefficients(statistics)[:, None]))

    @classmethod
    def mixtures(cls, observations: Matrix, labels: NDArray[np.int32], units: int, most: int) -> "Gaussians":
        coefficients = np.zeros((2 * observations.shape[1] + 1, most, units), np.float32)
        coefficients[0] = _UNUSED
        for unit in range(units):
            rows = np.flatnonzero(labels != PAUSE if unit == FILLER else labels == unit)
            fitted = _mixture(observations[rows[:: len(rows) // _MOST_FRAMES + 1]], most)
            coefficients[:, : fitted.shape[1], unit] = fitted
        return cls(coefficients)
