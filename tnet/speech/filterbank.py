"""Kaldi's filterbank energies and MFCCs, for many frames at once and without dither.

No frame's values depend on which others are computed with it, so the samples may be cut anywhere.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.speech.audio import Samples
from tnet.speech.features import AudioSettings
from tnet.speech.frames import Matrix
from tnet.speech.mel_energies import MelEnergies

#: Kaldi's defaults, which no setting changes.
PREEMPHASIS, LEAST_ENERGY, _LIFTER = 0.97, float(np.finfo(np.float32).eps), 22
_BAND = 28  # outputs of one product


def window_of(settings: AudioSettings) -> NDArray[Any]:
    length = settings.window_samples
    return {
        "povey": np.hanning(length) ** 0.85,
        "hamming": np.hamming(length),
        "hanning": np.hanning(length),
        "rectangular": np.ones(length),
    }[settings.window_type]


def mel_filters(settings: AudioSettings, size: int) -> NDArray[Any]:
    """Make a column for each bin: triangles that are evenly spaced on the mel scale."""

    def mel(hertz: Any) -> Any:
        return np.log1p(hertz / 700)

    lowest, highest = mel(settings.low_freq), mel(settings.highest_frequency)
    places = (mel(np.fft.rfftfreq(size, 1 / settings.sample_frequency)) - lowest) / (highest - lowest)
    peaks = np.arange(1, settings.num_mel_bins + 1)
    return np.asarray((1 - np.abs(places[:, None] * (len(peaks) + 1) - peaks)).clip(0))


def cosine_transform(bins: int, count: int) -> NDArray[Any]:
    """Make a column for each cepstrum: an orthonormal cosine transform, with the lifter."""
    orders = np.arange(count)
    cosines = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, orders))
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
    return np.asarray(cosines * np.sqrt(np.where(orders, 2, 1) / bins) * lifter)


class RowProduct:
    """Multiplies rows by a matrix that has a row for each output, and skips the zeros beside its diagonal.

    A product of whole matrices would round a row by its place among the others.
    """

    def __init__(self, weights: NDArray[Any]) -> None:
        self._bands = []
        for band in np.array_split(weights.astype(np.float32), -(-len(weights) // _BAND)):
            used = np.flatnonzero(band.any(axis=0))
            inputs = slice(used[0], used[-1] + 1) if len(used) else slice(1)
            self._bands.append((inputs, band[:, inputs].copy().T))

    def __call__(self, rows: Matrix) -> Matrix:
        return np.concatenate([rows[:, None, inputs] @ band for inputs, band in self._bands], axis=2)[:, 0]


class _Transform:
    """Turns the windows of some samples into features."""

    def __init__(self, settings: AudioSettings) -> None:
        filters, ceps = mel_filters(settings, settings.transform_size).T, settings.num_ceps
        if not filters.any(axis=1).all():
            raise TnetError(
                f"{settings} cannot be computed, because a mel bin holds no frequency; "
                "lower num_mel_bins in --features, or raise frame_length"
            )
        self._energies = MelEnergies(settings.shift_samples, PREEMPHASIS, window_of(settings), filters)
        self._cosines = RowProduct(cosine_transform(len(filters), ceps).T) if ceps else None
        self._use_energy = settings.use_energy

    def __call__(self, samples: Samples) -> Matrix:
        energies = self._energies(samples)
        np.log(np.maximum(energies, LEAST_ENERGY, out=energies), out=energies)
        if not self._cosines:
            return energies if self._use_energy else energies[:, 1:].copy()
        cepstra = self._cosines(energies[:, 1:])
        if self._use_energy:
            cepstra[:, 0] = energies[:, 0]
        return cepstra


_transform_for = lru_cache(16)(_Transform)


def _mirrored(blocks: Iterable[Samples], shift: int, length: int) -> Iterator[Samples]:
    """Extend the samples at both ends by their mirror images, so that each shift has a window around it."""
    before, total, last = length // 2 - shift // 2, 0, np.zeros(0, np.float32)
    for block in blocks:
        last, total = np.concatenate([last[-length:], block]), total + len(block)
        if total - len(block) >= length:
            yield block
        else:
            yield np.pad(last, (before, 0), "symmetric") if total >= length else block[:0]
    if count := (total + shift // 2) // shift:
        after = max(0, (count - 1) * shift + length - before - total)
        yield np.pad(last, (before, after), "symmetric")[0 if total < length else before + len(last) :]


def feature_blocks(blocks: Iterable[Samples], settings: AudioSettings) -> Iterator[Matrix]:
    """Give the features that each block completes, even if none, and then those of the end."""
    transform, shift, held = _transform_for(settings), settings.shift_samples, np.zeros(0, np.float32)
    for block in blocks if settings.snip_edges else _mirrored(blocks, shift, settings.window_samples):
        held = np.concatenate([held, block], dtype=np.float32)
        features = transform(held)
        held = held[len(features) * shift :]
        yield features


def compute(blocks: Iterable[Samples], settings: AudioSettings) -> Matrix:
    return np.concatenate([np.zeros((0, settings.width), np.float32), *feature_blocks(blocks, settings)])
