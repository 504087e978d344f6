"""Speed and SpecAugment, as a loader serves them."""

from dataclasses import replace

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import utterances, write_archive
from tnet.base.options import validate
from tnet.corpus.frames import reach_of
from tnet.engine.batching import Batching
from tnet.engine.plan import Frames
from tnet.formats.hdf5 import archive
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings
from tnet.speech.frames import offsets_of
from tnet.training.assembly import assemble
from tnet.training.data.augment_options import AugmentOptions
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.augmenter import Augmenter
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shards
from tnet.training.data.source import Source
from tnet.training.recipe.settings import load_recipe

LENGTHS = [90, 1, 300, 45, 200, 2, 130]


def augmentation(head, **options):
    return Augmentation.of(validate(AugmentOptions, options), head)


@pytest.mark.parametrize("capacity", [768, 620])
def test_labels_follow_their_frames_at_any_speed(ops, folder, capacity):
    numbers = np.arange(sum(LENGTHS))
    path = write_archive(
        folder / "a.h5", features=numbers[:, None], labels=numbers, offsets=offsets_of(LENGTHS)
    )
    dataset = Dataset.of([Source(path, ["labels"])])
    shards = Shards(Batching((8, 1)), dataset.offsets, capacity, augmented=True)
    loader, ratios = Loader(ops, dataset, [999], shards, augmentation(dataset.head, speed=[0.5, 2])), set()
    for seed in range(3):
        for shard in loader.serve(shards.draw(None)):
            drawn = loader.windows(shard, None, np.random.default_rng(seed))[0].augmented
            loader.augmenter.apply(drawn)
            offsets, frames = offsets_of(drawn.lengths), loader.frames
            features, labels, reach = map(ops.read, (frames.features, frames.targets.ids, frames.reach))
            np.testing.assert_array_equal(features[: offsets[-1]], labels[: offsets[-1]])
            np.testing.assert_array_equal(reach[: offsets[-1]], reach_of(offsets))
            assert (reach[offsets[-1] :] == -1).all()
            for index, own in zip(shard.utterances, np.split(features[:, 0], offsets[1:]), strict=False):
                whole = numbers[dataset.offsets[index] : dataset.offsets[index + 1]]
                assert own.tolist() in (whole.repeat(2).tolist(), whole[1::2].tolist() or whole.tolist())
                ratios.add(len(own) / len(whole))
    assert {0.5, 2} <= ratios
    plain = loader.for_scoring(Batching((1, 8)))  # as a validation asks for them
    served = [
        ops.read(plain.frames.features)[: shard.frames, 0] for shard in plain.serve(plain.shards.draw(None))
    ]
    assert np.concatenate(served).tolist() == numbers.tolist()


def augmented(features, lengths, own, seed=0, ops=None, done=0.0):
    """The utterances, each as `own` changes it."""
    ops, offsets = ops or open_ops("cpu"), offsets_of(lengths)
    plain = Frames(ops.constant(features.astype(np.float32)), ops.constant(reach_of(offsets)), None, offsets)
    shards = Shards(Batching((1, 1)), offsets, offsets[-1], augmented=True)
    augmenter = Augmenter(ops, own, plain, shards)
    (shard,), random = shards.draw(None), np.random.default_rng(seed)
    layout = augmenter.draw_layout(shard, random)
    drawn = augmenter.with_graphs(shard, layout, own.draw_changes(layout, random, done))
    augmenter.apply(drawn)
    return np.split(ops.read(augmenter.frames.features), drawn.lengths.cumsum())[:-1]


@pytest.mark.parametrize(("objective", "moved"), [("mse", False), ("xent", True)])
def test_speed_leaves_the_bands_where_dense_targets_cannot_follow(folder, objective, moved):
    frames = np.random.default_rng(0).dirichlet(np.ones(23), 40).astype(np.float32)
    data = replace(
        utterances([20, 20], features=frames, targets=frames), audio=AudioSettings(num_mel_bins=23)
    )
    archive.write([data], folder / "a.h5")
    recipe = {"data": {"train": "a.h5", "valid": 0}, "network": ["linear", "softmax"], "objective": objective}
    own = assemble(load_recipe(recipe, ["augment.speed=[2]"])).augmentation
    (changed,) = augmented(frames, [40], own)
    assert len(changed) == 20 and np.allclose(changed, frames[1::2]) != moved


def test_changes_of_the_sound_fade_out():
    frames = np.random.default_rng(0).normal(10, 3, (200 * 30, 23)).astype(np.float32)
    head = replace(utterances([0], features=frames[:0]), audio=AudioSettings(num_mel_bins=23))
    own = augmentation(
        head, equalizer=4, dynamics=[2, 3], noise=[5, 10], spec_augment=True, speed=[0.99], fade=0.5
    )
    for done, share in ((0, 0), (0.25, 0.5), (0.5, 1)):
        pairs = zip(augmented(frames, [30] * 200, own, done=done), np.split(frames, 200), strict=True)
        kept = [np.allclose(after, before, atol=1e-4) for after, before in pairs]
        assert np.mean(kept) == pytest.approx(share, abs=0.1 if share == 0.5 else 0)


