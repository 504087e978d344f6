"""Kaldi's filterbank energies and MFCCs, by kaldi-native-fbank."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.speech.audio import Samples
from tnet.speech.features import AudioSettings

#: Kaldi's defaults, which no setting changes.
PREEMPHASIS, LEAST_ENERGY = 0.97, float(np.finfo(np.float32).eps)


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


def _extractor(settings: AudioSettings) -> Any:
    import kaldi_native_fbank as kaldi

    mfcc = settings.kind == "mfcc"
    options = kaldi.MfccOptions() if mfcc else kaldi.FbankOptions()
    frames, mel, rate = options.frame_opts, options.mel_opts, settings.sample_frequency
    frames.samp_freq, frames.dither = rate, 0  # dither is noise that would differ from run to run
    # Half a sample more, so that rounding down in float32 cannot lose one.
    frames.frame_shift_ms = (settings.shift_samples + 0.5) * 1000 / rate
    frames.frame_length_ms = (settings.window_samples + 0.5) * 1000 / rate
    frames.snip_edges, frames.window_type = settings.snip_edges, settings.window_type
    mel.num_bins, mel.low_freq, mel.high_freq = settings.num_mel_bins, settings.low_freq, settings.high_freq
    options.use_energy = settings.use_energy
    if mfcc:
        options.num_ceps = settings.num_ceps
    try:
        return kaldi.OnlineMfcc(options) if mfcc else kaldi.OnlineFbank(options)
    except ValueError as error:
        raise TnetError(f"{settings} cannot be computed ({error}); change --features") from None


def feature_blocks(blocks: Iterable[Samples], settings: AudioSettings) -> Iterator[NDArray[np.float32]]:
    """Give the features that each block completes, and then those of the end."""
    extractor, done = _extractor(settings), 0

    def collect() -> NDArray[np.float32]:
        nonlocal done
        ready = extractor.num_frames_ready
        rows = [np.zeros(0, np.float32), *map(extractor.get_frame, range(done, ready))]
        piece = np.concatenate(rows, dtype=np.float32).reshape(-1, settings.width)
        extractor.pop(ready - done)
        done = ready
        return piece

    for block in blocks:
        # The samples are taken one by one under the interpreter's lock, and a memoryview gives them fastest.
        extractor.accept_waveform(settings.sample_frequency, np.ascontiguousarray(block).data)
        yield collect()
    extractor.input_finished()
    yield collect()


def compute(blocks: Iterable[Samples], settings: AudioSettings) -> NDArray[np.float32]:
    return np.concatenate(list(feature_blocks(blocks, settings)))
