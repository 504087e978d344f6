"""An utterance's audio as blocks of mono samples at a chosen rate."""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.speech.audio import AudioReader, Samples

FULL_SCALE = 32768  # Kaldi's features are of samples on the scale of 16-bit integers
_LOUDEST = 64 * FULL_SCALE
_OVERSHOOT_SECONDS = 0.5  # by which a stretch may outlast its sound, as in Kaldi's extract-segments
_CANCELLED = 0.25  # of the power that the mean of unrelated channels has
_RELATED = 1.5  # times that power
_ENOUGH_WINDOWS = 32  # of a block
_WINDOW, _DOMINANCE = 1024, 30  # samples, and a ratio of powers


def check_within(duration: float, start: float, end: float | None) -> None:
    if start > duration or (end or 0) > duration + _OVERSHOOT_SECONDS:
        raise TnetError(
            f"the sound ends at {duration:.2f} s, but the utterance reaches {end or start:g} s; "
            "correct its times, which are in seconds"
        )


def check_level(block: Samples) -> None:
    if not (peak := np.maximum(block.max(), -block.min())) <= _LOUDEST / FULL_SCALE:
        raise TnetError(f"a sample is {peak:g}; scale floating-point sound to lie between -1 and 1")


def sample_span(reader: AudioReader, start: float, end: float | None) -> range:
    """Find the samples between two times in seconds. The reader must be seekable."""
    length, rate = reader.seekable_length or 0, reader.header.sample_rate
    check_within(length / rate, start, end)
    return range(round(start * rate), length if end is None else min(round(end * rate), length))


class _ChannelMix:
    """Collects what tells whether the mean of some channels is still their sound."""

    def __init__(self, channels: int) -> None:
        self._covariance = np.zeros((channels, channels))
        self._alone = np.zeros(channels)  # the energy that a channel has where the others have hardly any

    def add(self, block: Samples) -> None:
        channels = np.ascontiguousarray(block.T)
        channels = channels - channels.mean(axis=1, keepdims=True)
        covariance = channels @ channels.T
        self._covariance += covariance
        if covariance.sum() > _RELATED * covariance.trace() or len(block) < _WINDOW:
            return
        # Two voices seldom have the same frequency at the same moment, as two microphones on one voice do.
        frames = channels[:, : len(block) // _WINDOW * _WINDOW].reshape(len(channels), -1, _WINDOW)
        frames = frames[:, :: 1 + frames.shape[1] // _ENOUGH_WINDOWS]
        power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32))) ** 2
        total = power.sum(axis=0)
        alone = (power * (power > _DOMINANCE * (total - power))).sum(axis=(1, 2))
        self._alone += covariance.diagonal() * alone / np.maximum(power.sum(axis=(1, 2)), 1e-30)

    def check(self, may_differ: bool) -> None:
        energies = self._covariance.diagonal()
        if self._covariance.sum() < _CANCELLED * energies.sum():
            raise TnetError(
                "the channels cancel in their mean (opposite polarity); take one with --channel 1"
            )
        if not may_differ and np.sum(self._alone > np.maximum(energies / 3, energies.max() / 300)) > 1:
            raise TnetError(
                "the channels hold different sound, as the two sides of a call do; take each in turn with "
                "--channel 1 and --channel 2, or mix them with --channel mean"
            )


def _mono(blocks: Iterator[Samples], channel: int | None) -> Iterator[Samples]:
    mix = None
    for block in blocks:
        block = block[:, channel - 1 : channel] if channel else block
        check_level(block)
        if (count := block.shape[1]) > 1:
            mix = mix or _ChannelMix(count)
            mix.add(block)
        yield reduce(np.add, block.T) / np.float32(count / FULL_SCALE)
    if mix:
        mix.check(may_differ=channel == 0)


@lru_cache(16)
def _low_pass(factor: int) -> Any:
    """Design the filter for resampling. SciPy's own is so short that it dulls the highest mel bin."""
    from scipy.signal import firwin  # slow to import, and rarely needed

    return firwin(64 * factor + 1, 1 / factor, window=("kaiser", 7.0)).astype(np.float32)


def _resampled(blocks: Iterator[Samples], up: int, down: int) -> Iterator[Samples]:
    """Resample block by block, each with enough of its neighbours to give what the whole recording would."""
    from scipy.signal import resample_poly

    taps = _low_pass(max(up, down))
    margin = down * (len(taps) // (2 * up * down) + 1)
    held = np.zeros(margin, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        ready = max(0, len(held) - 2 * margin) // down * down
        done = resample_poly(held, up, down, window=taps) if ready else held
        yield done[margin * up // down :][: ready * up // down]
        held = held[ready:]
    yield resample_poly(held, up, down, window=taps)[margin * up // down :]


def resampled(blocks: Iterator[Samples], own_rate: int, rate: int) -> Iterator[Samples]:
    """Give the samples at `rate` that each block completes, even if none, and then those of the end."""
    common = math.gcd(rate, own_rate)
    return blocks if rate == own_rate else _resampled(blocks, rate // common, own_rate // common)


def mono_samples(
    reader: AudioReader, rate: int, channel: int | None = None, span: range | None = None
) -> Iterator[Samples]:
    """Read one channel, counted from 1, or else the mean of all, on the scale of 16-bit integers."""
    mono = _mono(reader.whole() if span is None else reader.blocks(span), channel)
    return resampled(mono, reader.header.sample_rate, rate)
