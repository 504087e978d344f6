"""A table's layout is decided once, and a doubt about it is named."""

import json

import pytest

import tnet
from tests.sounds import noise, packed, record, write

pytestmark = pytest.mark.usefixtures("clips")

SAID = ["the first one", "and the second"]
ROWS = [{"file_name": f"{name}.wav", "text": text} for name, text in zip("ab", SAID, strict=True)]
MANIFESTS = {
    "title.csv": "Recordings of May,\n\nFile Name,Transcription\na.wav,the first one\nb.wav,and the second",
    "array.json": json.dumps(ROWS, indent=1),
    "coqui.csv": "audio_file|text|speaker_name\na.wav|the first one|ida\nb.wav|and the second|ove",
    "tacotron.txt": "a.wav|the first one|0\nb.wav|and the second|1",
    "vits.txt": "a.wav|0|the first one\nb.wav|1|and the second",
    "broken.tsv": 'file\ttext\na.wav\t"the first\none"\nb.wav\tand the second',
    "bare.csv": "a.wav;the first one\nb.wav;and the second",
}


@pytest.fixture
def clips(folder):
    record("in/a.wav", noise(0.5))
    record("in/b.wav", noise(2))


def spans(source):
    return [(item.start, item.end, item.channel) for item in tnet.read_corpus(source)]


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_table_is_an_input_or_its_text(name):
    write(f"in/{name}", MANIFESTS[name])
    for corpus in tnet.read_corpus(f"in/{name}"), tnet.read_corpus("in", text=f"in/{name}"):
        assert [(item.id, item.text) for item in corpus] == list(zip("ab", SAID, strict=True))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("a.wav|the first one|ida\nb.wav|and the second|ove", "none of the 3 columns"),
        ("a\tthe first one\tfemale\nb\tand the second\tmale", "none of the 3 columns"),
        ("a.wav|12|ida\nb.wav|13|ove", "none of the 3 columns"),
        ("file,text,text\na.wav,x,y", "two columns have the heading 'text'"),
        ("file,text\na.wav,yes\nb.wav,", "no transcript: 'b'"),
        ("file,start,end,text\nb.wav,0.5,1,yes", "give this file as INPUT"),
    ],
)
def test_a_doubt_about_the_text_is_named(content, complaint):
    write("in/table", content)
    with pytest.raises(tnet.TnetError, match=complaint):
        tnet.read_corpus("in", text="in/table")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("offset;end", "0,5;1,5"),
        ("Start (s);Duration", "0.5;1"),
        ("start_ms;end_ms", "500;1500"),
        ("onset;offset", "0.5;1.5"),
        ("Begin Time;End Time", "00:00:00.500;0:01.5"),
    ],
)
def test_stretches_under_any_usual_headings(header, cells):
    write("in/metadata.csv", f"file;channel;{header}\nb.wav;B;{cells}")
    assert spans("in/metadata.csv") == [(0.5, 1.5, 2)]
    assert spans("in") == [(0, None, None), (0.5, 1.5, 2)]


def test_a_chosen_channel_does_not_get_the_other_s_words():
    write("in/m.csv", "file,channel,text\nb.wav,A,hello\nb.wav,B,hi")
    assert [(item.channel, item.text) for item in tnet.read_corpus("in/m.csv", channel=2)] == [(2, "hi")]


def test_clips_that_are_cut_out_already_stay_whole():
    write("in/m.csv", "file,start,end\na.wav,10,10.5\nb.wav,0.5,2.5")
    assert spans("in/m.csv") == [(0, None, None)] * 2


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("file,start_sample,text\nb.wav,800,x", "'start_sample' seems to hold times"),
        ("file,start,offset\nb.wav,1,1", "both 'start' and 'offset'"),
        ("file,start,end\nb.wav,1,0.5", "must end after it starts"),
        ("file,duration\nb.wav,0.5", "longer than its row's duration"),
        ("file,start,end\nb.wav,1,", "half a stretch"),
        ("a.wav,dog\nb.wav,cat", "none of the 2 columns"),
        ("Tape,Said\nfirst,hello", "no column is known to name the sound"),
    ],
)
def test_a_doubt_about_a_manifest_is_named(refusal, content, complaint):
    write("in/m.csv", content)
    assert complaint in refusal("pack", "in/m.csv", "out.h5")


def test_what_is_not_used_or_empty_is_said(command):
    write("t.jsonl", "\n".join(json.dumps({"id": name, "text": "", "age": 3}) for name in "abc"))
    log = command("pack", "in", "out.h5", "--text", "t.jsonl")[2]
    assert "and not age" in log and "are not used: 'c'" in log and "2 transcript(s) are empty" in log


def test_labels_and_speakers_in_json_lines(command):
    rows = [{"file_name": "a.wav", "label": 7, "speaker": "ida"}, {"file_name": "b.wav", "label": "dog"}]
    for name in ("rows.jsonl", "in/metadata.jsonl"):
        write(name, "\n".join(map(json.dumps, rows)))
        flags = ["--utterance-labels", name, "--speakers", name] if name == "rows.jsonl" else []
        data = packed(command, "in", *flags)
        assert (data.classes, data.speakers) == (["7", "dog"], ["ida", ""])


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("1914 1918 the war\n1939 1945 more", "1914 1918 the war 1939 1945 more"),
        ("0.1 0.2 metres\n0.3 0.4 more", "0.1 0.2 metres 0.3 0.4 more"),
        ("0 32000 the war", "the war"),
        ("3000 9000 the\n9500 30000 war", "the war"),
        ("0.1\t0.2\tthe war", "the war"),
    ],
)
def test_numbers_are_times_only_if_they_fit_the_recording(written, text):
    write("in/b.txt", written)
    assert [item.text for item in tnet.read_corpus("in/b.wav", text="in")] == [text]
