"""Copy a test set into the conditions that real recordings have: silence, noise, and no cuts."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import lfilter

import tnet

RATE = 16_000
Samples = NDArray[np.float64]
Clip = tuple[Samples, str]  # with its transcript


def _unit(samples: Samples) -> Samples:
    return np.asarray(samples / np.sqrt(np.mean(samples**2)))


def hiss(length: int, random: np.random.Generator) -> Samples:
    return random.standard_normal(length)


def rumble(length: int, random: np.random.Generator) -> Samples:
    return _unit(lfilter([1], [1, -0.99], hiss(length, random)))


def hum(length: int, random: np.random.Generator) -> Samples:
    phases = 2 * np.pi * 50 * np.arange(length) / RATE
    harmonics = np.sum([np.sin(n * phases + random.uniform(0, 7)) / n for n in range(1, 12)], axis=0)
    return _unit(_unit(harmonics) + 0.03 * hiss(length, random))


def room(length: int, random: np.random.Generator) -> Samples:
    """Mix the three kinds of noise at random."""
    return _unit(np.sum([random.random() * kind(length, random) for kind in (hiss, rumble, hum)], axis=0))


def _below(speech: Samples, decibels: float, noise: Samples) -> Samples:
    return np.asarray(noise * np.sqrt(np.mean(speech**2)) * 10 ** (-decibels / 20))


def with_zeros(clips: list[Clip], random: np.random.Generator) -> Iterator[Clip]:
    return ((np.pad(samples, RATE), text) for samples, text in clips)


def with_room_noise(clips: list[Clip], random: np.random.Generator) -> Iterator[Clip]:
    for samples, text in clips:
        ends = _below(samples, 30, room(8 * RATE, random))
        yield np.concatenate([ends[: 4 * RATE], samples, ends[4 * RATE :]]), text


def in_noise(clips: list[Clip], random: np.random.Generator) -> Iterator[Clip]:
    return ((samples + _below(samples, 15, room(len(samples), random)), text) for samples, text in clips)


def as_one_recording(clips: list[Clip], random: np.random.Generator) -> Iterator[Clip]:
    parts = []
    for samples, _ in clips:
        parts += [samples, _below(samples, 35, room(int(RATE * random.uniform(0.3, 1.5)), random))]
    yield np.concatenate(parts), " ".join(text for _, text in clips)


#: By the heading of a table's column.
CONDITIONS: dict[str, Callable[[list[Clip], np.random.Generator], Iterator[Clip]]] = {
    "a second of zeros at each end": with_zeros,
    "4 s of room noise at each end": with_room_noise,
    "noise 15 dB down": in_noise,
    "one recording": as_one_recording,
}


def write_conditions(test: Path, folder: Path) -> dict[str, Path]:
    """Write a 16 kHz corpus in each condition, and give the folders."""
    clips = [
        (soundfile.read(utterance.path)[0], utterance.text or "") for utterance in tnet.read_corpus(test)
    ]
    folders = {heading: folder / change.__name__ for heading, change in CONDITIONS.items()}
    for heading, change in CONDITIONS.items():
        folders[heading].mkdir(parents=True)
        for number, (samples, text) in enumerate(change(clips, np.random.default_rng(0))):
            soundfile.write(folders[heading] / f"{number}.wav", samples.clip(-1, 1), RATE)
            (folders[heading] / f"{number}.txt").write_text(text, "utf-8")
    return folders


def write_noise(path: Path) -> Path:
    """Write a minute of hiss, rumble and hum, each at two levels."""
    random = np.random.default_rng(0)
    parts = [level * kind(10 * RATE, random) for kind in (hiss, rumble, hum) for level in (0.002, 0.03)]
    soundfile.write(path, np.concatenate(parts), RATE)
    return path
