"""Whatever a command does, a few lines of Python do."""

import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.helpers import layer, make_network
from tests.inference.decoding.tones import RATE, recognizer, speech
from tests.sounds import record, write
from tnet.formats.annotations.textgrid import read_tiers
from tnet.formats.networks import write_network

TEXTS = {"a": "AB BAD", "b": "CAB"}


@pytest.fixture
def model(folder):
    for name, text in TEXTS.items():
        record(f"clips/{name}.wav", speech(text))
    write_network(recognizer(), Path("final.h5"))
    return tnet.load("final.h5", device="cpu")


@pytest.fixture
def frames(model):
    """Tells the tones frame by frame."""
    write_network(replace(recognizer(), units=None, classes=[*"abscd", "sil"]), Path("frames.h5"))
    return tnet.load("frames.h5", device="cpu")


@pytest.fixture
def classifier(model):
    network = make_network(23, ["statistics_pool", layer("linear", units=4, name="vector"), "softmax"])
    write_network(replace(network, audio=recognizer().audio, classes=list("wxyz")), Path("classes.h5"))
    return tnet.load("classes.h5", device="cpu")


def test_recognize_takes_every_form_of_audio_and_gives_times_and_scores(model):
    corpus, sound = tnet.read_corpus("clips"), Path("clips/b.wav").read_bytes()
    for source in (corpus, "clips", list(corpus), ["clips/a.wav", Path("clips/b.wav")]):
        assert {utterance.id: utterance.text for utterance in model.recognize(source)} == TEXTS
    found = model.recognize(
        [sound, io.BytesIO(sound), speech("CAB")], RATE, boost=["cab"], beam=20, lm_weight=1
    )
    assert [utterance.id for utterance in found] == ["0", "1", "2"]
    for (word,) in (utterance.tiers["words"] for utterance in found):
        assert (
            word.label == "CAB" and word[:2] == pytest.approx((0.1, 0.6), abs=0.025) and 0.5 < word.score <= 1
        )


@pytest.mark.parametrize(
    ("name", "file", "call", "outputs"),
    [
        ("transcribe", "final.h5", "recognize", "x.txt x.ctm x.json srt:x textgrid:x"),
        ("forward", "frames.h5", "segment", "x.ctm x.rttm x.segments audacity:x textgrid:x"),
        ("forward", "frames.h5", "predict", "ark:x.ark htk:x"),
        ("forward", "classes.h5", "classify", "x.csv x.tsv"),
        ("forward", "classes.h5", "predict", "ark:x.ark"),
    ],
)
def test_write_gives_the_files_of_the_commands(frames, classifier, command, name, file, call, outputs):
    def taken():
        files = [*Path().glob("x.*"), *Path().glob("x/*")]
        found = {path: path.read_bytes() for path in files}
        for path in files:
            path.unlink()
        return found

    results = getattr(tnet.load(file, device="cpu"), call)("clips")
    for output in outputs.split():
        assert command(name, file, "clips", output)[0] == 0
        wanted = taken()
        tnet.write(results, output)
        assert taken() == wanted != {}


def test_embeddings_are_kaldi_vectors_that_can_be_read_back(classifier):
    record("clips/empty.wav", np.zeros(9))
    tnet.forward(classifier, "clips", "ark:x.ark", layer="vector")
    assert Path("x.ark").read_bytes().startswith(b"a \0BFV \x04\x04\0\0\0")
    facts = tnet.info("ark:x.ark")
    assert (facts.utterances, facts.frames, facts.width) == (2, 2, 4)
    assert classifier.predict("clips", layer="vector")["a"].shape == (4,)


def test_score_has_the_figures_of_the_command(model, command):
    write("clips/a.txt", "ab dab"), write("clips/b.txt", "cab")
    scores = tnet.score(model, tnet.read_corpus("clips"))
    assert scores.word_error_rate == 1 / 3 and f"{scores}\n" == command("score", "final.h5", "clips")[1]
    assert scores.as_dict() == json.loads(command("score", "final.h5", "clips", "--json")[1])
    assert str(pickle.loads(pickle.dumps(scores))) == str(scores)


def test_a_frame_classifier_is_scored_on_a_labelled_corpus(frames):
    tnet.write(frames.segment("clips", penalty=0), "own.ctm")
    scores = tnet.score(frames, tnet.read_corpus("clips", labels="own.ctm"), penalty=0)
    assert (scores.accuracy, scores.phone_error_rate) == (1, 0)


def test_convert_and_info(model):
    tnet.convert("final.h5", "cut.h5", layer="linear1")
    assert [entry["type"] for entry in tnet.info("cut.h5").layers] == ["linear"]
    assert tnet.info(tnet.read_corpus("clips")).seconds == 2


def test_speakers_who_talk_at_once_get_tiers_of_their_own(model):
    whole = tnet.read_corpus("clips/a.wav").utterances[0]
    turns = [("ann", 0.1, 0.6), ("bo", 0.4, 0.9), ("ann", 0.5, 0.7), ("ann", 0.8, 1)]
    spoken = [
        replace(
            whole,
            id=str(start),
            start=start,
            end=end,
            speaker=name,
            tiers={"words": [tnet.Interval(start, end, "x")]},
        )
        for name, start, end in turns
    ]
    tnet.write(spoken, "a.TextGrid")
    tiers = read_tiers(Path("a.TextGrid"))
    assert {name: [word.start for word in tier if word.label] for name, tier in tiers.items()} == {
        "ann - words": [0.1, 0.8],
        "bo - words": [0.4],
        "ann 2 - words": [0.5],
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.transcribe(speech("A")), "give sample_rate"),
        (lambda model: model.recognize([speech("A")]), "give sample_rate"),
        (lambda model: model.transcribe(speech("A"), "16000"), "whole number of Hz"),
        (lambda model: model.recognize("clips", bean=3), "did you mean 'beam'"),
        (lambda model: model.recognize("clips", beam="wide"), "beam: "),
        (lambda model: model.recognize("clips", boost=3), "boost: "),
        (lambda model: model.recognize(tnet.read_corpus("clips"), channel=1), "read already"),
        (lambda model: model.classify("clips"), "statistics_pool"),
        (lambda model: model.save(None), "no path"),
        (lambda model: tnet.write(["AB"], "x.txt"), "no utterances"),
        (lambda model: tnet.write(model.recognize("clips"), "x.doc"), "end it in one of"),
        (lambda model: tnet.write(model.recognize("clips"), "clips/a.wav"), "end it in one of"),
        (lambda model: tnet.write(model.recognize({"\udce9": "clips/a.wav"}), "x.txt"), "cannot be written"),
        (lambda model: tnet.pack("b.h5", {"u": np.zeros((3, 2))}, transcripts={"u": "caf\udce9"}), "caf"),
        (lambda model: tnet.score(model, "clips"), "no transcript"),
        (lambda model: tnet.score(model, "clips", pad=1), "leave out --pad"),
    ],
)
def test_mistakes_raise_tnet_errors(model, call, message):
    with pytest.raises(tnet.TnetError, match=message):
        call(model)
