"""Live sound, from Python and through a pipe, for the recogniser of tones."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tnet
from tests.helpers import layer, make_network
from tests.inference.decoding.tones import RATE, recognizer, speech, streaming_recognizer
from tests.sounds import record, write
from tnet.formats.networks import write_network

SAID = ["AB BAD", "CAB", "DAD"]


@pytest.fixture(autouse=True)
def model(folder):
    write_network(streaming_recognizer(), Path("final.h5"))
    return tnet.load("final.h5", device="cpu")


def talk(rate=RATE, texts=SAID):
    """Sentences with a second between them. The last tone ends with the sound."""
    sound = np.concatenate([part for text in texts for part in (np.zeros(rate), speech(text, rate))])
    return np.int16(sound[: -rate // 10] * 32767)


def wav(samples, subtype="PCM_16", rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
    return file.getvalue()


def heard(listener, pieces):
    return [result for piece in pieces for result in listener.feed(piece)] + listener.finish()


def finals(results):
    return [result["text"] for result in results if result["final"]]


@pytest.fixture
def pipe(monkeypatch):
    """Puts bytes on standard input."""

    def give(content):
        Path("input").write_bytes(content)
        monkeypatch.setattr(sys, "stdin", files.enter_context(Path("input").open(encoding="utf-8")))  # noqa: SIM115

    with ExitStack() as files:
        yield give


@pytest.mark.parametrize(("rate", "features"), [(RATE, ""), (44_100, ""), (48_000, "snip-edges=false")])
def test_the_results_are_those_of_the_file_however_the_samples_are_cut(rate, features):
    write_network(streaming_recognizer(features), Path("other.h5"))
    model, samples = tnet.load("other.h5", device="cpu"), talk(rate)
    listener = model.listen(rate)
    whole = heard(listener, [samples])
    assert [result["text"] for result in whole[:6]] == ["A", "AB", "AB B", "AB BA", "AB BAD", "AB BAD"]
    assert finals(whole) == SAID and all(("words" in result) == result["final"] for result in whole)
    cuts = np.sort([0, 1, 2, 2, 30, *np.random.default_rng(0).integers(0, len(samples), 60)])
    assert heard(listener, np.split(samples / 32768, cuts)) == whole
    assert heard(listener, [piece.tobytes() for piece in np.split(samples.view(np.uint8), cuts)]) == whole
    (utterance,) = model.recognize(samples, rate)
    assert [tuple(word.values()) for result in whole for word in result.get("words", ())] == [
        (word.label, *(pytest.approx(value, abs=1e-3) for value in (word.start, word.end, word.score)))
        for word in utterance.tiers["words"]
    ]


def test_a_final_result_comes_when_the_pause_has_passed(model):
    samples = np.int16(np.pad(speech("AB"), (0, 2 * RATE)) * 32767)
    for pause, due in ((None, 0.8), (0.3, 0.3)):
        listener = model.listen(RATE, pause=pause)
        (late,) = (
            (first + 160) / RATE - result["end"]
            for first in range(0, len(samples), 160)
            for result in listener.feed(samples[first : first + 160])
            if result["final"]
        )
        assert due < late < due + 0.12
        assert listener.finish() == []


def test_speech_without_a_pause_is_cut_between_words(model):
    text = " ".join(["ABC", "DA"] * 17)
    first, second = finals(heard(model.listen(RATE), [speech(text)]))
    assert f"{first} {second}" == text


def test_the_search_commands_and_keywords_work_live_and_on_files(model, command):
    write("lm.txt", "ab bad\ncab\n")
    write("words.txt", "bad\r\n\r\nDad")
    assert finals(heard(model.listen(RATE, lm="lm.txt"), [talk()])) == SAID
    results = heard(model.listen(RATE, commands=["dad", "ab bad", "cab dad"]), [talk()])
    assert finals(results) == ["AB BAD", "DAD"] and len(results) == 2
    results = heard(model.listen(RATE, keywords=["bad", "dad"]), np.array_split(talk(), 50))
    assert finals(results) == ["BAD", "DAD"]

    record("talk.wav", talk() / 32768)
    command("transcribe", "final.h5", "talk.wav", "hits.ctm", "--keywords", "words.txt")
    lines = [line.split() for line in Path("hits.ctm").read_text().splitlines()]
    assert [(float(line[2]), line[4]) for line in lines] == [(hit["start"], hit["text"]) for hit in results]
    for text in SAID:
        record(f"clips/{text[-3:]}.wav", speech(text))
    assert command("transcribe", "final.h5", "clips", "--commands", "words.txt")[1] == "BAD\nCAB\nDAD DAD\n"


def test_raw_samples_with_an_odd_byte_and_wav_streams_give_the_results_of_python(model, command, pipe):
    samples, expected = talk(), heard(model.listen(RATE), [talk()])
    unknown_length = (
        b"RIFF\0\0\0\0" + wav(samples)[8:36] + b"LIST\3\0\0\0abc\0data\0\0\0\0" + samples.tobytes()
    )
    for content, flags in (
        (samples.tobytes() + b"\1", ["--rate", RATE]),
        (unknown_length, []),
        (wav(np.stack([samples[::-1], samples], 1)), ["--channel", 2, "--rate", RATE]),
    ):
        pipe(content)
        status, out, log = command("transcribe", "final.h5", "-", *flags)
        assert (status, list(map(json.loads, out.splitlines()))) == (0, expected), log
    pipe(wav(talk(44_100), rate=44_100))
    assert finals(map(json.loads, command("transcribe", "final.h5", "-")[1].splitlines())) == SAID
    pipe(b"")
    assert command("transcribe", "final.h5", "-", "--rate", RATE)[:2] == (0, "")


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (bytes(99), ["-"], "--rate 16000"),
        (bytes(99), ["-", "--rate", 8000], "8000 Hz lacks the frequencies"),
        (wav(np.zeros(9)), ["-", "--rate", 48_000], "gives 16000 Hz, not 48000"),
        (wav(np.zeros(9)), ["-", "--channel", 2], "no channel 2"),
        (wav(np.zeros(9))[:30], ["-"], "ends inside its WAV header"),
        (wav(np.zeros(9), "FLOAT"), ["-"], "no 16-bit samples"),
        (b"fLaC" + bytes(99), ["-", "--rate", RATE], "neither WAV nor raw"),
        (b"", ["-", "out.txt"], "go to standard output"),
        (b"", ["-", "--tier", "x"], "leave out --tier"),
        (b"", ["talk.wav", "--rate", RATE], "leave out --rate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_message(refusal, pipe, content, arguments, message):
    pipe(content)
    assert message in refusal("transcribe", "final.h5", *arguments)


def test_what_cannot_listen_is_refused_and_bad_samples_spoil_nothing(model):
    whole = replace(
        recognizer(), layers=make_network(23, ["utterance_mean", layer("linear", units=6), "softmax"]).layers
    )
    for network, reason in (
        (whole, "needs whole utterances"),
        (recognizer("normalize=speaker"), "each speaker"),
    ):
        write_network(network, Path("other.h5"))
        with pytest.raises(tnet.TnetError, match=f"{reason}.*tnet-train streaming"):
            tnet.load("other.h5", device="cpu").listen(RATE)
    listener = model.listen(RATE)
    for bad in (np.full(9, np.nan), np.zeros((9, 2)), "talk.wav"):
        with pytest.raises(tnet.TnetError, match="sample"):
            listener.feed(bad)
    assert finals(heard(listener, [talk()])) == SAID


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_lines_come_at_once_and_ctrl_c_gives_the_last_words():
    words = [
        sys.executable,
        "-m",
        "tnet",
        "transcribe",
        "final.h5",
        "-",
        "--rate",
        str(RATE),
        "--device",
        "cpu",
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, **pipes) as process:
        process.stdin.write(talk(texts=["CAB"]).tobytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["text"] == "C"
        process.send_signal(signal.SIGINT)
        assert finals(map(json.loads, process.stdout)) == ["CAB"]
        assert process.wait() == 0 and b"Traceback" not in process.stderr.read()
