"""The front end of the flat start: what its Gaussians observe, whatever the level and the microphone.

Features are reduced to a few uncorrelated values, lose their cepstral mean, gain their changes over time, and
are scaled. An aligner reduces filterbank energies by cosines. Any other features get axes that are learnt.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.speech.features import AudioSettings
from tnet.speech.frames import Matrix

_BINS, _CEPSTRA, _ENCODER_AXES = 23, 13, 26
_COSINES = np.cos(np.pi / _BINS * np.outer(np.arange(_BINS) + 0.5, np.arange(_CEPSTRA))).astype(np.float32)
_INVERSE = np.linalg.pinv(_COSINES)
_RANGE = 14.0  # in nats, about 60 dB. What is quieter is raised, so that digital silence is like any other.
_USUAL_FRAMES = 200  # as which the training corpus's mean counts beside a speaker's
_SPEAKER_FRAMES = 1000  # as which the speaker's mean counts beside an utterance's own
_DRIFT_FRAMES = 700  # of speech
_SPECTRAL_WIDTH = 128  # wider features are taken for an encoder's states, which hold more that matters
_SAMPLED_FRAMES = 30_000
_MARGIN, _SPOKEN_SHARE = 10, 0.4  # frames; and of the way from an utterance's quiet frames to its loud ones

#: A count of frames, and then the sums of their cepstra.
Sums = NDArray[np.float64]


class Cepstra(NamedTuple):
    """An utterance's reduced features, with the sums of the frames that count for the cepstral mean."""

    values: Matrix
    sums: Sums

    @classmethod
    def of(cls, values: Matrix, counted: NDArray[np.bool_] | slice) -> "Cepstra":
        chosen = values[counted]
        return cls(values, np.r_[len(chosen), chosen.sum(0, np.float64)])


def aligner_settings(rate: int) -> AudioSettings:
    """Choose the energies for `cepstra_of`.

    With the edges reflected, the frames' times are true. A loud sound spreads by half a window into a faint
    one beside it, so the window is short.
    """
    return AudioSettings(
        sample_frequency=min(rate, 16_000), frame_length_ms=15, snip_edges=False, num_mel_bins=_BINS
    )


def _spoken_frames(loudness: Matrix) -> NDArray[np.bool_]:
    """Mark the louder of two clusters, which unlike a quantile does not move with the pauses' length."""
    peak = np.sort(loudness)[-min(len(loudness), 10 + len(loudness) // 200)]  # a click is no peak
    heard = loudness[loudness > peak - _RANGE]
    threshold = (np.quantile(heard, 0.05) + peak) / 2
    for _ in range(3):
        if (quiet := heard < threshold).any():
            threshold = (heard[quiet].mean() + heard[~quiet].mean()) / 2
    return np.asarray(loudness >= min(threshold, peak))


def cepstra_of(energies: Matrix) -> Cepstra:
    """Compute the cepstra of log energies, relative to the level of the utterance's speech."""
    if not len(energies):
        return Cepstra.of(np.zeros((0, _CEPSTRA), np.float32), slice(None))
    loudness = energies.mean(1)
    spoken = _spoken_frames(loudness)
    level = np.quantile(loudness[spoken], 0.9)
    return Cepstra.of((np.logaddexp(energies - level, -_RANGE) @ _COSINES).astype(np.float32), spoken)


def without_drift(cepstra: Cepstra) -> Cepstra:
    """Follow the cepstral mean along a long recording, in which voices and their distances change."""
    from scipy.ndimage import uniform_filter1d  # slow to import, and only long recordings need it

    spoken = np.flatnonzero(_spoken_frames(cepstra.values[:, 0] / np.float32(_BINS)))
    drift = cepstra.values[spoken] - mean_of(cepstra.sums)
    for _ in range(2):
        drift = uniform_filter1d(drift, _DRIFT_FRAMES, axis=0)
    nearest = np.searchsorted(spoken, np.arange(len(cepstra.values))).clip(max=len(spoken) - 1)
    return cepstra._replace(values=cepstra.values - drift[nearest])


def _slow_axes(features: Sequence[NDArray[Any]]) -> Matrix:
    """Find the directions that vary most alike in neighbouring frames. Plain variance would count noise."""
    width, frames = features[0].shape[1], 0
    lagged = np.zeros((width, width))
    for index in np.random.default_rng(0).permutation(len(features)):
        if frames >= _SAMPLED_FRAMES:
            break
        rows = np.asarray(features[index][:_SAMPLED_FRAMES], np.float32)
        if len(rows):
            rows = rows - rows.mean(0)
            lagged += rows[1:].T @ rows[:-1]
            frames += len(rows)
    axes = np.linalg.eigh(lagged + lagged.T)[1][:, ::-1]
    axes *= np.sign(axes[abs(axes).argmax(0), np.arange(width)])  # so that the first rises with the loudness
    return axes[:, : _CEPSTRA if width <= _SPECTRAL_WIDTH else _ENCODER_AXES].astype(np.float32)


def mean_of(sums: Sums, prior: Matrix | float = 0.0, frames: int = 0) -> Matrix:
    """Give a cepstral mean, in which the `prior` counts as so many `frames`."""
    return np.asarray((sums[1:] + frames * prior) / max(1, sums[0] + frames), np.float32)


def _slopes(values: Matrix) -> Matrix:
    padded = np.pad(values, ((2, 2), (0, 0)), "edge") if len(values) else values
    return np.asarray(padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4]), np.float32)


