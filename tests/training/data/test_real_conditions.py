"""Silence, noise alone and joined utterances, with the transcripts that they get."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.devices import open_ops
from tests.helpers import utterances
from tnet import TnetError
from tnet.backends.ops.augmentation import NOISE_PERIOD
from tnet.corpus.frames import reach_of
from tnet.formats.hdf5 import archive
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings
from tnet.speech.frames import offsets_of
from tnet.training.assembly import assemble
from tnet.training.data.loader import Loader
from tnet.training.data.noise import noise_bank
from tnet.training.data.shards import Shards
from tnet.training.identity import check_same, identify
from tnet.training.recipe.settings import load_recipe

SETTINGS, LETTERS = AudioSettings(), "abcdefghijklmnopqrst"
SPOKEN = 1000  # utterance n has this value plus n in every frame, which no noise reaches


def assembled(*overrides, audio=SETTINGS):
    lengths = np.arange(20, 40)
    features = np.repeat(SPOKEN + np.arange(20.0), lengths)[:, None] + np.zeros(23)
    data = replace(utterances(lengths, features=features), audio=audio, transcripts=list(LETTERS))
    archive.write([data], Path("a.h5"))
    recipe = {"data": {"train": "a.h5", "valid": 0}, "objective": "ctc", "network": ["linear", "softmax"]}
    return assemble(load_recipe(recipe, overrides))


def an_epoch(ops, assembly, capacity=590):
    """Yield each utterance's frames, the text of its graph, and its aligned labels."""
    dataset, symbols = assembly.train, assembly.network.units.symbols
    aligned = [np.full(length, 5, np.int32) for length in np.diff(dataset.offsets)]
    dataset = replace(dataset, spelling=replace(dataset.spelling, aligned=aligned))
    shards = Shards(assembly.batching, dataset.offsets, capacity, augmented=True)
    loader = Loader(ops, dataset, [len(symbols)], shards, assembly.augmentation)
    for shard in loader.serve(shards.draw(None)):
        drawn = loader.windows(shard, None, np.random.default_rng(1))[0].augmented
        loader.augmenter.apply(drawn)
        frames, offsets = loader.frames, offsets_of(drawn.lengths)
        np.testing.assert_array_equal(ops.read(frames.reach)[: offsets[-1]], reach_of(offsets))
        graphs = frames.transcribed.graphs
        columns = frames.features, frames.targets.ids, frames.transcribed.owners, graphs.bounds, graphs.units
        features, labels, owners, bounds, units = map(ops.read, columns)
        for first, end in pairwise(offsets):
            ids = units[bounds[owners[first]] : bounds[owners[first] + 1]][1::2]
            yield features[first:end], "".join(symbols[unit] for unit in ids), labels[first:end, 0]


@pytest.mark.parametrize("capacity", [590, 250])
def test_each_utterance_gets_the_words_that_its_frames_hold(ops, folder, capacity):
    assembly = assembled("augment={silence: 0.5, noise_alone: 0.2, join: 0.6}")
    texts = []
    for features, text, labels in an_epoch(ops, assembly, capacity):
        spoken = np.isin(features, SPOKEN + np.arange(20)).all(axis=1)
        heard = dict.fromkeys(features[spoken, 0].astype(int) - SPOKEN)
        assert text == "\u2581".join(LETTERS[number] for number in heard)
        assert (labels == np.where(spoken, 5, 0)).all()
        texts.append(text)
    assert {len(text) for text in texts} == {0, 1, 3}
    assert sorted("".join(texts).replace("\u2581", "")) == list(LETTERS)


def test_silence_is_zeros_or_noise_and_alike_on_a_gpu(cuda_ops, folder):
    assembly = assembled("augment={silence: 2, noise_alone: 0.5, join: 1, noise: [0, 9]}")
    for (got, *_), (expected, *_) in zip(
        an_epoch(cuda_ops, assembly), an_epoch(open_ops("cpu"), assembly), strict=True
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-4)
    frames = np.concatenate(
        [frames for frames, *_ in an_epoch(open_ops("cpu"), assembled("augment={noise_alone: 0.9}"))]
    )
    zeros = (frames == filterbank.compute([np.zeros(400, np.float32)], SETTINGS)).all(axis=1)
    assert 0.05 < zeros.mean() < 0.5 < (frames < 30).all(axis=1).mean()


def test_features_of_unknown_make_are_only_joined(folder):
    options = assembled("augment={silence: 1, noise_alone: 0.1, join: 0.3}", audio=None).augmentation.options
    assert (options.silence, options.noise_alone, options.join) == (0, 0, 0.3)


def test_these_keys_need_transcripts(recipe):
    with pytest.raises(TnetError, match=r"augment\.silence.*needs transcripts"):
        assemble(load_recipe(recipe, ["augment.silence=1"]))


@pytest.mark.parametrize("seconds", [0.5, 6])
def test_a_users_noise_is_half_of_all(folder, seconds):
    (folder / "noise").mkdir()
    whistle = 0.1 * np.sin(np.arange(int(16_000 * seconds)) * 2 * np.pi * 3000 / 16_000)
    soundfile.write(folder / "noise/kettle.wav", whistle, 16_000)
    bank = assembled("augment={noise: [10, 20], noise_from: noise}").augmentation.bank
    band = filterbank.compute([(32768 * whistle).astype(np.float32)], SETTINGS)[0].argmax()
    rows = bank.draw_rows(1000, np.random.default_rng(0))
    own = rows >= len(noise_bank(SETTINGS).frames)
    assert 0.4 < own.mean() < 0.6 and (bank.frames[rows[own]].argmax(axis=1) == band).all()
    assert len(bank.frames) % NOISE_PERIOD == 0


def test_a_run_resumes_with_its_noise_moved_but_not_changed(folder):
    def identity(name, *seconds):
        (folder / name).mkdir()
        for length in seconds:
            soundfile.write(folder / name / f"{length}.wav", np.sin(np.arange(16_000 * length)), 16_000)
        return identify(assembled(f"augment={{noise: [10, 20], noise_from: {name}}}"))

    begun = identity("noise", 1)
    check_same(identity("moved", 1), begun, "")
    with pytest.raises(TnetError, match=r"noise_from .* has other content"):
        check_same(identity("more", 1, 2), begun, "")


def test_a_folder_of_silence_is_no_noise(folder):
    (folder / "noise").mkdir()
    soundfile.write(folder / "noise/gate.wav", np.zeros(16_000), 16_000)
    with pytest.raises(TnetError, match="only silence"):
        assembled("augment={noise: [10, 20], noise_from: noise}")
