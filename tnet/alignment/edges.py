"""Giving a pause the silence at its edges, which Gaussians give to the phones beside it.

The slopes of the cepstra change some frames before a sound starts and after it ends. A pause has one steady
state, so a phone's outer state learns those frames, and a word after a pause would start 40 ms early.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.engine.hmm.flat_start import Labels
from tnet.engine.hmm.topology import FIRST_PHONE, PAUSE, Topology
from tnet.speech.frames import Matrix

_CONTEXT = 5  # frames, of the slopes and half a window. Further silence may be a stop's closure.
_AUDIBLE = 1.0  # in nats above the pauses, about 4 dB


def _leading(quiet: NDArray[np.bool_]) -> int:
    """Count a phone's first frames that can go. Each state keeps one."""
    return int(quiet[: np.clip(len(quiet) - Topology.states, 0, _CONTEXT)].cumprod().sum())


def with_true_pauses(labels: Labels, loudness: Matrix) -> Labels:
    """Move the silence beside pauses into them. A phone keeps the proportions of its states."""
    if not (pause := labels == PAUSE).any():
        return labels
    quiet, found = loudness < np.median(loudness[pause]) + _AUDIBLE, labels.copy()
    phones = (labels - FIRST_PHONE) // Topology.states
    changes = np.flatnonzero((np.diff(phones) != 0) | (np.diff(labels) < 0)) + 1
    for start, end in pairwise([0, *changes.tolist(), len(labels)]):
        if phones[start] >= 0:
            first = start + (_leading(quiet[start:end]) if start and pause[start - 1] else 0)
            last = end - (_leading(quiet[first:end][::-1]) if end < len(labels) and pause[end] else 0)
            found[start:end] = PAUSE
            found[first:last] = labels[np.linspace(start, end - 1, last - first).round().astype(int)]
    return found
