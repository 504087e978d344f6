"""A recogniser's drafts, and reading them back after they were corrected."""

import shutil
from pathlib import Path

import numpy as np
import pympi
import pytest

import tnet
from tests.helpers import ROOT
from tests.inference.decoding.tones import RATE, recognizer, speech
from tests.sounds import packed, record
from tnet.formats.annotations.textgrid import long_form, read_tiers
from tnet.formats.networks import write_network
from tnet.speech.types import Interval, Utterance

SUFFIXES = {"eaf": ".eaf", "textgrid": ".TextGrid", "srt": ".srt", "vtt": ".vtt"}


@pytest.fixture(autouse=True)
def files(folder):
    write_network(recognizer(), Path("final.h5"))
    record("work/new/day 1/talk.wav", np.concatenate([speech("AB BAD"), np.zeros(RATE), speech("CAB")]))


def correct(path):
    """Change the last annotation, and save the file as another program would."""
    if path.suffix == ".eaf":
        file = pympi.Eaf(str(path))
        start, end, _ = file.get_annotation_data_for_tier("text")[-1]
        file.remove_annotation("text", start + 1)
        file.add_annotation("text", start, end, "DAB")
        path.unlink()
        file.to_file(str(path))
    elif path.suffix == ".TextGrid":
        tiers = read_tiers(path)
        tiers["text"] = [own._replace(label=own.label.replace("CAB", "DAB")) for own in tiers["text"]]
        path.write_text(long_form(tiers, tiers["text"][-1].end), "utf-16")
    else:
        path.write_text(path.read_text("utf-8").replace("CAB", "DAB"), "utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("form", SUFFIXES)
def test_a_corrected_draft_is_kept_and_packed(command, refusal, form):
    arguments, draft = (
        ("transcribe", "final.h5", "work/new", f"{form}:work/drafts"),
        f"day 1/talk{SUFFIXES[form]}",
    )
    assert command(*arguments)[0] == command(*arguments)[0] == 0
    assert packed(command, "work/drafts").model_labelled == [True, True]
    correct(Path("work/drafts", draft))
    corrected = Path("work/drafts", draft).read_bytes()
    assert "would replace" in refusal(*arguments) and Path("work/drafts", draft).read_bytes() == corrected
    shutil.move("work", "moved")
    data = packed(command, "moved/drafts")
    assert (data.transcripts, data.model_labelled) == (["AB BAD", "DAB"], [True, False])
    assert not data.speakers
    shutil.copy(Path("moved/drafts", draft), Path("moved/new", draft))
    assert packed(command, "moved/new").model_labelled == [True, False]
    shutil.rmtree("moved/new")
    assert "no recording lies beside" in refusal("pack", "moved/drafts", "out.h5")


def test_a_draft_is_cut_at_pauses_and_marks_doubtful_words():
    words = [Interval(0.1, 0.4, "a", 0.99), Interval(0.6, 1, "b", 0.3), Interval(2, 2.4, "c", 0.9)]
    words += [Interval(at, at + 0.9 - 0.2 * (at == 12), "d", 1) for at in range(4, 24)]
    tnet.write([Utterance("u", end=24, tiers={"words": words}, model_labelled=True)], "u.eaf")
    draft = pympi.Eaf("u.eaf")
    assert list(draft.tiers) == ["text", "words", "doubtful"]
    assert draft.get_annotation_data_for_tier("doubtful") == [(600, 1000, "b")]
    stretches = [own[:2] for own in draft.get_annotation_data_for_tier("text")]
    assert stretches == [(0, 1250), (1750, 2650), (3750, 12_850), (12_850, 23_900)]


@pytest.mark.parametrize("form", ["eaf", "srt"])
def test_a_draft_remembers_its_channel(command, form):
    record("call.wav", np.stack([speech("AB BAD"), speech("CAB DA")], axis=1))
    assert command("transcribe", "final.h5", "call.wav", f"{form}:drafts", "--channel", 2)[0] == 0
    assert [(own.channel, own.text) for own in tnet.read_corpus("drafts")] == [(2, "CAB DA")]


def test_subtitles_that_people_wrote_are_not_taken_for_a_draft_of_that_name(command):
    assert command("transcribe", "final.h5", "work/new", "talk.srt")[0] == 0
    Path("work/new/day 1/talk.srt").write_text("1\n00:00:00,000 --> 00:00:01,400\nAB BAD\n", "utf-8")
    assert [own.model_labelled for own in tnet.read_corpus("work/new")] == [False]
    assert tnet.score("final.h5", "work/new", device="cpu").word_error_rate == 0


@pytest.mark.parametrize("name", ["talk.eaf", "talk.srt"])
def test_stored_drafts_of_version_1(name):
    shutil.copytree(ROOT / "tests/stored/drafts_v1", "drafts")
    record("talk.wav", np.zeros(3 * RATE))
    corpus = tnet.read_corpus(f"drafts/{name}")
    assert [(own.text, own.model_labelled) for own in corpus] == [("één", True), ("three", False)]