def _unscaled(cepstra: Cepstra, speaker: Sums, usual: Matrix | None) -> Matrix:
    """Subtract the cepstral mean, and add the deltas.

    Given the corpus's `usual` mean, the utterance's own counts too. It is drawn towards the speaker's, since
    a word or two tell more of their vowels than of the microphone.
    """
    if usual is None:
        values = cepstra.values - mean_of(speaker)
    else:
        values = cepstra.values - mean_of(
            cepstra.sums, mean_of(speaker, usual, _USUAL_FRAMES), _SPEAKER_FRAMES
        )
    slopes = _slopes(values)
    return np.hstack([values, slopes, _slopes(slopes)])


def fitted_observations(
    utterances: Sequence[tuple[Cepstra, Sums]], usual: Matrix | None = None
) -> tuple[list[Matrix], Matrix]:
    """Give the observations of cepstra with their speakers' sums, and the deviations that scaled them."""
    found = [_unscaled(cepstra, speaker, usual) for cepstra, speaker in utterances]
    squares = sum(np.einsum("ij,ij->j", rows, rows, dtype=np.float64) for rows in found)
    deviations = np.asarray(np.sqrt(squares / max(1, sum(map(len, found))) + 1e-12), np.float32)
    for rows in found:
        rows /= deviations
    return found, deviations


def of_any_features(features: Sequence[NDArray[Any]], speakers: Sequence[Hashable] | None) -> list[Matrix]:
    """Give the observations for features of any kind. Without speakers, each utterance has its own."""
    axes, totals = _slow_axes(features), defaultdict[Hashable, Any](float)
    reduced = [
        (Cepstra.of(np.asarray(rows, np.float32) @ axes, slice(None)), speaker)
        for rows, speaker in zip(features, speakers or range(len(features)), strict=True)
    ]
    for cepstra, speaker in reduced:
        totals[speaker] += cepstra.sums
    return fitted_observations([(cepstra, totals[speaker]) for cepstra, speaker in reduced])[0]


def spoken_part(observations: Matrix) -> slice:
    """Leave out the quiet at an utterance's ends. An encoder's states tell no loudness, so they all stay."""
    if observations.shape[1] > 3 * _CEPSTRA or len(observations) <= _MARGIN:
        return slice(None)
    loudness = np.convolve(observations[:, 0], np.ones(_MARGIN), "valid")  # a click is no speech
    quiet, loud = np.quantile(loudness, [0.05, 0.95])
    heard = np.flatnonzero(loudness - quiet >= _SPOKEN_SHARE * (loud - quiet))
    return slice(max(0, heard[0] - _MARGIN // 2), heard[-1] + _MARGIN + _MARGIN // 2)


class Norm(NamedTuple):
    """What is usual in the corpus that an aligner was trained on."""

    mean: Matrix  # of the cepstra of speech
    deviations: Matrix  # of the observations

    def observations(self, cepstra: Cepstra, speaker: Sums) -> Matrix:
        return _unscaled(cepstra, speaker, self.mean) / self.deviations

    def energies(self, observations: Matrix) -> Matrix:
        """Give back the filterbank's log energies, smoothed, as the usual microphone would hear them."""
        return np.asarray((observations[:, :_CEPSTRA] * self.deviations[:_CEPSTRA] + self.mean) @ _INVERSE)

    def disturbed(self, observations: Matrix, random: np.random.Generator) -> Matrix:
        """Make observations sound like a new speaker's, through another microphone in a noisier room."""
        energies = self.energies(observations)
        spectrum = random.uniform(-8, -1.5) + random.uniform(-2, 3.5) * np.linspace(-1, 1, _BINS)
        # The narrow bins at the bottom fluctuate most, and neighbouring windows overlap.
        jitter = random.normal(size=(len(energies) + 1, _BINS)) * np.linspace(0.5, 0.2, _BINS)
        noisy = np.logaddexp(energies, spectrum + jitter[1:] + jitter[:-1])
        microphone = _COSINES[:, 1:4] @ random.normal(0, 0.4, 3)
        cepstra = cepstra_of((noisy + microphone).astype(np.float32))
        return self.observations(cepstra, cepstra.sums)
