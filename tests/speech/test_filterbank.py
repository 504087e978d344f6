"""Filterbanks and MFCCs beside those of kaldi-native-fbank, which is Kaldi's own code."""

import kaldi_native_fbank as kaldi
import numpy as np
import pytest

from tnet.speech import filterbank
from tnet.speech.features import from_flag

FLAGS = [
    "fbank",
    "fbank,num-mel-bins=80,snip-edges=false,high-freq=-400",
    "fbank,use-energy=true,window-type=hamming,sample-frequency=8000,low-freq=64",
    "fbank,sample-frequency=22050,snip-edges=false,window-type=hanning",
    "fbank,frame-length=32,frame-shift=32,snip-edges=false,window-type=rectangular",
    "fbank,frame-length=100,frame-shift=1,num-mel-bins=128",
    "fbank,sample-frequency=1000,frame-length=15,frame-shift=4,num-mel-bins=3",
    "mfcc",
    "mfcc,num-ceps=40,num-mel-bins=40,use-energy=false,sample-frequency=44100,snip-edges=false",
]


def kaldis(samples, settings):
    mfcc = settings.kind == "mfcc"
    options = kaldi.MfccOptions() if mfcc else kaldi.FbankOptions()
    frames, mel, rate = options.frame_opts, options.mel_opts, settings.sample_frequency
    frames.samp_freq, frames.dither = rate, 0
    frames.frame_shift_ms, frames.frame_length_ms = settings.frame_shift_ms, settings.frame_length_ms
    frames.snip_edges, frames.window_type = settings.snip_edges, settings.window_type
    mel.num_bins, mel.low_freq, mel.high_freq = settings.num_mel_bins, settings.low_freq, settings.high_freq
    options.use_energy = settings.use_energy
    if mfcc:
        options.num_ceps = settings.num_ceps
    extractor = kaldi.OnlineMfcc(options) if mfcc else kaldi.OnlineFbank(options)
    extractor.accept_waveform(rate, samples)
    extractor.input_finished()
    rows = [extractor.get_frame(index) for index in range(extractor.num_frames_ready)]
    return np.reshape(rows, (-1, settings.width))


def noise(count):
    return np.random.default_rng(count).normal(200, 3000, count).round().astype(np.float32)


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("count", [0, 1, 79, 80, 111, 399, 400, 551, 561, 1103, 50_000])
def test_the_features_are_kaldis_at_any_length(flag, count):
    settings, samples = from_flag(flag, {}), noise(count)
    found, wanted = filterbank.compute([samples], settings), kaldis(samples, settings)
    assert (found.shape, found.dtype) == (wanted.shape, np.float32)
    np.testing.assert_allclose(found, wanted, atol=2e-3)


@pytest.mark.parametrize("level", [0, -1, 8])
def test_digital_silence_is_at_the_floor_whatever_its_level(level):
    found = filterbank.compute([np.full(800, level, np.float32)], from_flag("fbank,use-energy=true", {}))
    assert (found == np.log(np.float32(filterbank.LEAST_ENERGY))).all()


@pytest.mark.parametrize("flag", FLAGS)
def test_no_bit_depends_on_where_the_samples_are_cut(flag):
    settings, samples = from_flag(flag, {}), noise(50_000)
    cuts = [0, 3, 3, 100, 390, *np.sort(np.random.default_rng(0).integers(400, 49_000, 40)), 49_999]
    in_blocks = filterbank.compute(np.split(samples, cuts), settings)
    np.testing.assert_array_equal(in_blocks, filterbank.compute([samples], settings))
