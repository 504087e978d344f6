"""Whether two systems' errors on the same utterances differ by more than chance."""

from collections.abc import Sequence

import numpy as np

SMALLEST_P = 1e-12  # below it, the transform's rounding shows


def paired_p_value(first: Sequence[int], second: Sequence[int]) -> float:
    """Run a two-sided paired permutation test on each utterance's count of errors.

    Gives the chance that the totals lie at least this far apart if the systems swap each utterance on the
    toss of a coin. It is computed for all the ways to swap, so no seed enters.
    """
    differences = np.subtract(first, second)
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    total, excess = int(sizes @ counts), int(differences[differences > 0].sum())
    # Each difference falls to the first system or not, and the distribution of a sum is a convolution.
    angles = -2j * np.pi * np.fft.rfftfreq(total + 1)
    spectrum = np.ones_like(angles)
    for size, count in zip(sizes, counts, strict=True):
        spectrum *= ((1 + np.exp(angles * size)) / 2) ** count
    chances = np.fft.irfft(spectrum, total + 1)
    return float(np.clip(2 * chances[: min(excess, total - excess) + 1].sum(), SMALLEST_P, 1))
