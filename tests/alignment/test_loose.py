"""Aligning a text that is not quite what was said, with an aligner and with a recogniser."""

import csv
import json
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile

import tnet
from tests.alignment.corpora import scores, sentences, spoken, tier
from tests.helpers import ROOT
from tests.inference.decoding import tones
from tests.sounds import packed, record, write
from tnet.alignment.quality import Status
from tnet.formats.networks import write_network

pytestmark = pytest.mark.usefixtures("folder")

ALIGNER = ROOT / "tests/stored/aligner_v1.h5"


def chapter(said, lines):
    """Record the sentences as book/one.wav, beside these lines. Gives each one's start and end."""
    parts = [spoken(text, seed=at) for at, text in enumerate(said)]
    starts = np.cumsum([0, *(len(samples) / 16_000 for samples, _ in parts)])
    record("book/one.wav", np.concatenate([samples for samples, _ in parts]))
    write("book/one.txt", "\n".join(lines))
    return [
        (start + times[0, 0], start + times[-1, 1]) for start, (_, times) in zip(starts, parts, strict=False)
    ]


def rows(command, *flags, model=ALIGNER):
    status, _, log = command("align", "book", "out", "--model", model, *flags)
    assert status == 0, log
    with Path("out/sentences.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def spans(found):
    return [(float(row["start"]), float(row["end"])) for row in found if row["status"] != "not said"]


def test_sentences_keep_their_times_among_headings_gaps_and_other_speech(command):
    said, unread = sentences(20, 6, seed=7), sentences(80, 6, seed=8)
    read = [at for at in range(20) if at not in (0, 1, 9)]
    lines = [said[at].capitalize() + "." for at in read]
    for at, skipped in ((12, unread[2:]), (3, unread[:1]), (0, ["CAD DAB DECA 7"])):
        lines[at:at] = [text.capitalize() + "!" for text in skipped]
    truth = chapter(said, lines)
    found = rows(command, "--clips")
    assert [(row["text"], row["status"]) for row in found] == [
        (line, "ok" if line.endswith(".") else "not said") for line in lines
    ]
    assert found[0] == {
        "recording": "one",
        "start": "",
        "end": "",
        "text": "Cad dab deca 7!",
        "score": "0.000",
        "status": "not said",
    }
    np.testing.assert_allclose(spans(found), np.array(truth)[read], atol=0.05)
    assert scores("out")["one"][1] != "ok"

    assert packed(command, "out/clips").transcripts == [line for line in lines if line.endswith(".")]
    lengths = [soundfile.info(path).duration for path in sorted(Path("out/clips").glob("*.wav"))]
    pauses = lengths - np.diff(truth)[read, 0]
    assert pauses.min() > 0.1 and pauses.max() < 0.6


def test_a_sentence_that_is_quoted_early_misleads_nothing(command):
    said = sentences(40, 6, seed=2)
    truth = chapter([*said[35:38], *sentences(6, 6, seed=3), *said[:12]], said)
    found = rows(command)
    assert [row["status"] for row in found] == ["ok"] * 12 + ["not said"] * 28
    np.testing.assert_allclose(spans(found), truth[9:], atol=0.05)


def test_a_number_takes_the_speech_that_is_left_or_is_spelt_in_its_language(command):
    _, times = spoken(text := "bad cab ace bed ace cad")  # with a pause after `ace`
    chapter([text], ["Bad cab 21, ace cad."])
    write("numbers.dict", "twenty A C E\none B E D\n")
    for output, flags, phones in (
        ("a", [], "spn"),
        ("b", ["--language=en", "--lexicon=numbers.dict"], "ACEBED"),
    ):
        assert command("align", "book", output, "--model", ALIGNER, *flags)[0] == 0
        number = tier(f"{output}/one.TextGrid", "words")[2]
        assert number[:3] == (
            pytest.approx(times[6, 0], abs=0.04),
            pytest.approx(times[11, 1], abs=0.04),
            "21,",
        )
        assert "".join(phone.label for phone in tier(f"{output}/one.TextGrid")) == f"BADCAB{phones}ACECAD"
        assert scores(output)["one"][1] == "ok"


def test_one_file_keeps_the_spelling_and_the_punctuation(command, refusal):
    lines = ["EBEC DECA", "«Bad — cab—ace!»", "Bed, DAB & cad."]
    chapter(["bad cab ace", "bed dab ace cad"], lines)
    arguments = ["--text", "book/one.txt", "--model", ALIGNER]
    for suffix in ("srt", "vtt", "json", "ctm", "TextGrid", "eaf"):
        status, _, log = command("align", "book/one.wav", f"one.{suffix}", *arguments)
        assert status == 0 and "not said: 1, such as 'EBEC DECA'" in log
    assert [cue.text for cue in pysubs2.load("one.srt")] == lines[1:]
    words = ["«Bad", "cab—", "ace!»", "Bed,", "DAB", "&", "cad."]
    assert [word["word"] for word in json.loads(Path("one.json").read_text("utf-8"))[0]["words"]] == words
    assert [word.label for word in tier("one.TextGrid", "words")] == words
    assert "clips go into a folder" in refusal("align", "book/one.wav", "two.srt", *arguments, "--clips")


def test_subtitles_may_be_too_tight(command):
    ((start, end),) = chapter(["bad cab ace bed"], [])
    Path("book/one.txt").unlink()
    cues = pysubs2.SSAFile()
    cues.append(pysubs2.SSAEvent(round(1000 * start) + 300, round(1000 * end) - 300, "Bad cab. Ace bed."))
    cues.save("book/one.srt")
    np.testing.assert_allclose(spans(rows(command)), [(start, end)], atol=0.04)


def test_a_recogniser_gives_words_and_judges_them(command, refusal):
    write_network(tones.recognizer(), Path("final.h5"))
    record("book/talk.wav", tones.speech("DDDD DADA.....ABBA CAB.....BAD CAD"))
    write("book/talk.txt", "BCBC BCBC\nAbba, cáb!\nBad cad.")
    wrong = {"half": "abba", "other": "dcdc db cdc aca", "short": "abba cab " * 400}
    for name, text in wrong.items():
        record(f"book/{name}.wav", tones.speech("ABBA CAB BAD CAD"))
        write(f"book/{name}.txt", text)
    found = rows(command, model="final.h5")
    assert found[0]["status"] == Status.PARTIAL and max(float(row["score"]) for row in found[:3]) < 0.3
    assert [row["status"] for row in found[3:]] == ["not said", "ok", "ok"]
    np.testing.assert_allclose(spans(found[3:]), [(2.9, 4.4), (5.5, 6.8)], atol=0.06)
    assert [word.label for word in tier("out/talk.TextGrid", "words")] == ["Abba,", "cáb!", "Bad", "cad."]
    assert not {"phones.ctm", "aligner.h5"} & {path.name for path in Path("out").iterdir()}
    assert "finished already" in command("align", "book", "out", "--model", "final.h5", "--resume")[2]
    assert "--lexicon" in refusal("align", "book", "b", "--model", "final.h5", "--lexicon", "book/half.txt")
    (again,) = tnet.load_aligner("final.h5", device="cpu").align("book/talk.wav")
    assert list(again.tiers) == ["words"] and again.tiers["words"][0].start == spans(found[3:])[0][0]


def test_an_aligner_is_trained_on_one_untidy_recording(command):
    said = sentences(30, 6, seed=4)
    lines = [
        "Deca ebec!",
        *(text + "." for text in said[2:15]),
        "cad cad bed ace dab!",
        *(text + "." for text in said[15:]),
    ]
    truth = chapter(said, lines)
    assert command("align", "book/one.wav", "one.json", "--text", "book/one.txt")[0] == 0
    words = json.loads(Path("one.json").read_text("utf-8"))[0]["words"]
    np.testing.assert_allclose(
        [word["end"] for word in words if word["word"].endswith(".")], np.array(truth)[2:, 1], atol=0.1
    )
