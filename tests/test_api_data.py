"""Getting data into tnet and out of a model, from Python."""

from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.helpers import layer, make_network
from tests.sounds import noise, packed, read, record, spelt, voice
from tnet.speech.features import AudioSettings

pytestmark = pytest.mark.usefixtures("folder")
FEATURES = {"b": np.arange(6.0).reshape(3, 2), "é": np.zeros((0, 2)), "a": [[1, 2.5]]}


def test_pack():
    texts, speakers = {"a": "e\u0301  x\n", "b": "y", "é": "", "unused": "z"}, dict.fromkeys(FEATURES, "anna")
    labels = {"a": ["x"], "b": np.array(["z", "x", "z"], object), "é": []}
    tnet.pack("out.h5", FEATURES, labels=labels, transcripts=texts, speakers=speakers)
    data = read()
    assert data.features.dtype == np.float32 and data.features.tolist() == [[0, 1], [2, 3], [4, 5], [1, 2.5]]
    assert list(spelt(data).items()) == [("b", "zxz"), ("é", ""), ("a", "x")]
    assert data.transcripts == ["y", "", "é x"] and data.speakers == ["anna"] * 3


def test_a_single_label_stands_for_its_utterance():
    tnet.pack("out.h5", FEATURES, labels={"a": "yes", "b": "no", "é": "no"})
    assert read().classes == ["no", "yes"] and read().columns["labels"].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": {}}, "no utterances"),
        ({"features": [np.ones((1, 2))]}, "features: this is a list"),
        ({"features": {1: np.ones((1, 2))}}, "use strings as keys"),
        ({"features": {"a": [[1], [2, 3]]}}, "'a': this is no array"),
        ({"features": FEATURES | {"c": np.ones((1, 3))}}, r"'c'.*shape \(frames, 2\)"),
        ({"features": {"a": [[0], [1e39]]}}, "'a', frame 1.*no finite float32"),
        ({"labels": {"b": [0, 1], "é": []}}, "'b': 3 frames but 2 labels(?s:.*)'a': no labels"),
        ({"transcripts": {"b": ["two", "words"]}}, "transcripts: utterance 'b' has"),
        ({"speakers": {}}, "speakers: utterance 'b' has None"),
    ],
)
def test_pack_refuses_and_keeps_the_old_file(arguments, message):
    tnet.pack("out.h5", {"old": [[1]]})
    with pytest.raises(tnet.TnetError, match=message):
        tnet.pack("out.h5", **{"features": FEATURES} | arguments)
    assert read().names == ["old"] and list(Path().iterdir()) == [Path("out.h5")]


def listening(audio):
    network = make_network(13, [layer("linear", units=2, name="top"), "softmax"])
    network.audio = audio
    return tnet.Model(network, "cpu", "fp32")


@pytest.mark.parametrize("rate", [16_000, 22_050])
def test_features_are_those_of_the_commands(command, rate):
    whole = np.stack([noise(0.3), noise(0.3, seed=1)], axis=1)
    record("a.wav", whole, rate)
    wanted = packed(command, "a.wav", "--features", "mfcc", "--normalize", "speaker")
    model = listening(wanted.audio)
    for audio in ("a.wav", Path("a.wav"), whole, whole.T / 2**15, (whole.mean(1) / 2**15).tolist()):
        found = model.features(audio, rate)
        np.testing.assert_array_equal(found, wanted.features)
    assert model.features(np.zeros(0), rate).shape == (0, 13)


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        ("missing.wav", None, "missing.wav"),
        ("a.wav", 8000, "its rate is 16000 Hz"),
        (voice(0.1), 8000, "^the samples: sound at 8000 Hz lacks"),
        (voice(0.1), 16, "whole number of Hz"),
        (voice(0.1) * 2**15, 16_000, "^the samples: .*between -1 and 1"),
        ([0, 1, 2], 16_000, "int64 of shape"),
        (voice(0.1), None, "give sample_rate"),
    ],
)
def test_features_refuses(audio, rate, message):
    record("a.wav", voice(0.1))
    with pytest.raises(tnet.TnetError, match=message):
        listening(AudioSettings(kind="mfcc")).features(audio, rate)
    with pytest.raises(tnet.TnetError, match="does not say how"):
        listening(None).features(audio, rate)


def test_parameters_are_the_weights_and_cannot_be_changed():
    model = listening(None)
    found = model.parameters
    assert list(found) == ["top.weights", "top.bias"]
    logits = found["top.weights"].T + found["top.bias"]
    np.testing.assert_allclose(model.forward(np.eye(13), layer="top"), logits, atol=1e-6)
    with pytest.raises(ValueError, match="read-only"):
        found["top.bias"][0] = 1