def test_speed_moves_a_tone_as_resampling_does():
    settings = AudioSettings(num_mel_bins=80)

    def tone(hertz):
        return filterbank.compute(
            [(9000 * np.sin(np.arange(4000) * 2 * np.pi * hertz / 16_000)).astype(np.float32)], settings
        )

    features = tone(2000)
    head = replace(utterances([len(features)], features=features), audio=settings)
    (faster,) = augmented(features, [len(features)], augmentation(head, speed=[1.2]))
    assert features[0].argmax() < faster[0].argmax() == tone(2400)[0].argmax()


def test_masks_keep_to_their_limits_and_hold_the_mean():
    original, hidden = np.random.default_rng(0).normal(size=(400, 40)).astype(np.float32), []
    masks = augmentation(utterances([400], features=original), spec_augment=True)
    for features in augmented(np.tile(original, (20, 1)), [400] * 20, masks):
        changed = features != original
        assert (features == original.mean(axis=0, dtype=float).astype(np.float32))[changed].all()
        hidden.append((changed.all(axis=1).sum(), changed.all(axis=0).sum()))
    assert (np.max(hidden, axis=0) <= (3 * 20, 2 * 7)).all() and (np.mean(hidden, axis=0) > (20, 4)).all()


def changed(features, count, settings=None, **options):
    """One utterance of filterbanks, changed so many times."""
    settings = settings or AudioSettings(num_mel_bins=features.shape[1])
    own = augmentation(replace(utterances([len(features)], features=features), audio=settings), **options)
    return augmented(np.tile(features, (count, 1)), [len(features)] * count, own)


RAMP = np.arange(50.0)[:, None] + np.zeros(8)


def test_cropping_keeps_a_stretch_and_tempo_moves_no_band():
    stretches = [each[:, 0].tolist() for each in changed(RAMP, 40, crop=0.2)]
    assert all(each == list(range(int(each[0]), int(each[-1]) + 1)) for each in stretches)
    starts, ends = ({each[end] for each in stretches} for end in (0, -1))
    assert min(starts) == 0 and 5 < max(starts) < 10 and max(ends) == 49 and 39 < min(ends) < 44
    paced = list(changed(np.eye(8)[[3] * 50], 40, tempo=2))
    assert 25 <= min(map(len, paced)) < 35 and 75 < max(map(len, paced)) <= 100
    assert all((each == np.eye(8)[3]).all() for each in paced)


@pytest.mark.parametrize(("frames", "most"), [(50, 25), (1000, 100)])
def test_padding_is_quiet_and_leaves_the_utterance_whole(frames, most):
    features, added = np.repeat([[0.0] * 8, [20.0] * 8], [1, frames - 1], axis=0), []
    for each in changed(features, 40, pad=0.5):
        start = np.flatnonzero(each[:, 0] == 20)[0] - 1
        np.testing.assert_array_equal(each[start : start + frames], features)
        added += [each[:start], each[start + frames :]]
    assert most / 2 < max(map(len, added)) <= most and -5 < np.concatenate(added).mean() < 0


def test_other_conditions_have_the_strength_asked_for():
    decibel, features = np.log(10) / 10, np.repeat([[30.0] * 40, [0.0] * 40], 5, axis=0)
    curves = np.array([each - features for each in changed(features, 300, equalizer=3)]) / decibel
    assert np.ptp(curves, axis=1).max() < 1e-3 and curves.mean(axis=(1, 2)).std() == pytest.approx(6, rel=0.1)
    (expanded,) = changed(features, 1, dynamics=[1.5, 1.5])
    np.testing.assert_allclose(expanded, np.where(features, 30, -15))
    quiet = np.repeat([[30.0] * 40, [-99.0] * 40], [5, 256], axis=0)  # for as long as a clip of noise
    floors = np.array([frames[5:].mean() for frames in changed(quiet, 60, noise=[20, 30])])
    below = (30 - floors[floors > 0]) / decibel
    assert 20 < len(below) < 40 and 19 < below.min() < 22 and 28 < below.max() < 31


@pytest.mark.parametrize("settings", [{"kind": "mfcc"}, {"normalize": "utterance", "num_mel_bins": 13}, None])
def test_only_plain_filterbanks_get_other_conditions(settings):
    head = replace(utterances([5], features=np.ones((5, 13))), audio=settings and AudioSettings(**settings))
    assert augmentation(head) is augmentation(head, pad=1, equalizer=3, noise=[0, 9]) is None


@pytest.mark.parametrize("bands", [23, 80])
def test_a_gpu_makes_the_changes_that_the_cpu_makes(cuda_ops, bands):
    settings, lengths = AudioSettings(use_energy=True, num_mel_bins=bands), [1, 2, *LENGTHS] * 2
    features = np.random.default_rng(0).normal(size=(sum(lengths), bands + 1))
    head = replace(utterances([1], features=features[:1]), audio=settings)
    conditions = {"equalizer": 3, "noise": [0, 9], "dynamics": [0.5, 2], "pad": 1}
    own = augmentation(head, speed=[0.5, 1.1], tempo=1.1, crop=0.4, spec_augment=True, **conditions)
    both = (augmented(features, lengths, own, ops=ops) for ops in (cuda_ops, open_ops("cpu")))
    for length, got, expected in zip(lengths, *both, strict=True):
        assert 0 < len(got) <= own.growth * length
        np.testing.assert_allclose(got, expected, atol=1e-5)
