"""`tnet.read_corpus` and `tnet.pack`, and the one rule for names."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.sounds import model_for, noise, packed, read, record, write
from tnet.corpus.extractor import FeatureExtractor
from tnet.speech.features import AudioSettings

pytestmark = pytest.mark.usefixtures("folder")


def test_segments_and_their_labels_count_from_the_start_of_the_recording():
    record("talk.wav", noise(1))
    write("data/wav.scp", "talk talk.wav")
    write("data/segments", "late talk 0.5 -1")
    write("data/text", "late good night")
    write("data/utt2spk", "talk ida")
    write("late.ctm", "late 1 0.25 0.25 a")
    (utterance,) = tnet.read_corpus("data", labels="late.ctm")
    assert (utterance.id, utterance.text, utterance.speaker) == ("late", "good night", "ida")
    assert (utterance.recording.id, utterance.recording.duration, utterance.duration) == ("talk", 1, 0.5)
    assert [interval[:3] for interval in utterance.tiers["labels"]] == [(0.75, 1, "a")]


@pytest.mark.parametrize("name", ["ann/a", "a", "a.wav", "./ann/a.WAV", "clips/ann/a.wav", "txt/ann/a"])
def test_one_name_serves_every_flag(name):
    record("clips/ann/a.wav", noise(0.1))
    write("list", f"{name} x")
    write("a.ctm", f"{name} 1 0 0.1 x")
    np.savez("weights.npz", **{name: np.full(8, 2)})
    (utterance,) = tnet.read_corpus("clips", text="list", speakers="list", utterance_labels="list")
    assert utterance.text == utterance.speaker == utterance.label == "x"
    tnet.pack("out.h5", tnet.read_corpus("clips", labels="a.ctm", weights="weights.npz"))
    assert read().classes == ["x"] and read().columns["weights"].tolist() == [2] * 8


def test_another_folder_s_entry_is_not_taken():
    record("clips/a/1.wav", noise(0.1))
    record("clips/a/2.wav", noise(0.1))
    write("list", "b/1 x\na/2 y")
    with pytest.raises(tnet.TnetError, match="no transcript: 'a/1'"):
        tnet.read_corpus("clips", text="list")


def test_audio_in_every_form_packs_as_the_command_does_and_touches_no_file(command, monkeypatch):
    record("a.wav", samples := noise(0.3))
    wanted = packed(command, "a.wav", "--features", "mfcc", target="first.h5")
    model_for(wanted)
    content = Path("a.wav").read_bytes()
    forms = {
        "bytes": content,
        "file": io.BytesIO(content),
        "array": samples,
        "live": iter(np.split(samples, 3)),
    }
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    tnet.pack("out.h5", tnet.read_corpus(forms, sample_rate=16_000), like=tnet.load("net.h5"))
    assert read().names == list(forms) and read().audio == wanted.audio
    np.testing.assert_array_equal(read().features, np.vstack([wanted.features] * 4))


def test_a_live_source_gives_frames_before_it_ends():
    arrivals = iter(np.split(noise(1), 10))
    stream = iter(
        FeatureExtractor(AudioSettings())(tnet.read_corpus(arrivals, sample_rate=16_000).utterances)
    )
    _, blocks = next(stream)
    assert blocks.length is None and len(next(iter(blocks))) == 8 and len(list(arrivals)) == 9


def test_stored_features_are_a_corpus_too():
    tnet.pack("in.h5", {"a": np.ones((2, 3)), "b": np.ones((1, 3))}, transcripts={"a": "one", "b": "two"})
    corpus = tnet.read_corpus("in.h5")
    assert [(item.id, item.text, item.recording) for item in corpus] == [
        ("a", "one", None),
        ("b", "two", None),
    ]
    with pytest.raises(tnet.TnetError, match="this is not audio"):
        tnet.pack("out.h5", corpus, extractor="mfcc")


def test_a_model_that_trains_on_from_arrays_still_takes_sound(command):
    record("a.wav", noise(0.3))
    data = packed(command, "a.wav")
    model_for(data)
    tnet.pack("arrays.h5", {"a": data.features}, labels={"a": np.arange(28) % 3})
    write(
        "r.yaml", "data: {train: arrays.h5, valid: 0}\nnetwork: net.h5\nschedule: {type: constant, epochs: 1}"
    )
    np.testing.assert_array_equal(tnet.train("r.yaml", output="run").features("a.wav"), data.features)
