"""Transcripts that a recogniser writes: making them, storing them, and keeping them out of validation."""

import json
import logging
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.helpers import layer, make_network, write_archive
from tests.sounds import packed, read, record, write
from tnet.formats.networks import write_network
from tnet.inference.model_labels import least_confidence, stretches
from tnet.speech.features import AudioSettings
from tnet.speech.types import Interval, Utterance
from tnet.speech.units import BLANK, SPACE, Units
from tnet.training.assembly import assemble
from tnet.training.recipe.settings import load_recipe

PITCHES = {" ": [300], "a": [1200], "b": [4000], "?": [1200, 4000], "_": []}  # ? is as much a as b
RATE = 16_000


def tones(text):
    """Give a fifth of a second for each sign."""
    times = np.arange(RATE // 5) / RATE
    waves = (sum((np.sin(2 * np.pi * pitch * times) for pitch in PITCHES[sign]), 0 * times) for sign in text)
    return 0.3 * np.concatenate([wave * np.hanning(len(wave)) for wave in waves])


@pytest.fixture
def teacher(folder):
    """A recogniser of the tones, which is sure of a frame unless two letters sound in it."""
    network = make_network(12, [layer("linear", units=3), "sigmoid", layer("linear", units=4), "softmax"])
    network.audio = AudioSettings(num_mel_bins=12)
    network.units = Units(type="characters", symbols=[BLANK, SPACE, "a", "b"])
    write_network(network, Path("blank.h5"))
    bins = [tnet.load("blank.h5").features(tones(sign), RATE)[10].argmax() for sign in " ab"]
    weights, bias, last_weights, last_bias = (parameter.value for parameter in network.parameters())
    weights[:], bias[:] = 20 * np.eye(12)[bins], -20 * 18
    last_weights[:], last_bias[:] = 20 * np.eye(4)[:, 1:], [10, 0, 0, 0]
    write_network(network, Path("teacher.h5"))
    return "teacher.h5"


def test_short_recordings_are_labelled_whole_or_left_out(command, teacher):
    for name, text in {"doubted": "_?_?_", "own": "_ab_", "silent": "___", "sure": "_ab ba_"}.items():
        record(f"more/{name}.wav", tones(text))
    write("more/own.txt", "Its own words.")
    status, _, log = command("pack", "more", "out.h5", "--label-with", teacher)
    data = read()
    assert status == 0 and "as 1 model-labelled utterance(s)" in log
    assert (data.names, data.transcripts) == (["own", "sure"], ["Its own words.", "ab ba"])
    assert data.model_labelled == [False, True] and data.features.shape[1] == 12
    assert "1 of 2 are model-labelled" in command("info", "out.h5")[1]
    assert packed(command, "out.h5", target="again.h5").model_labelled == [False, True]
    with pytest.raises(tnet.TnetError, match=r"3 utterance\(s\) have no transcript"):
        tnet.pack("partly.h5", tnet.read_corpus("more", keep_unlabelled=True))
    write("text", "own ab\nsure ab ba\n")
    assert not packed(command, "out.h5", "--text", "text", target="corrected.h5").model_labelled


def test_a_long_recording_is_cut_at_its_pauses(teacher):
    sentence, gap = "ab ba ab ba ab __", "_" * 15
    record("talk.wav", tones(sentence * 9 + gap + "?_?_? " + gap + sentence))
    corpus = tnet.read_corpus("talk.wav")
    tnet.pack("out.h5", corpus, label_with=tnet.load(teacher), extractor="fbank,num-mel-bins=30")
    data = read()
    assert " ".join(data.transcripts) == " ".join(["ab ba ab ba ab"] * 10) and data.features.shape[1] == 30
    assert set(data.recordings) == {"talk"} and all(data.model_labelled)
    assert all(250 < length <= 1500 for length in np.diff(data.offsets))
    tnet.pack("own.h5", corpus, label_with=teacher)
    assert [heard.text for heard in tnet.load(teacher).recognize("own.h5")] == data.transcripts


def test_the_search_and_like_apply(command, teacher):
    record("more/one.wav", tones("_ab ba_"))
    write("words.dict", "hello ab\nworld ba\n")
    write("lm.txt", "hello world\n")
    packed(command, "more", target="train.h5")
    flags = "--label-with", teacher, "--like", "train.h5", "--lm", "lm.txt", "--lexicon", "words.dict"
    data = packed(command, "more", *flags)
    assert data.transcripts == ["hello world"] and data.features.shape[1] == 23


def test_what_cannot_be_labelled_is_refused(command, refusal, teacher):
    record("more/one.wav", tones("_?_"))
    assert "is sure of nothing here" in refusal("pack", "more", "out.h5", "--label-with", teacher)
    assert not Path("out.h5").exists()
    assert "teacher.h5" in refusal("pack", "more", teacher, "--label-with", teacher)
    packed(command, "more", target="features.h5")
    assert "not audio" in refusal("pack", "features.h5", "out.h5", "--label-with", teacher)
    with pytest.raises(tnet.TnetError, match="there is no --label-with; leave out --lm"):
        tnet.pack("out.h5", tnet.read_corpus("more"), lm="lm.txt")


def test_scores_leave_model_labels_out_or_say_so(command, teacher):
    record("more/one.wav", tones("_ab ba_"))
    packed(command, "more", "--label-with", teacher)
    assert "all transcripts are model-labelled" in command("score", teacher, "out.h5")[1]
    record("more/two.wav", tones("_ab_"))
    write("text", "two ba\n")
    packed(command, "more", "--label-with", teacher, "--text", "text")
    _, text, log = command("score", teacher, "out.h5", "--json")
    figures = json.loads(text)
    assert (figures["word_error_rate"], figures["model_labelled"]) == (1, 1) and "left out" in log


def test_a_speech_without_spaces_is_cut_between_its_characters():
    characters = [Interval(at / 4, at / 4 + 0.1, chr(0x4E00 + at)) for at in range(160)]
    word = Interval(0, characters[-1].end, "".join(item.label for item in characters), 0.9**160)
    found = list(stretches(Utterance("talk", end=40), {"words": [word], "characters": characters}))
    assert "".join(stretch.text for stretch in found) == word.label
    assert all(stretch.duration <= 15 and stretch.score == pytest.approx(0.9) for stretch in found)
    assert all(before.end <= after.start for before, after in pairwise(found))


@pytest.mark.parametrize(
    ("speech", "nonsense", "least", "most"), [(0.95, 0.7, 0.8, 1), (0.6, 0.52, 0.4, 0.9), (0.7, 0.7, 0, 0)]
)
def test_the_threshold_suits_the_recogniser(speech, nonsense, least, most):
    random = np.random.default_rng(0)
    heard, backwards = random.normal(speech, 0.05, 300), random.normal(nonsense, 0.05, 100)
    threshold = least_confidence(heard, backwards)
    assert least <= (heard >= threshold).mean() <= most and (backwards >= threshold).mean() < 0.25


def archive(name, speakers, recordings=None, by_model=False):
    count = len(speakers)
    return str(
        write_archive(
            f"{name}.h5",
            features=np.random.default_rng(count).normal(size=(10 * count, 2)),
            offsets=10 * np.arange(count + 1),
            names=[f"{name}{number}" for number in range(count)],
            transcripts=["ab"] * count,
            speakers=list(speakers),
            recordings=list(recordings or [""] * count),
            model_labelled=np.broadcast_to(by_model, count),
        )
    )


def split(train, valid):
    recipe = {"data": {"train": train, "valid": valid}, "objective": "ctc", "network": ["linear", "softmax"]}
    return assemble(load_recipe(recipe)).datasets


def test_a_fraction_is_drawn_from_the_other_transcripts_alone(folder):
    people = archive("people", "aabbccdd")
    train, valid = split([archive("model", "abcdeeeeeeee", by_model=True), people], 0.25)
    assert valid.listed("names") == split(people, 0.25)[1].listed("names")
    assert set(train.listed("speakers")) == set("abcde") - set(valid.listed("speakers"))
    assert len(train.places) == 6 + 11


def test_one_speaker_keeps_all_but_the_held_out_recordings(folder):
    people, model = archive("people", "aaaa", "pqrs"), archive("model", "aaaaa", "pqrst", by_model=True)
    train, valid = split([people, model], 0.25)
    assert set(train.listed("recordings")) == set("pqrst") - set(valid.listed("recordings"))
    assert split(model, people)[0].listed("recordings") == ["t"]


def test_a_partly_corrected_recording_is_trained_on(folder, caplog):
    mixed = archive("mixed", "a" * 8, "p" * 8, by_model=[True, False] * 4)
    train, valid = split(mixed, 0.25)
    assert (len(train.places), valid.listed("model_labelled")) == (7, [False])
    with caplog.at_level(logging.WARNING):
        assert split(archive("people", "bb"), mixed)[1].listed("model_labelled") == [False] * 4
    assert "leaves out the 4 model-labelled" in caplog.text


def test_model_labels_alone_are_no_validation(folder):
    model = archive("model", "abcd", by_model=True)
    with pytest.raises(tnet.TnetError, match=r"model\.h5: its transcripts are model-labelled"):
        split(archive("people", "ef"), model)
    with pytest.raises(tnet.TnetError, match="all transcripts are model-labelled"):
        split(model, 0.25)
    assert len(split(model, 0)[0].places) == 4


def test_the_mark_may_begin_late_in_a_long_archive(command, folder):
    marks = np.arange(4000) == 3900
    archive("late", "a" * 4000, by_model=marks)
    assert packed(command, "late.h5").model_labelled == marks.tolist()


def test_the_segments_of_a_long_recording_keep_their_features(command, folder):
    record("talk.wav", np.random.default_rng(0).normal(0, 0.1, 12 * RATE))
    write("data/wav.scp", "talk talk.wav\n")
    write("data/segments", "".join(f"part{at:02} talk {at % 2} {10 + at % 2}\n" for at in range(60)))
    parts = [rows for _, rows in packed(command, "data", "--features", "fbank,num-mel-bins=80").each()]
    assert len(parts) == 60 and all(np.array_equal(rows, parts[at % 2]) for at, rows in enumerate(parts))
