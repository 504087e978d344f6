"""Features as diagonal Gaussians want them: few, uncorrelated, and with their changes over time."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.engine.hmm.search import Matrix

_SPECTRAL_WIDTH = 128  # wider features are taken for an encoder's states, which hold more that matters
_SPECTRAL_AXES, _ENCODER_AXES = 13, 26
_SAMPLED_FRAMES = 30_000
_MARGIN, _SPOKEN_SHARE = 10, 0.4  # frames; and of the way from an utterance's quiet frames to its loud ones


def _slopes(values: Matrix) -> Matrix:
    padded = np.pad(values, ((2, 2), (0, 0)), "edge") if len(values) else values
    return np.asarray(padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4]), np.float32)


def with_deltas(values: Matrix) -> Matrix:
    return np.hstack([values, slopes := _slopes(values), _slopes(slopes)])


def subtract_means(utterances: Sequence[Matrix], speakers: Sequence[Hashable]) -> None:
    """Each speaker's mean, which holds the microphone's colour."""
    spoken = defaultdict[Hashable, list[Matrix]](list)
    for each, speaker in zip(utterances, speakers, strict=True):
        spoken[speaker].append(each)
    for own in spoken.values():
        mean = sum(each.sum(0, np.float64) for each in own) / max(1, sum(map(len, own)))
        for each in own:
            each -= mean


def deviations(utterances: Sequence[Matrix]) -> Matrix:
    """Of each column, whose mean is taken to be 0."""
    squares = sum(np.einsum("ij,ij->j", each, each, dtype=np.float64) for each in utterances)
    return np.asarray(np.sqrt(squares / max(1, sum(map(len, utterances))) + 1e-12), np.float32)


def _slow_axes(features: Sequence[NDArray[Any]]) -> Matrix:
    """The directions that vary most alike in neighbouring frames. Plain variance would also count noise."""
    width, frames = features[0].shape[1], 0
    lagged = np.zeros((width, width))
    for index in np.random.default_rng(0).permutation(len(features)):
        if frames < _SAMPLED_FRAMES and len(
            each := np.asarray(features[index][:_SAMPLED_FRAMES], np.float32)
        ):
            each = each - each.mean(0)
            lagged += each[1:].T @ each[:-1]
            frames += len(each)
    axes = np.linalg.eigh(lagged + lagged.T)[1][:, ::-1]
    axes *= np.sign(axes[abs(axes).argmax(0), np.arange(width)])  # so that the first rises with the loudness
    return axes[:, : _SPECTRAL_AXES if width <= _SPECTRAL_WIDTH else _ENCODER_AXES].astype(np.float32)


def spoken_part(observations: Matrix) -> slice:
    """Without the quiet at an utterance's ends. Of an encoder's states, which tell no loudness, it is all."""
    if observations.shape[1] > 3 * _SPECTRAL_AXES or len(observations) <= _MARGIN:
        return slice(None)
    loudness = np.convolve(observations[:, 0], np.ones(_MARGIN), "valid")  # a click is no speech
    quiet, loud = np.quantile(loudness, [0.05, 0.95])
    heard = np.flatnonzero(loudness - quiet >= _SPOKEN_SHARE * (loud - quiet))
    return slice(max(0, heard[0] - _MARGIN // 2), heard[-1] + _MARGIN + _MARGIN // 2)


def of_any_features(features: Sequence[NDArray[Any]], speakers: Sequence[Hashable] | None) -> list[Matrix]:
    """Without speakers, each utterance has its own."""
    axes = _slow_axes(features)
    reduced = [np.asarray(each, np.float32) @ axes for each in features]
    subtract_means(reduced, speakers or range(len(reduced)))
    found = list(map(with_deltas, reduced))
    scale = deviations(found)
    for each in found:
        each /= scale
    return found
