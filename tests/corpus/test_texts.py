"""Transcripts come into an archive from every kind of source."""

import gzip
import json

import numpy as np
import pytest

from tests.sounds import noise, packed, record, write

pytestmark = pytest.mark.usefixtures("folder")


def said(command, *arguments):
    data = packed(command, *arguments)
    return dict(zip(data.names, data.transcripts, strict=True))


def clips(*names):
    for seed, name in enumerate(names):
        record(name, noise(0.1, seed))


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def features(command, samples):
    record("expected.wav", samples)
    return packed(command, "expected.wav", target="expected.h5").features


@pytest.mark.parametrize(
    ("source", "sound", "names"),
    [("data", "sound", "a b c"), ("data/wav.scp", "data", "a b c"), ("data", "data", "a b c")],
)
def test_a_data_directory_brings_its_text(command, source, sound, names):
    clips(*(f"{sound}/{name}.wav" for name in ("ann/1", "ann/2", "bo/1")))
    write("data/wav.scp", f"a {sound}/ann/1.wav\nb {sound}/ann/2.wav\nc {sound}/bo/1.wav")
    write("data/utt2spk", "a x\nb y\nc y")
    write("data/text", "\ufeffa\tHello,  wörld!\r\n\r\nb\r\n \r\nc one\ttwo\r\nunused words")
    data = packed(command, source)
    assert data.names == names.split() and data.speakers == list("xyy")
    assert data.transcripts == ["Hello, wörld!", "", "one two"]


def test_a_key_counts_before_a_file_name(command):
    clips("data/1.wav", "data/2.wav")
    write("data/wav.scp", "2 data/1.wav\n1 data/2.wav")
    write("data/text", "1 second\n2 first")
    assert said(command, "data") == said(command, "data", "--text=data/text") == {"1": "second", "2": "first"}


def test_files_beside_the_recordings_and_librispeech(command):
    clips("c/a/1.wav", "c/b/1.wav", "c/my take.v2.wav", "c/sa1.wav", "c/n.wav", "c/19/198/19-198-0.flac")
    write("c/a/1.txt", "two\r\nlines\r\n")
    write("c/b/1.lab", "naïve".encode("utf-16"))
    write("c/my take.v2.TXT", "")
    write("c/sa1.txt", "0 46797 She had your suit.")
    write("c/n.txt", "0 7 agents")
    write("c/19/198/19-198.trans.txt", "19-198-0 CHAPTER ONE\n")
    assert said(command, "c", "--text", "c") == {
        "a/1": "two lines",
        "b/1": "naïve",
        "my take.v2": "",
        "sa1": "She had your suit.",
        "n": "0 7 agents",
        "19/198/19-198-0": "CHAPTER ONE",
    }
    assert packed(command, "c").transcripts is None


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("talk.txt", "talk of rain\n\nIt fell.\n", "talk of rain It fell."),
        ("talk.txt", "talk It fell.\n", "It fell."),
        ("story.txt", "Rain fell.\r\n1984 came.", "Rain fell. 1984 came."),
        ("all.txt", "walk It rose.\ntalk It fell.", "It fell."),
        ("all.txt", "take1 It rose.\ntake2 It fell.", None),
    ],
)
def test_one_recording_takes_a_plain_text_or_its_line_of_a_list(command, name, content, expected):
    clips("talk.wav")
    write(name, content)
    if expected:
        assert said(command, "talk.wav", "--text", name) == {"talk": expected}
    else:
        assert "no transcript" in command("pack", "talk.wav", "out.h5", "--text", name)[2]


def test_texts_beside_every_recording_need_no_flag(command):
    clips("c/a.wav", "c/b.wav")
    write("c/a.txt", "\ufeffTwo\r\nlines\r\n")
    write("c/b.lab", "one")
    assert said(command, "c") == {"a": "Two lines", "b": "one"}


@pytest.mark.parametrize("second", [None, "0\t0.05\tdog\n0.05\t0.1\tcat", b"caf\xe9 \x00"])
def test_texts_that_are_incomplete_or_may_be_labels_are_only_pointed_out(command, second):
    clips("c/a.wav", "c/b.wav")
    write("c/a.txt", "one")
    if second:
        write("c/b.txt", second)
    status, _, log = command("pack", "c", "out.h5")
    assert status == 0 and "give their folder to --text or --labels" in log


def test_a_transcript_is_never_shared_or_guessed(command):
    clips("wav/a/1.wav", "wav/b/1.wav")
    write("txt/x/a/1.txt", "one")
    status, _, log = command("pack", "wav", "out.h5", "--text", "txt")
    assert status == 1 and "1 utterance(s) have no transcript: 'b/1'" in log
    write("text", "1 one")
    assert "2 utterance(s) have no transcript" in command("pack", "wav", "out.h5", "--text", "text")[2]
    write("text", "a/1 one\nb/1 two\na/1.wav three")
    assert "text, line 3" in command("pack", "wav", "out.h5", "--text", "text")[2]


@pytest.mark.parametrize("lines", ["my take\tone\nb two", "my_take|1|one\nb|two"])
def test_names_with_spaces_and_bars(command, lines):
    clips("c/my take.wav", "c/b.wav")
    write("lines", lines)
    assert said(command, "c", "--text", "lines") == {"my take": "one", "b": "two"}


def test_features_take_transcripts_too(command):
    np.savez("f.npz", a=np.ones((3, 2)), b=np.ones((2, 2)))
    write("text", "b two\na one")
    assert said(command, "f.npz", "--text", "text") == {"a": "one", "b": "two"}


