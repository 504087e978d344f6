"""A hand-made recogniser hears a tone for item unit, and silence as the blank."""

import json
import pickle
import re
import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pysubs2
import pytest

import tnet
from tests.helpers import layer, make_network
from tests.inference.decoding.tones import RATE, recognizer, speech
from tests.sounds import packed, record, write
from tnet.base.memory import REUSED_BYTES
from tnet.formats.annotations.textgrid import long_form, read_tiers
from tnet.formats.networks import write_network
from tnet.inference import windows
from tnet.speech import stream
from tnet.speech.types import Interval
from tnet.speech.units import SPACE

SAID = "AB BAD CAB"


def needing_whole_utterances(network):
    front = make_network(23, [layer("residual", layers=["utterance_mean"], scale=0)])
    return replace(network, layers=[*front.layers, *network.layers])


@pytest.fixture(autouse=True)
def files(folder):
    write_network(recognizer(), Path("final.h5"))
    record("my talk.wav", speech(SAID))


@pytest.fixture
def transcribe(command):
    def run(*arguments):
        status, out, log = command("transcribe", "final.h5", *arguments)
        assert status == 0, log
        return out or Path(arguments[1]).read_text()

    return run


def test_every_output_has_the_words_at_their_times(transcribe):
    assert transcribe("my talk.wav") == transcribe("my talk.wav", "out.TXT") == f"my_talk {SAID}\n"
    (found,) = json.loads(transcribe("my talk.wav", "out.json"))
    assert (found["name"], found["text"]) == ("my talk", SAID)
    times = [(item["start"], item["end"]) for item in found["words"]]
    np.testing.assert_allclose(times, [(0.1, 0.4), (0.7, 1.2), (1.5, 2.0)], atol=0.025)
    for line, word in zip(transcribe("my talk.wav", "out.ctm").splitlines(), found["words"], strict=True):
        length = word["end"] - word["start"]
        assert line == f"my_talk 1 {word['start']:.3f} {length:.3f} {word['word']} {word['confidence']:.3f}"
    assert re.fullmatch(
        rf"1\n00:00:00,\d+ --> 00:00:01,99\d\n{SAID}\n\n", transcribe("my talk.wav", "out.srt")
    )
    assert re.fullmatch(
        rf"WEBVTT\n\n1\n00:00:00\.\d+ --> \S+\n{SAID}\n\n", transcribe("my talk.wav", "out.vtt")
    )


def test_a_folder_and_its_archive_with_silence_and_an_empty_recording(transcribe, command):
    for name, sound in {"a": speech("DAD"), "b": np.zeros(RATE), "c": np.zeros(9), "d": speech("A")}.items():
        record(f"clips/{name}.wav", sound)
    packed(command, "clips", "--like", "final.h5")
    write("lm.txt", "dad\na cab\n")
    for flags in ([], ["--lm", "lm.txt"]):
        assert transcribe("clips", *flags) == transcribe("out.h5", *flags) == "a DAD\nb\nc\nd A\n"
    assert [item["text"] for item in json.loads(transcribe("clips", "out.json"))] == ["DAD", "", "", "A"]


def test_each_speakers_words_go_with_their_channel_alone(transcribe):
    record("call.wav", np.stack([speech("AB BAD"), speech("CAB DA")], axis=1))
    write("data/wav.scp", "left call.wav\nright call.wav\n")
    write("data/reco2file_and_channel", "left call A\nright call B\n")
    assert transcribe("data") == "left AB BAD\nright CAB DA\n"
    lines = [line.split() for line in transcribe("data", "out.ctm").splitlines()]
    assert {line[0] for line in lines} == {"call"}
    assert [(item[1], item[4]) for item in lines] == [("1", "AB"), ("1", "BAD"), ("2", "CAB"), ("2", "DA")]
    assert transcribe("call.wav", "--channel", "2") == "call CAB DA\n"


def test_every_timed_output_of_segments_counts_from_the_start_of_the_recording(transcribe):
    stretches = [{"offset": 1.4, "duration": 0.7}, {"offset": 0, "duration": 0.5}]
    write(
        "parts.jsonl", "\n".join(json.dumps({"audio_filepath": "my talk.wav"} | item) for item in stretches)
    )
    cues = re.findall(r":(\d\d,\d+) --> .*\n(.*)", transcribe("parts.jsonl", "out.srt"))
    assert [text for _, text in cues] == ["AB", "CAB"]
    assert float(cues[1][0].replace(",", ".")) == pytest.approx(1.5, abs=0.025)
    lines = [line.split() for line in transcribe("parts.jsonl", "out.ctm").splitlines()]
    assert [(line[0], round(float(line[2]), 1), line[4]) for line in lines] == [
        ("my_talk", 0.1, "AB"),
        ("my_talk", 1.5, "CAB"),
    ]
    late, _ = json.loads(transcribe("parts.jsonl", "out.json"))
    assert (late["recording"], late["words"][0]["start"]) == ("my talk", float(lines[1][2]))
    transcribe("parts.jsonl", "out.TextGrid")
    grid = read_tiers(Path("out.TextGrid"))["words"]
    assert [(round(word.start, 1), word.label) for word in grid if word.label] == [(0.1, "AB"), (1.5, "CAB")]
    assert grid[-1].end == 2.1


