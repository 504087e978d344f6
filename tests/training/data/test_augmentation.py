"""Speed and SpecAugment, as a feed serves them."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conftest import open_ops
from tests.helpers import utterances, write_archive
from tnet.base.options import validate
from tnet.corpus.frames import reach_of
from tnet.engine.batching import Batching
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings
from tnet.speech.frames import offsets_of
from tnet.training.data.augmentation import Augmentation, AugmentOptions
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Windows
from tnet.training.data.source import Source

LENGTHS = [90, 1, 300, 45, 200, 2, 130]


def augmentation(head, **options):
    return Augmentation.of(validate(AugmentOptions, options), head)


@pytest.mark.parametrize("capacity", [768, 620])
def test_labels_follow_their_frames_at_any_speed(folder, capacity):
    numbers = np.arange(sum(LENGTHS))
    path = write_archive(
        folder / "a.h5", features=numbers[:, None], labels=numbers, offsets=offsets_of(LENGTHS)
    )
    corpus = Dataset.of([Source(path, ["labels"])])
    windows = Windows(Batching((8, 1)), corpus.offsets, capacity, augmented=True)
    feed, ratios = (
        Loader(open_ops("cpu"), corpus, [999], windows, augmentation(corpus.head, speed=[0.5, 2])),
        set(),
    )
    for seed in range(3):
        for window in feed.serve([replace(each, seed=(seed,)) for each in windows.draw(None)]):
            offsets, frames = offsets_of(window.lengths), feed.frames
            np.testing.assert_array_equal(frames.features[: offsets[-1]], frames.targets.ids[: offsets[-1]])
            np.testing.assert_array_equal(frames.reach[: offsets[-1]], reach_of(offsets))
            assert (frames.reach[offsets[-1] :] == -1).all()
            for index, own in zip(
                window.utterances, np.split(frames.features[:, 0], offsets[1:]), strict=False
            ):
                whole = numbers[corpus.offsets[index] : corpus.offsets[index + 1]]
                assert own.tolist() in (whole.repeat(2).tolist(), whole[1::2].tolist() or whole.tolist())
                ratios.add(len(own) / len(whole))
    assert {0.5, 2} <= ratios
    for window in feed.serve(windows.draw(None)):  # as a validation asks for them
        assert window.lengths.tolist() == np.array(LENGTHS)[window.utterances].tolist()


def test_speed_moves_a_tone_as_resampling_does():
    settings = AudioSettings(num_mel_bins=80)

    def tone(hertz):
        return filterbank.compute(
            [(9000 * np.sin(np.arange(4000) * 2 * np.pi * hertz / 16_000)).astype(np.float32)], settings
        )

    features = tone(2000)
    head = replace(utterances([len(features)], features=features), audio=settings)
    before = features[0].argmax()
    augmentation(head, speed=[1.2]).apply(
        {"features": features}, 0, np.array([len(features)]), 1, np.random.default_rng(0)
    )
    assert before < features[0].argmax() == tone(2400)[0].argmax()


def test_masks_keep_to_their_limits_and_hold_the_mean():
    original, hidden = np.random.default_rng(0).normal(size=(400, 40)).astype(np.float32), []
    masks = augmentation(utterances([400], features=original), spec_augment=True)
    for seed in range(20):
        features = original.copy()
        masks.apply({"features": features}, 0, np.array([400]), 1, np.random.default_rng(seed))
        changed = features != original
        assert (features == original.mean(axis=0))[changed].all()
        hidden.append((changed.all(axis=1).sum(), changed.all(axis=0).sum()))
    assert (np.max(hidden, axis=0) <= (3 * 20, 2 * 7)).all() and (np.mean(hidden, axis=0) > (20, 4)).all()


def changed(features, seeds, settings=None, **options):
    """One utterance of filterbanks, as each seed changes it."""
    settings = settings or AudioSettings(num_mel_bins=features.shape[1])
    own = augmentation(replace(utterances([len(features)], features=features), audio=settings), **options)
    room = int(own.growth * len(features)) - len(features)
    for seed in range(seeds):
        rows = np.pad(features, ((room, 0), (0, 0))).astype(np.float32)
        (length,) = own.apply(
            {"features": rows}, room, np.array([len(features)]), 1, np.random.default_rng(seed)
        )
        yield rows[:length]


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
    floors = np.array([each[5:].mean() for each in changed(features, 60, noise=[20, 30])])
    below = (30 - floors[floors > 0]) / decibel
    assert 20 < len(below) < 40 and 19 < below.min() < 22 and 28 < below.max() < 31


@pytest.mark.parametrize("settings", [{"kind": "mfcc"}, {"normalize": "utterance", "num_mel_bins": 13}, None])
def test_only_plain_filterbanks_get_other_conditions(settings):
    head = replace(utterances([5], features=np.ones((5, 13))), audio=settings and AudioSettings(**settings))
    assert augmentation(head) is augmentation(head, pad=1, equalizer=3, noise=[0, 9]) is None


def test_utterances_that_grow_do_not_overwrite_those_that_follow():
    lengths = np.array([1, 0, 2, *LENGTHS])
    labels = np.repeat(np.arange(len(lengths)), lengths)
    head = replace(utterances([1], features=np.ones((1, 24))), audio=AudioSettings(use_energy=True))
    own = augmentation(
        head, speed=[0.5], tempo=1.1, crop=0.4, pad=1, equalizer=3, noise=[0, 9], spec_augment=True
    )
    room = int(own.growth * len(labels)) - len(labels)
    for seed in range(20):
        columns = {
            "features": np.ones((room + len(labels), 24), np.float32),
            "ids": np.pad(labels, (room, 0)),
        }
        new = own.apply(columns, room, lengths, 1, np.random.default_rng(seed))
        assert ((new > 0) == (lengths > 0)).all() and (new <= own.growth * lengths).all()
        assert columns["ids"][: new.sum()].tolist() == np.repeat(np.arange(len(lengths)), new).tolist()