def test_faulty_text_does_not_stop_an_archive_of_labels(command):
    clips("c/a.wav", "c/b.wav")
    write("c/text", "a one")
    write("l.ctm", "a 1 0 0.1 x\nb 1 0 0.1 y")
    assert packed(command, "c", "--labels", "l.ctm").transcripts is None
    assert command("pack", "c", "out.h5")[0] == 1


@pytest.mark.parametrize("name", ["m.json", "m.jsonl.gz"])
def test_two_lines_of_nemo_on_one_file_are_two_stretches(command, name):
    record("set/talk.wav", sound := noise(1))
    record("set/b.wav", whole := noise(0.305, 1))
    text = json_lines(
        {"audio_filepath": "talk.wav", "offset": 0, "duration": 0.25, "text": "one"},
        {"audio_filepath": "talk.wav", "offset": 0.5, "duration": 0.4, "text": "twö"},
        {"audio_filepath": "b.wav", "duration": 0.3, "text": ""},
    ).encode()
    write(f"set/{name}", gzip.compress(text) if name.endswith("gz") else text)
    data = packed(command, f"set/{name}")
    assert data.names == ["talk-0000000-0000250", "talk-0000500-0000900", "b"]
    assert data.transcripts == ["one", "twö", ""]
    for (_, got), cut in zip(data.each(), (sound[:4000], sound[8000:14_400], whole), strict=True):
        np.testing.assert_array_equal(got, features(command, cut))


def cut(**changes):
    source = {"type": "file", "channels": [0, 1], "source": "call.wav"}
    said = [
        {"id": "a", "start": 0.0, "duration": 0.3, "channel": 0, "text": "hello", "speaker": "ann"},
        {"id": "b", "start": 0.1, "duration": 0.4, "channel": 1, "text": "hi", "speaker": "bo"},
    ]
    recording = {"id": "call", "sources": [source]}
    return {"id": "c", "start": 0.2, "duration": 0.5, "supervisions": said, "recording": recording} | changes


def test_each_speaker_of_a_cut_keeps_their_channel(command):
    record("call.wav", np.stack([left := noise(1, 1), right := noise(1, 2)], 1))
    write("cuts.jsonl", json_lines(cut(), cut(id="alone", supervisions=cut()["supervisions"][1:])))
    data = packed(command, "cuts.jsonl")
    assert data.names == ["a", "b", "alone"] and data.speakers == ["ann", "bo", "bo"]
    assert data.transcripts == ["hello", "hi", "hi"]
    for (_, got), part in zip(data.each(), (left[3200:8000], *[right[4800:11_200]] * 2), strict=True):
        np.testing.assert_array_equal(got, features(command, part))


def test_common_voice_quotes_nothing(command):
    clips("cv/clips/a.wav", "cv/clips/b.wav")
    write(
        "cv/train.tsv",
        'client_id\tpath\tsentence\tage\nx\ta.wav\t"Go, she said\t\ny\tb.wav\t"No" and "yes"\n',
    )
    data = packed(command, "cv/train.tsv")
    assert data.transcripts == ['"Go, she said', '"No" and "yes"'] and data.speakers == ["x", "y"]


@pytest.mark.parametrize("source", ["hf", "hf/metadata.csv"])
@pytest.mark.parametrize("separator", ",;\t")
def test_an_audio_folder_as_spreadsheets_save_it(command, source, separator):
    clips("hf/data/a.wav", "hf/b.wav")
    table = '\ufeffFile_Name@transcription\r\ndata/a.wav@"Well, ""no""; never"\r\n\r\nb.wav@yes\r\n@\r\n'
    write("hf/metadata.csv", table.replace("@", separator))
    assert said(command, source) == {"data/a": 'Well, "no"; never', "b": "yes"}


PIPED = {"id": "r", "sources": [{"type": "command", "channels": [0, 1], "source": "cat a.wav"}]}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("path,sentence\na.wav,well, no\n", "line 2: there are 3 cells"),
        ('path,sentence\na.wav,"open\nb.wav,two\n', "line 2: unexpected end"),
        ("path,sentence\na.wav,caf\xe9".encode("latin-1"), "line 2: this is not UTF-8"),
        ("path,sentence\n", "names no sounds"),
        ("path,sentence\nnone.wav,x", "line 2"),
        ('{"audio_filepath": "a.wav", "text": "x"}\n{"audio_f', "line 2"),
        ('{"audio_filepath": "a.wav", "text": "x"}\n{"audio_filepath": "b.wav"}', "no transcript: 'b'"),
        (json_lines({"audio_filepath": "a.wav", "offset": -1}), "'offset' is no time"),
        (json_lines({"id": "a", "text": "x"}), "no sound file is named"),
        (json_lines({"id": "a", "tracks": []}), "MonoCut"),
        (json_lines(cut(recording=cut()["recording"] | {"transforms": [{"name": "Speed"}]})), "perturbed"),
        (json_lines(cut(recording=PIPED)), "--allow-commands"),
        (gzip.compress(json_lines(cut()).encode(), mtime=0)[:-20], "damaged"),
    ],
)
def test_a_bad_manifest_gets_one_message(command, content, complaint):
    clips("a.wav", "b.wav")
    write("m.jsonl", content)
    status, _, log = command("pack", "m.jsonl", "out.h5")
    assert status == 1 and complaint in log
