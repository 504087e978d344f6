"""Other recording conditions, imitated on log mel energies: a microphone's tone, noise and silence."""

import numpy as np
from numpy.typing import NDArray

from tnet.speech.features import AudioSettings

Frames = NDArray[np.float32]

_DECIBEL = np.log(10) / 10
#: The deviations of a smooth curve's cosines over the bands, of which the first is the level.
_TONE, _NOISE_TONE = np.array([2, 1, 0.7, 0.5, 0.5]), np.array([0, 1, 0.5, 0.3, 0.3])
_FLUTTER = 0.5  # the deviation of a steady noise's log energy, from frame to frame
_DEEPEST_SILENCE = 20 * _DECIBEL  # below the utterance's own quietest


class Conditions:
    """Each method changes one utterance's frames in place."""

    def __init__(self, settings: AudioSettings) -> None:
        bands = settings.num_mel_bins
        cosines = np.cos(np.pi * np.outer(np.arange(len(_TONE)), np.arange(bands) + 0.5) / bands)
        # The energy, which comes first, follows only the level.
        self._cosines = np.hstack([np.eye(len(_TONE), settings.width - bands), cosines])

    def _curve(self, deviations: NDArray[np.float64], random: np.random.Generator) -> Frames:
        weights = deviations * random.standard_normal(len(deviations))
        return np.asarray(np.einsum("i,ij", weights, self._cosines), np.float32)

    def equalize(self, frames: Frames, decibels: float, random: np.random.Generator) -> None:
        frames += self._curve(decibels * _DECIBEL * _TONE, random)

    def expand(self, frames: Frames, factor: float) -> None:
        """Multiplies each frame's distance from the loudest."""
        levels = frames.mean(axis=1, keepdims=True)
        frames += (factor - 1) * (levels - levels.max())

    def add_noise(self, frames: Frames, decibels: float, random: np.random.Generator) -> None:
        """So far below the loudest frame."""
        noise = _FLUTTER * random.standard_normal(frames.shape, np.float32) + self._curve(_NOISE_TONE, random)
        noise += frames.mean(axis=1).max() - decibels * _DECIBEL
        np.logaddexp(frames, noise, out=frames)

    def silence(self, frames: Frames, before: int, after: int, random: np.random.Generator) -> None:
        """So many frames at each end become a steady noise, no louder than the utterance ever is."""
        floor = frames.min(axis=0) - random.uniform(0, _DEEPEST_SILENCE)
        for end in frames[:before], frames[len(frames) - after :]:
            end[:] = floor + _FLUTTER * random.standard_normal(end.shape, np.float32)
