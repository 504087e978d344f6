"""A whole recogniser in PyTorch, as its users would write it, from the recordings to the error rate.

It is the Conformer of `ctc_peer`, with three speeds, SpecAugment, AdamW and a cosine schedule.
"""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import kaldi_native_fbank
import numpy as np
import soundfile
import torch
from rapidfuzz.distance import Levenshtein
from scipy.signal import resample_poly

from benchmarks.peers.ctc_peer import Trainer, padded_batches
from benchmarks.peers.torch_peer import prepare, products_of
from benchmarks.workloads import RECOGNIZERS

_SPEEDS, _RATE, _PEAK_RATE, _WARMUP = ("0.9", "1", "1.1"), 16_000, 2e-3, 0.1
_WORKLOAD = RECOGNIZERS["conformer"]


def _filterbanks(path: str, speed: str) -> Any:
    samples, rate = soundfile.read(path, dtype="float32")
    ratio, options = _RATE / (rate * Fraction(speed)), kaldi_native_fbank.FbankOptions()
    options.mel_opts.num_bins, options.frame_opts.dither = _WORKLOAD.width, 0
    extractor = kaldi_native_fbank.OnlineFbank(options)
    extractor.accept_waveform(
        _RATE, (resample_poly(samples, ratio.numerator, ratio.denominator) * 32768).data
    )
    frames = np.stack([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])
    return (frames - frames.mean(axis=0)) / 3


def _corpus(folder: Path, speeds: tuple[str, ...]) -> list[tuple[list[Any], str]]:
    paths, texts = (
        dict(line.split(maxsplit=1) for line in (folder / name).read_text("utf-8").splitlines())
        for name in ("wav.scp", "text")
    )
    return [
        ([_filterbanks(path, speed) for speed in speeds], f"{texts[key]} ") for key, path in paths.items()
    ]


def word_error_rate(train: Path, test: Path, epochs: int, mode: str) -> float:
    """Train, and score the best path."""
    prepare(mode, "fp32")
    torch.manual_seed(1)
    random, corpus = np.random.default_rng(1), _corpus(train, _SPEEDS)
    letters = sorted({letter for _, text in corpus for letter in text})
    spelt = [(copies, np.array([letters.index(letter) for letter in text])) for copies, text in corpus]
    trainer = Trainer(replace(_WORKLOAD, classes=len(letters) + 1), mode, "cpu", "fp32")
    with products_of(mode):
        for epoch in range(epochs):
            chosen = [(copies[random.integers(len(copies))], units) for copies, units in spelt]
            batches = padded_batches(
                [chosen[index] for index in random.permutation(len(chosen))], _WORKLOAD.batch, "cpu"
            )
            for step, index in enumerate(random.permutation(len(batches)), 1):
                done = (epoch + step / len(batches)) / epochs
                decay = (1 + math.cos(math.pi * (done - _WARMUP) / (1 - _WARMUP))) / 2
                trainer.adam.param_groups[0]["lr"] = _PEAK_RATE * min(done / _WARMUP, decay)
                trainer.step(batches[index])
    errors = words = 0
    trainer.model.eval()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        for (frames,), text in _corpus(test, ("1",)):
            path = trainer.model(torch.from_numpy(frames)).argmax(1).unique_consecutive()
            heard = "".join(letters[unit - 1] for unit in path.tolist() if unit)
            errors, words = (
                errors + Levenshtein.distance(text.split(), heard.split()),
                words + len(text.split()),
            )
    return errors / words