def test_tiers_cut_a_recording_for_every_command(transcribe, command, refusal):
    tiers = {
        "ann": [Interval(1.4, 2.1, "Cab!")],
        "bo": [Interval(0, 0.5, "ab")],
        "notes": [Interval(0, 2, "x")],
    }
    write("my talk.TextGrid", long_form(tiers, 2.1))
    flags = "--tier", "[ab]*"
    assert (
        transcribe("my talk.wav", *flags)
        == "my_talk-bo-0000000-0000500 AB\nmy_talk-ann-0001400-0002100 CAB\n"
    )
    data = packed(command, "my talk.wav", *flags)
    assert (data.speakers, data.transcripts) == (["bo", "ann"], ["ab", "Cab!"])
    assert json.loads(command("info", "my talk.wav", "--json", *flags)[1])["seconds"] == 1.2
    assert command("score", "final.h5", "my talk.wav", *flags)[1].startswith("word error rate 0.00%, words 2")
    message = refusal("transcribe", "final.h5", "my talk.wav", "--tier", "cy")
    assert re.findall(r"\n  '(\w+)'", message) == ["ann", "bo", "notes"]


@pytest.mark.parametrize(("name", "output"), [("transcribe", "out.txt"), ("forward", "out.npz")])
def test_bad_recordings_are_named_together_or_skipped(command, refusal, name, output):
    record("clips/a.wav", speech("A"))
    write("clips/y.wav", ""), write("clips/z.wav", "no sound")
    message = refusal(name, "final.h5", "clips", output)
    assert "y.wav" in message and "z.wav" in message and not Path(output).exists()
    status, _, log = command(name, "final.h5", "clips", output, "--skip-unreadable")
    assert status == 0 and "z.wav" in log and Path(output).exists()


def test_subtitles_of_a_script_without_spaces_keep_the_limits_and_the_times(transcribe):
    write_network(recognizer(symbols=("\u4eca", "\u5929", SPACE, "\u6c14", "\u597d")), Path("final.h5"))
    record("long.wav", np.concatenate([speech("ABCD" * 25), np.zeros(10 * RATE), speech("DCB")]))
    cues = pysubs2.SSAFile.from_string(transcribe("long.wav", "out.srt"))
    assert "".join(cue.text for cue in cues) == "".join(transcribe("long.wav").split()[1:])
    assert max(cue.duration for cue in cues) <= 7000 and max(len(cue.text) for cue in cues) <= 42
    assert len(cues[-1].text) == 3 and cues[-1].start == pytest.approx(30_200, abs=25)


def test_times_do_not_drift_where_10_ms_is_no_whole_number_of_samples(transcribe):
    write_network(recognizer("sample-frequency=22050", 22050), Path("final.h5"))
    record("late.wav", np.concatenate([np.zeros(40 * 22050), speech("AB", 22050)[:-2205]]), 22050)
    ((word,),) = (item["words"] for item in json.loads(transcribe("late.wav", "out.json")))
    assert word["start"] == pytest.approx(40.1, abs=0.025) and 40.37 < word["end"] <= 40.4


@pytest.mark.parametrize(("flags", "in_windows"), [([], False), ([], True), (["--lm", "lm.txt"], True)])
def test_a_long_recording_loses_no_word_and_its_subtitles_are_readable(
    transcribe, monkeypatch, flags, in_windows
):
    monkeypatch.setattr(stream, "BLOCKS_IN_MEMORY", 2)
    monkeypatch.setattr(windows, "RECOGNIZER_SECONDS", (2, 0.35))
    if in_windows:
        write_network(needing_whole_utterances(recognizer()), Path("final.h5"))
    words = np.random.default_rng(0).choice(["ADD", "A", "CAB", "BAD"], 60).tolist()
    record("clips/long.wav", speech(" ".join(words)))
    record("clips/short.wav", speech("A CAB"))
    write("lm.txt", "add a\ncab\nbad\n")
    assert transcribe("clips", *flags) == f"long {' '.join(words)}\nshort A CAB\n"
    cues = [
        item.split("\n")[2:] for item in transcribe("clips/long.wav", "out.srt", *flags).strip().split("\n\n")
    ]
    assert " ".join(line for cue in cues for line in cue).split() == words
    assert len(cues) > 5 and all(len(cue) <= 2 and max(map(len, cue)) <= 42 for cue in cues)


