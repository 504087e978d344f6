"""From filterbank energies to what the models observe, whatever the level, the microphone and the pauses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.engine.hmm.observations import with_deltas
from tnet.engine.hmm.search import Matrix
from tnet.speech.features import AudioSettings

_BINS, _CEPSTRA = 23, 13
_COSINES = np.cos(np.pi / _BINS * np.outer(np.arange(_BINS) + 0.5, np.arange(_CEPSTRA))).astype(np.float32)
_INVERSE = np.linalg.pinv(_COSINES)
_RANGE = 14.0  # in nats, about 60 dB. What is quieter is raised, so that digital silence is like any other.
_USUAL_FRAMES = 200  # as which the training corpus's mean counts beside a speaker's
_SPEAKER_FRAMES = 1000  # as which the speaker's mean counts beside an utterance's own

#: The count of the frames of speech, and then the sums of their cepstra.
Sums = NDArray[np.float64]


def aligner_settings(rate: int) -> AudioSettings:
    """With the edges reflected, frame n is centred between n and n + 1 shifts, so its times are true."""
    return AudioSettings(sample_frequency=min(rate, 16_000), snip_edges=False, num_mel_bins=_BINS)


def _spoken(loudness: Matrix) -> NDArray[np.bool_]:
    """The louder of two clusters, which unlike a quantile does not move with the length of the pauses."""
    peak = np.sort(loudness)[-min(len(loudness), 10 + len(loudness) // 200)]  # a click is no peak
    heard = loudness[loudness > peak - _RANGE]
    threshold = (np.quantile(heard, 0.05) + peak) / 2
    for _ in range(3):
        if (quiet := heard < threshold).any():
            threshold = (heard[quiet].mean() + heard[~quiet].mean()) / 2
    return np.asarray(loudness >= min(threshold, peak))


def cepstra_of(energies: Matrix) -> tuple[Matrix, Sums]:
    """Relative to the level of the utterance's speech."""
    if not len(energies):
        return np.zeros((0, _CEPSTRA), np.float32), np.zeros(_CEPSTRA + 1)
    spoken = _spoken(loudness := energies.mean(1))
    level = np.quantile(loudness[spoken], 0.9)
    cepstra = (np.logaddexp(energies - level, -_RANGE) @ _COSINES).astype(np.float32)
    return cepstra, np.r_[spoken.sum(), cepstra[spoken].sum(0, np.float64)]


def mean_of(sums: Sums, prior: Matrix | float = 0.0, frames: int = 0) -> Matrix:
    """The prior counts as so many frames."""
    return np.asarray((sums[1:] + frames * prior) / max(1, sums[0] + frames), np.float32)


class Norm(NamedTuple):
    """What is usual in the corpus that an aligner was trained on."""

    mean: Matrix  # of the cepstra of speech
    deviations: Matrix  # of the observations

    @classmethod
    def unscaled(cls, sums: Sums) -> "Norm":
        return cls(mean_of(sums), np.ones(3 * _CEPSTRA, np.float32))

    def observations(self, cepstra: Matrix, own: Sums, speaker: Sums) -> Matrix:
        """Less the colour of voice and microphone. A word or two tell more of their vowels than of that."""
        colour = mean_of(own, mean_of(speaker, self.mean, _USUAL_FRAMES), _SPEAKER_FRAMES)
        return with_deltas(cepstra - colour) / self.deviations

    def loudness(self, observations: Matrix) -> Matrix:
        """Each frame's mean log energy, up to a constant."""
        return np.asarray(observations[:, 0] * self.deviations[0] / _BINS)

    def disturbed(self, observations: Matrix, random: np.random.Generator) -> Matrix:
        """As if from a speaker who is heard only here, through another microphone and in a noisier room."""
        energies = ((observations * self.deviations)[:, :_CEPSTRA] + self.mean) @ _INVERSE
        spectrum = random.uniform(-8, -1.5) + random.uniform(-2, 3.5) * np.linspace(-1, 1, _BINS)
        # The narrow bins at the bottom fluctuate most, and neighbouring windows overlap.
        jitter = random.normal(size=(len(energies) + 1, _BINS)) * np.linspace(0.5, 0.2, _BINS)
        noisy = np.logaddexp(energies, spectrum + jitter[1:] + jitter[:-1])
        microphone = _COSINES[:, 1:4] @ random.normal(0, 0.4, 3)
        cepstra, sums = cepstra_of(noisy + microphone)
        return self.observations(cepstra, sums, sums)
