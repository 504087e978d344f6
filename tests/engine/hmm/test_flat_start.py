"""Frame labels from nothing but features and transcripts."""

import numpy as np
import pytest

from tests.devices import open_ops
from tnet.engine.hmm.flat_start import frame_labels
from tnet.engine.hmm.observations import of_any_features, spoken_part

SYMBOLS, PAUSE = (3, 4, 7, 9, 12), 0


def corpus(width=20, frames=(6, 14), utterances=30):
    """Features, transcripts and true labels. Each utterance has an offset, as a microphone would give."""
    random = np.random.default_rng(0)
    means, found = random.normal(size=(13, width)), []
    for _ in range(utterances):
        order = np.cumsum(random.integers(1, len(SYMBOLS), 9)) % len(SYMBOLS)  # no symbol follows itself
        words = np.array(SYMBOLS)[order].reshape(3, 3).tolist()
        said = [PAUSE, *words[0], *[PAUSE] * random.integers(2), *words[1], *words[2], PAUSE]
        labels = np.repeat(said, random.integers(*frames, len(said)))
        noise = random.normal(size=(len(labels), width)) / 2
        found.append((means[labels] + noise + 3 * random.normal(size=width), words, labels))
    return [list(each) for each in zip(*found, strict=True)]


def agreement(found, truth):
    return np.mean(np.concatenate(found) == np.concatenate(truth))


@pytest.mark.parametrize(("width", "frames"), [(20, (6, 14)), (768, (3, 7)), (8, (2, 4))])
def test_the_labels_are_the_true_ones_at_any_width_and_rate(width, frames):
    features, transcripts, truth = corpus(width, frames)
    found = frame_labels(open_ops("cpu"), features, transcripts, PAUSE)
    assert agreement(found, truth) > 0.85
    assert agreement(found, frame_labels(open_ops("cpu"), features, transcripts, PAUSE)) == 1


@pytest.mark.parametrize("device", ["host-bf16", "cuda-bf16"])
def test_a_gpu_gives_the_same_labels(device):
    features, transcripts, _ = corpus(utterances=3, frames=(3, 5))
    found, expected = (frame_labels(open_ops(each), features, transcripts) for each in (device, "cpu"))
    assert agreement(found, expected) > 0.98


def test_utterances_that_are_empty_hurried_or_too_short():
    features, transcripts, _ = corpus()
    features[:3] = features[0][:0], features[1][:8], features[2][:9]
    transcripts[3] = []
    found = frame_labels(open_ops("cpu"), features, transcripts, PAUSE)
    assert found[:2] == [None, None] and found[2].tolist() == np.ravel(transcripts[2]).tolist()
    assert found[3].tolist() == [PAUSE] * len(features[3])
    assert frame_labels(open_ops("cpu"), [np.zeros((4, 2))], [[]])[0].tolist() == [-1] * 4
    assert frame_labels(open_ops("cpu"), [np.zeros((0, 2))], [[[1]]]) == [None]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_quiet_at_the_ends_is_left_out_even_with_a_click(sign):
    features = sign * np.random.default_rng(0).normal(size=(200, 20))
    features[[10, *range(60, 140)]] += 6
    part = spoken_part(*of_any_features([features], None))
    assert 45 <= part.start <= 60 and 140 <= part.stop <= 155