def test_memory_does_not_grow_with_the_recording(transcribe, monkeypatch):
    write_network(recognizer("num-mel-bins=80"), Path("final.h5"))
    monkeypatch.setattr(stream, "BLOCKS_IN_MEMORY", 2)
    monkeypatch.setattr("tnet.speech.frames.GROUP_FRAMES", 1000)
    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", lambda _, new=tempfile.TemporaryFile: new())
    peaks = []
    for seconds in (50, 50, 200):  # the first run also imports and compiles
        record("long.wav", np.zeros(seconds * RATE, np.int16))
        tracemalloc.start()
        transcribe("long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 150 * 100 * 80 * 4 / 2
    assert peaks[2] < REUSED_BYTES  # an array of that size in each run would hide the growth


def test_scores_by_speaker_with_confusions(command):
    for name, text in {"a": "AB BAD CAB", "b": "DAD A", "c": "A"}.items():
        record(f"data/{name}.wav", speech(text))
    write("data/wav.scp", "".join(f"{name} data/{name}.wav\n" for name in "abc"))
    write("data/text", "a\tAb, dab cab.\n\nb dad a cab\nc\n")
    write("data/utt2spk", "a anna\nb ben\nc ben\n")
    packed(command, "data", "--like", "final.h5")
    figures = json.loads(command("score", "final.h5", "out.h5", "--json")[1])
    assert figures == json.loads(command("score", "final.h5", "data", "--json")[1])
    assert [figures[key] for key in ("substitutions", "deletions", "insertions")] == [1, 1, 1]
    assert (figures["word_error_rate"], figures["character_error_rate"]) == (3 / 6, 7 / 19)
    rates = [(item["name"], item["word_error_rate"]) for item in figures["speakers"]]
    assert rates == [("ben", 2 / 3), ("anna", 1 / 3)]
    assert {"said": "dab", "answer": "bad", "times": 1} in figures["confusions"]
    write("lm.txt", "ab dab cab\ndad a\n")
    write("more.dict", "dab bad\n")
    text = command("score", "final.h5", "out.h5", "--lm", "lm.txt", "--lexicon", "more.dict")[1]
    assert text.startswith("word error rate 33.33%, words 6, substitutions 0,") and "cab -> ***" in text


def test_python_takes_files_and_samples_and_sees_a_changed_language_model():
    model = tnet.load("final.h5", device="cpu")
    assert model.transcribe("my talk.wav") == model.transcribe(speech(SAID, 22050), 22050) == SAID
    assert model.transcribe(np.zeros(0), RATE) == ""
    write("lm.txt", "ab cab\n")
    assert "BAD" not in model.transcribe("my talk.wav", lm="lm.txt", closed_vocabulary=True)
    assert model.transcribe("my talk.wav", lm="lm.txt") == SAID
    write("lm.txt", "ab cab\nbad\n")
    assert model.transcribe("my talk.wav", lm=Path("lm.txt"), closed_vocabulary=True) == SAID
    assert pickle.loads(pickle.dumps(model)).transcribe("my talk.wav") == SAID


def test_mistakes(refusal, command):
    write("lm.txt", "ab\n")
    write_network(make_network(23, [layer("linear", units=3), "softmax"]), Path("frames.h5"))
    write_network(replace(recognizer(), audio=None), Path("deaf.h5"))
    for name in "ab":
        record(f"clips/{name}.wav", speech("A"))
    packed(command, "clips")
    packed(command, "clips", "--features", "fbank,low-freq=90", target="other.h5")
    for arguments, message in [
        ("transcribe frames.h5 clips", "frames.h5: this network is no recogniser"),
        ("transcribe deaf.h5 clips", "does not say how its features"),
        ("transcribe final.h5 other.h5", "tnet-pack --like"),
        ("transcribe final.h5 clips out.doc", "end it in one of .txt"),
        ("transcribe final.h5 clips out.srt", "for one recording"),
        ("transcribe final.h5 out.h5 out.srt", "for one recording"),
        ("transcribe final.h5 clips lm.txt --lm lm.txt", "lm.txt"),
        ("transcribe final.h5 clips --lm absent.txt", "absent.txt: No such file"),
        ("score final.h5 out.h5", "no transcripts"),
        ("score frames.h5 out.h5 --lm lm.txt", "no recogniser"),
    ]:
        assert message in refusal(*arguments.split())
    assert Path("lm.txt").read_text() == "ab\n" and not Path("out.srt").exists()
