"""The frames of noise and silence that augmentation pads with and mixes in.

They are the features of real samples, made as the archive's were, so that they vary from frame to frame and
from band to band as a recording's do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.backends import open_device
from tnet.backends.ops.augmentation import NOISE_PERIOD
from tnet.base.errors import TnetError
from tnet.corpus.reading import read_corpus
from tnet.corpus.samples import mono_samples
from tnet.inference.encoder import open_extractor, precision_for
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings, FeatureSettings
from tnet.speech.frames import Matrix, no_frames
from tnet.speech.stream import Blocks
from tnet.speech.types import Utterance

DECIBEL = np.log(10) / 10  # in log energy
#: The first two clips. For filterbanks, the second is only a steady noise's changes from frame to frame.
ZEROS, FLUTTER = 0, 1
#: How many clips are synthesised, and the most that are taken from a user's recordings. An encoder is slow.
_CLIPS, _ENCODED_CLIPS, _MOST_OWN_CLIPS = 62, 14, 1024
_AMPLITUDE = 100  # of synthetic noise, in steps of 16-bit samples
#: Noise that stands alone lies so many decibels above white noise of one such step.
_QUIETEST, _LOUDEST = -10, 65

Samples = NDArray[np.float64]


@dataclass(frozen=True)
class NoiseBank:
    """Clips of `NOISE_PERIOD` frames, end to end. Those of filterbanks after the first have a mean of 0."""

    frames: Matrix
    own_clips: int = 0  # the last ones, which are the user's
    levels: tuple[float, float] = (0.0, 0.0)  # the range of what may be added to a clip that stands alone

    def draw_rows(self, count: int, random: np.random.Generator) -> NDArray[np.int64]:
        """Draw places in the clips of noise. If the user has some, they get half of the draws."""
        synthetic_end = len(self.frames) - self.own_clips * NOISE_PERIOD
        rows = random.integers((FLUTTER + 1) * NOISE_PERIOD, synthetic_end, count)
        if not self.own_clips:
            return rows
        return np.where(
            random.random(count) < 0.5, rows, random.integers(synthetic_end, len(self.frames), count)
        )


def _unit(samples: Samples) -> Samples:
    return np.asarray(samples / np.sqrt(np.mean(samples**2)))


def _coloured(length: int, rate: int, random: np.random.Generator) -> Samples:
    """Make noise whose spectrum slopes, from hiss to rumble, and has a few resonances."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(length, 1 / rate), 30) / 1000)
    decibels = random.uniform(-9, 2) * octaves
    for _ in range(random.integers(4)):
        decibels += random.normal(0, 8) * np.exp(
            -(((octaves - random.uniform(-4, 3)) / random.uniform(0.2, 2)) ** 2)
        )
    return _unit(np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * 10 ** (decibels / 20), length))


def _synthetic(length: int, rate: int, random: np.random.Generator) -> Samples:
    """Make a room's noise, which may swell, hum as the mains or a motor does, and have knocks."""
    times, samples = np.arange(length) / rate, _coloured(length, rate, random)
    if random.random() < 0.3:
        samples *= 1 + random.uniform(0, 0.7) * np.sin(2 * np.pi * random.uniform(0.2, 2) * times)
    if random.random() < 0.35:
        pitch, harmonics = random.choice([50, 60, 100, 120, random.uniform(30, 300)]), np.arange(1, 13)
        gains = (
            random.random(len(harmonics))
            / harmonics ** random.uniform(0.5, 2)
            * (harmonics * pitch < rate / 2)
        )
        phases = 2 * np.pi * (pitch * harmonics[:, None] * times + random.random((len(harmonics), 1)))
        samples += _unit(np.einsum("h,ht", gains, np.sin(phases))) * 10 ** random.uniform(-0.3, 1.5)
    for start in random.integers(length, size=random.integers(4) * (random.random() < 0.3)):
        knock = _coloured(length, rate, random) * np.exp(-times / random.uniform(0.003, 0.05))
        samples[start:] += 10 ** random.uniform(0.3, 1.2) * knock[: length - start]
    return _unit(samples)


def _own_clips(folder: Path, length: int, rate: int, most: int) -> Iterator[Samples]:
    """Cut the user's recordings into clips, taking alike from each. A short recording is repeated."""
    utterances = read_corpus(folder).utterances
    utterances = utterances[:: -(-len(utterances) // most)]
    for utterance in utterances:
        wanted, blocks = most // len(utterances) * length, []
        with utterance.audio.source.opened() as reader:
            for block in mono_samples(reader, rate, utterance.source_channel, None):
                blocks.append(block)
                wanted -= len(block)
                if wanted <= 0:
                    break
        samples = np.concatenate([np.zeros(0), *blocks])[: most // len(utterances) * length]
        clips = np.resize(samples, (max(1, len(samples) // length), length))
        yield from (clip for clip in clips if clip.any())


def _encoded(clips: list[Samples], settings: FeatureSettings) -> list[Matrix]:
    ops = open_device("cpu", "auto", precision_for(settings))
    encode, head = open_extractor(ops, settings).encode, no_frames("noise", 1)
    assert encode
    pairs = (
        (Utterance("noise"), Blocks.of(head, [clip[:, None].astype(np.float32)], len(clip))) for clip in clips
    )
    return [blocks.whole()["features"] for _, blocks in encode(pairs)]


def noise_bank(settings: FeatureSettings, folder: Path | None = None) -> NoiseBank:
    """Make the noise for features with these settings, with the recordings in `folder` too."""
    random, rate = np.random.default_rng(0), settings.sample_frequency
    length = NOISE_PERIOD * settings.shift_samples + settings.window_samples
    encoder = not isinstance(settings, AudioSettings)
    count = _ENCODED_CLIPS if encoder else _CLIPS
    own = list(_own_clips(folder, length, rate, count if encoder else _MOST_OWN_CLIPS)) if folder else []
    if folder and not own:
        raise TnetError(f"{folder}: the recordings hold only silence; give recordings of noise")
    synthetic = [random.standard_normal(length), *(_synthetic(length, rate, random) for _ in range(count))]
    clips = [np.zeros(length), *(_AMPLITUDE * clip for clip in synthetic), *own]
    if not isinstance(settings, AudioSettings):
        return NoiseBank(
            np.concatenate([clip[:NOISE_PERIOD] for clip in _encoded(clips, settings)]), len(own)
        )
    frames = np.stack(
        [filterbank.compute([clip.astype(np.float32)], settings)[:NOISE_PERIOD] for clip in clips]
    )
    one_step = float(frames[FLUTTER].mean()) - 2 * np.log(_AMPLITUDE)
    frames[FLUTTER] -= frames[FLUTTER].mean(axis=0)
    frames[FLUTTER + 1 :] -= frames[FLUTTER + 1 :].mean(axis=(1, 2), keepdims=True)
    levels = one_step + _QUIETEST * DECIBEL, one_step + _LOUDEST * DECIBEL
    return NoiseBank(frames.reshape(-1, settings.width), len(own), levels)
