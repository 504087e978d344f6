"""The spectra that Whisper and w2v-BERT 2.0 take, as a row for each 20 ms of a clip.

Both depend on the whole clip. Samples are at 16 kHz, on the scale of 16-bit integers.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tnet.speech import filterbank
from tnet.speech.features import AudioSettings
from tnet.speech.frames import Matrix


def _with_neighbours(rows: Matrix, step: int) -> Matrix:
    """Join every `step`-th row with the rows before and after it. Beyond the ends they are zeros."""
    joined = sliding_window_view(np.pad(rows, ((1, 1), (0, 0))), (3, rows.shape[1]))[::step]
    return joined.reshape(len(joined), -1)


@dataclass(frozen=True)
class MelSpectra(ABC):
    """A front end that begins with the mel energies of 25 ms in every 10.

    Its transform is in float64: in float32, the rounding of the loudest bins shows in the quietest, and moves
    an encoder's hidden states by thousandths.
    """

    bins: int

    hop, length, shift_samples = 160, 400, 320
    least_energy: ClassVar[float]

    @abstractmethod
    def transform(self, frames: NDArray[Any]) -> NDArray[np.complex128]:
        """Give each frame's spectrum, which is linear in its samples."""

    @cached_property
    @abstractmethod
    def filters(self) -> Matrix:
        """Make a row of weights for each mel bin."""

    @cached_property
    def _filter(self) -> filterbank.RowProduct:
        return filterbank.RowProduct(self.filters)

    def energies(self, samples: Matrix) -> Matrix:
        spectra = self.transform(sliding_window_view(samples, self.length)[:: self.hop].astype(np.float64))
        power = (spectra.real**2 + spectra.imag**2).astype(np.float32)
        return self._filter(power).clip(self.least_energy)


class WhisperPatches(MelSpectra):
    """Whisper's log mel spectrum, arranged so that its two convolutions are plain products.

    A patch is three frames of the spectrum and a 1, for the first convolution's bias. A row has the three
    patches that the second convolution covers. One beyond the clip is all zeros, and so gives its padding.
    """

    window_samples = 160  # the first row needs only one frame, which is centred on the first sample
    least_energy, decades = 1e-10, 8  # no energy is taken as lower, or as further below the clip's highest

    def transform(self, frames: NDArray[Any]) -> NDArray[np.complex128]:
        return np.fft.rfft(frames * (np.hanning(self.length + 1)[:-1] / 2**15))

    @cached_property
    def filters(self) -> Matrix:
        """Make a row for each bin: triangles of equal area on Slaney's scale, which is linear to 1 kHz."""
        per_mel = np.log(6.4) / 27
        mels = np.linspace(0, 15 + np.log(8) / per_mel, self.bins + 2)
        corners = np.where(mels < 15, mels / 15, np.exp((mels - 15) * per_mel)) * 1000
        hertz = np.fft.rfftfreq(self.length, 1 / 16_000)
        triangles = [
            np.interp(hertz, own, [0, 2 / np.ptp(own), 0]) for own in sliding_window_view(corners, 3)
        ]
        return np.array(triangles, np.float32)

    def __call__(self, samples: Matrix) -> Matrix:
        energies = np.log10(self.energies(np.pad(samples, self.length // 2, "reflect"))[:-1])
        spectrum = energies.clip(energies.max() - self.decades) / 4 + 1
        return _with_neighbours(np.pad(_with_neighbours(spectrum, 1), ((0, 0), (0, 1)), constant_values=1), 2)


class PairedFilterbanks(MelSpectra):
    """Kaldi's filterbanks, normalised over the clip, with two frames in a row."""

    window_samples, least_energy, transform_size = 560, filterbank.LEAST_ENERGY, 512
    epsilon = 1e-7  # is added to each bin's variance

    def transform(self, frames: NDArray[Any]) -> NDArray[np.complex128]:
        centred = frames - frames.mean(axis=1, keepdims=True)
        centred -= filterbank.PREEMPHASIS * np.hstack([centred[:, :1], centred[:, :-1]])
        return np.fft.rfft(centred * filterbank.window_of(AudioSettings()), self.transform_size)

    @cached_property
    def filters(self) -> Matrix:
        columns = filterbank.mel_filters(AudioSettings(num_mel_bins=self.bins), self.transform_size)
        return np.ascontiguousarray(columns.T, np.float32)

    def __call__(self, samples: Matrix) -> Matrix:
        frames = np.log(self.energies(samples), dtype=np.float64)
        frames = (frames - frames.mean(axis=0)) / np.sqrt(frames.var(axis=0, ddof=1) + self.epsilon)
        return np.asarray(frames[: len(frames) // 2 * 2], np.float32).reshape(-1, 2 * self.bins)
