"""Recordings with ELAN files, TextGrids and subtitles: finding them, reading them and writing them back."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pympi
import pytest

import tnet
from tests.sounds import noise, packed, record, voice, write
from tnet.formats.annotations import textgrid
from tnet.formats.annotations.textgrid import long_form, read_tiers
from tnet.speech.types import Interval

INTERVIEW = """<?xml version="1.0" encoding="UTF-8"?>
<!-- checked twice -->
<ANNOTATION_DOCUMENT AUTHOR="Ida" DATE="2020-01-01T10:00:00+01:00" FORMAT="3.0" VERSION="3.0"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="EAFv3.0.xsd">
<LICENSE LICENSE_URL="https://example.org">open</LICENSE>
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/field/camera.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="9000"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/field/{media}" MIME_TYPE="audio/x-wav" RELATIVE_MEDIA_URL="./{media}"
  TIME_ORIGIN="{offset}"/>
<PROPERTY NAME="URN">urn:x</PROPERTY>
</HEADER>
<TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="ts2"/>
<TIME_SLOT TIME_SLOT_ID="ts3" TIME_VALUE="1200"/><TIME_SLOT TIME_SLOT_ID="ts4" TIME_VALUE="1500"/>
<TIME_SLOT TIME_SLOT_ID="ts5" TIME_VALUE="2400"/>
</TIME_ORDER>
<TIER TIER_ID="tx@A" PARTICIPANT="Añá" PARENT_REF="ref@A" LINGUISTIC_TYPE_REF="tx">
<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1">
<ANNOTATION_VALUE>Good  &amp;
 well.</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="ref@A" PARTICIPANT="Añá" LINGUISTIC_TYPE_REF="ref" ANNOTATOR="Ida">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts4">
<ANNOTATION_VALUE>001</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="mb@A" PARENT_REF="tx@A" LINGUISTIC_TYPE_REF="mb">
<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a4" ANNOTATION_REF="a2" PREVIOUS_ANNOTATION="a3">
<ANNOTATION_VALUE>well</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a2">
<ANNOTATION_VALUE>good</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="parts@A" PARENT_REF="ref@A" LINGUISTIC_TYPE_REF="parts">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a6" TIME_SLOT_REF1="ts2" TIME_SLOT_REF2="ts4">
<ANNOTATION_VALUE>two</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a5" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
<ANNOTATION_VALUE>one</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="tx@B" LINGUISTIC_TYPE_REF="ref">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a17" TIME_SLOT_REF1="ts3" TIME_SLOT_REF2="ts5">
<ANNOTATION_VALUE>Yes?</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="ref" TIME_ALIGNABLE="true"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="tx" TIME_ALIGNABLE="false" CONSTRAINTS="Symbolic_Association"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="mb" TIME_ALIGNABLE="false" CONSTRAINTS="Symbolic_Subdivision"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="parts" TIME_ALIGNABLE="true" CONSTRAINTS="Time_Subdivision"/>
<CONSTRAINT STEREOTYPE="Symbolic_Association" DESCRIPTION="a"/>
<CONSTRAINT STEREOTYPE="Symbolic_Subdivision" DESCRIPTION="b"/>
<CONSTRAINT STEREOTYPE="Time_Subdivision" DESCRIPTION="c"/>
<REF_LINK_SET LINK_SET_ID="links"><CROSS_REF_LINK REF_LINK_ID="l1" REF1="a1" REF2="a17"/></REF_LINK_SET>
</ANNOTATION_DOCUMENT>
"""
SPEECH = [("Añá", 0.5, 1.5, "Good & well."), ("tx@B", 1.2, 2.4, "Yes?")]
GRID = """File type = "ooTextFile"
Object class = "TextGrid"

0 3.5 <exists> 2
"TextTier" "bell" 0 3.5 1
0.1234567890123 "ding"
"IntervalTier" "Ove" 0 3.5 3
0 0.5 ""
0.5 1.0000000001 "say ""hej\"\"
  då"
1.0000000001 3.5 ""
"""
CUE = "1\n00:00:00,500 --> 00:00:01,500\n{}\n"


@pytest.fixture(autouse=True)
def recording(folder):
    record("in/talk.wav", noise(4))


def interview(path="in/talk.eaf", media="talk.wav", offset=0):
    write(path, INTERVIEW.format(media=media, offset=offset))


def rows(source="in", **options):
    return [(own.speaker, own.start, own.end, own.text) for own in tnet.read_corpus(source, **options)]


def aligned(source="in", **options):
    """Each utterance as an aligner gives it back, with one word."""
    return [
        replace(own, tiers={"words": [Interval(own.start + 0.1, own.end - 0.1, "<a&\x01>")]}, status="ok")
        for own in tnet.read_corpus(source, **options)
    ]


def filled(path):
    return {name: [own[:3] for own in tier if own.label] for name, tier in read_tiers(Path(path)).items()}


@pytest.mark.parametrize("pattern", ["tx@*", "TX@a, tx@b"])
def test_dependent_tiers_give_speakers_who_overlap(command, pattern):
    interview()
    assert (
        rows(tier=pattern) == rows("in/talk.wav", tier=pattern) == rows("in/talk.eaf", tier=pattern) == SPEECH
    )
    data = packed(command, "in", "--tier", pattern)
    assert data.names == ["talk-Añá-0000500-0001500", "talk-tx@B-0001200-0002400"]
    assert not data.model_labelled


def test_parts_without_times_of_their_own_are_joined():
    interview()
    assert rows(tier="mb@A") == [("mb@A", 0.5, 1.5, "good well")]
    assert rows(tier="parts@A") == [("parts@A", 0.5, 1.5, "one two")]
    write("in/talk.eaf", Path("in/talk.eaf").read_text("utf-8").replace(' TIME_VALUE="2400"', ""))
    assert rows(tier="tx@B") == [("tx@B", 1.2, None, "Yes?")]


@pytest.mark.parametrize("flags", [[], ["--tier", "*@A"], ["--tier", "speech"]])
def test_a_choice_that_is_not_plain_lists_the_tiers(refusal, flags):
    interview()
    message = refusal("pack", "in", "out.h5", *flags)
    assert all(f"\n  '{name}'" in message for name in ("tx@A", "ref@A", "mb@A", "tx@B"))
    assert "Yes?" in message and "--tier" in message + "".join(flags)


@pytest.mark.parametrize(
    ("path", "media"),
    [("in/session 1.eaf", "talk.wav"), ("in/notes/other.EAF", "TALK.WAV"), ("in/notes/talk.eaf", "gone.wav")],
)
def test_the_file_is_found_by_its_link_or_its_name(path, media):
    interview(path, media)
    assert rows(tier="tx@*") == SPEECH


def test_two_files_that_link_one_recording_are_refused_until_one_is_chosen(refusal):
    interview("in/first.eaf"), interview("in/second.eaf", offset=1000)
    assert "both in/first.eaf and in/second.eaf" in refusal("pack", "in", "out.h5").replace("\\", "/")
    assert rows(tier="tx@*", text="in/first.eaf") == SPEECH
    interview()
    assert rows(tier="tx@*") == SPEECH


def test_an_output_inside_the_folder_and_a_linked_video_are_passed_over():
    interview("in/session.eaf"), interview("in/out/talk.eaf", offset=1000), write("in/camera.mp4", "film")
    assert rows(tier="tx@*") == SPEECH


def test_the_sound_of_a_video_keeps_the_clock_of_its_picture():
    with av.open("in/film.mkv", "w") as file:
        picture, sound = (
            file.add_stream("ffv1", 1, width=16, height=16),
            file.add_stream("pcm_s16le", 16_000, layout="mono"),
        )
        frame = av.AudioFrame.from_ndarray(noise(1)[None], layout="mono")
        frame.sample_rate, frame.pts = 16_000, 8000
        file.mux(
            [*picture.encode(av.VideoFrame(16, 16)), *picture.encode(), *sound.encode(frame), *sound.encode()]
        )
    write("in/film.srt", CUE.format("Hello"))
    (utterance,) = tnet.read_corpus("in/film.mkv")
    with utterance.audio.source.opened() as reader:
        samples = np.concatenate(list(reader.whole()))
    np.testing.assert_array_equal(samples[:, 0] * 32768, np.r_[np.zeros(8000), noise(1)])


def test_a_long_utterance_is_refused_with_the_command_that_cuts_it(refusal):
    features = {"tape": np.zeros((13_000, 4)), "clip": np.ones((100, 4))}
    tnet.pack("long.h5", features, transcripts={"tape": "a b", "clip": "b"})
    message = refusal(
        "train", "recognizer", "data.train=long.h5", "data.valid=0", "augment=null", "--output", "run"
    )
    assert "tape lasts 2.2 minutes" in message and "tnet-align RECORDINGS out --clips" in message


def test_a_manifest_marks_what_a_model_wrote():
    write("in/metadata.csv", "file_name,text,model_labelled\ntalk.wav,a,yes\n")
    assert [own.model_labelled for own in tnet.read_corpus("in")] == [True]


def test_a_recording_without_a_file_is_named_or_skipped(command, refusal):
    write("in/talk.srt", CUE.format("Hello")), record("in/other.wav")
    assert "'other'" in refusal("pack", "in", "out.h5")
    assert packed(command, "in", "--skip-unlabelled").transcripts == ["Hello"]
    write("in/other.txt", "Bye")
    assert [row[3] for row in rows()] == ["Bye", "Hello"]


def test_annotations_in_another_folder_and_with_a_language():
    write("subtitles/talk.en-GB.srt", CUE.format("Hello"))
    Path("subtitles/talk.srt").write_text(CUE.format("Hej"), "utf-16")
    assert rows(text="subtitles") == [(None, 0.5, 1.5, "Hej")]
    Path("subtitles/talk.en-GB.srt").rename("in/talk.en-GB.srt")
    assert rows() == [(None, 0.5, 1.5, "Hello")]


def test_what_an_aligner_wrote_is_no_transcript():
    tiers = {"words": [Interval(0, 1, "a")], "phones": [Interval(0, 1, "A")]}
    write("in/talk.TextGrid", long_form(tiers, 4))
    assert rows() == [(None, 0, None, None)]
    write("in/talk.TextGrid", long_form({"Ove": [Interval(1, 2, "b c")], "Ove - words": tiers["words"]}, 4))
    assert rows() == rows(tier="Ove*") == [("Ove", 1, 2, "b c")]
    write("in/talk.txt", "d e")
    assert rows(text="in") == [(None, 0, None, "d e")]


def test_speakers_on_their_own_channels_are_kept_apart(command):
    interview()
    times = np.arange(64_000) / 16_000
    first, second = voice(4) * (times < 1.5), noise(4) / 32768 * (times > 1.2)
    record("in/talk.wav", np.stack([second, first + second / 20], axis=1))
    assert [own.channel for own in tnet.read_corpus("in", tier="tx@*")] == [2, 1]
    assert len(packed(command, "in", "--tier", "tx@*").names) == 2
    record("in/talk.wav", np.stack([first + second, 0.8 * first + second], axis=1))
    assert [own.channel for own in tnet.read_corpus("in", tier="tx@*")] == [None, None]


def test_the_copy_of_an_elan_file_keeps_everything_and_its_clock():
    interview(offset=1000)
    results = aligned(tier="tx@*")
    assert [own.start for own in results] == [1.5, 2.2]
    tnet.write(results, "eaf:out"), tnet.write(results, "textgrid:out")

    def elements(path):
        return [(own.tag, own.attrib, (own.text or "").strip()) for own in ElementTree.parse(path).iter()]

    before, after = elements("in/talk.eaf"), iter(elements("out/talk.eaf"))
    before[4][1]["RELATIVE_MEDIA_URL"] = "../in/talk.wav"
    assert all(element in after for element in before)  # and in that order
    assert "checked twice" in Path("out/talk.eaf").read_text("utf-8")
    copy = pympi.Eaf("out/talk.eaf")
    assert copy.get_annotation_data_for_tier("Añá - words") == [(600, 1400, "<a& >")]
    assert copy.get_annotation_data_for_tier("tx@B - words") == [(1300, 2300, "<a& >")]
    assert len(copy.annotations) == 9 and ("lastUsedAnnotationId", "19") in copy.properties
    assert rows("out", tier="tx@*") == rows(tier="tx@*")
    grid = filled("out/talk.TextGrid")
    assert list(grid) == ["tx@A", "ref@A", "mb@A", "parts@A", "tx@B", "Añá - words", "tx@B - words"]
    assert grid["mb@A"] == [(1.5, 2, "good"), (2, 2.5, "well")] and grid["Añá - words"][0][:2] == (1.6, 2.4)
    with pytest.raises(tnet.TnetError, match="overwrite an input"):
        tnet.write(results, "eaf:in")


def test_the_copy_of_a_textgrid_keeps_points_digits_and_earlier_results():
    Path("in/talk.TextGrid").write_text(GRID, "utf-16")
    assert rows() == [("Ove", 0.5, 1.0000000001, 'say "hej" då')]
    (
        tnet.write(aligned(), "once.TextGrid"),
        tnet.write(aligned("in/talk.wav", text="once.TextGrid"), "textgrid:out"),
    )
    before, after = (textgrid.load(Path(folder, "talk.TextGrid")) for folder in ("in", "out"))
    assert [tier.name for tier in after.tiers] == ["bell", "Ove", "Ove - words", "Ove - words 2"]
    assert after.span == before.span and after.tiers[0].has_points
    for old, new in zip(before.tiers, after.tiers, strict=False):
        assert [own[:3] for own in old.intervals] == [own[:3] for own in new.intervals]
    tnet.write(aligned(), "talk.eaf")
    assert list(pympi.Eaf("talk.eaf").tiers) == ["bell", "Ove", "Ove - words"]


@pytest.mark.parametrize(
    ("written", "speaker", "text"),
    [
        ('{\\an8}<i>One</i>\n<font color="red">two</font> <unk>', None, "One two <unk>"),
        ("- One?\n- Two &amp; R&D.", None, "One? Two & R&D."),
        ("(laughs)\n♪ One ♪", None, "[laughs] One"),
        ("DR. NO: One: two", "DR. NO", "One: two"),
        ("Note: one", None, "Note: one"),
        ("One\n\n42 is two", None, "One 42 is two"),
        ("<v.loud Ida B>O<00:00:01.000><c.x>ne</c></v> <ruby>二<rt>ni</rt></ruby>", "Ida B", "One 二"),
        ("<v A>One\n<v B>two", "A + B", "One two"),
    ],
)
def test_subtitles_give_what_was_said(written, speaker, text):
    write("in/talk.srt", f"\ufeff{CUE.format(written)}2\n0:0:3.5 --> 0:0:9.0 X1:4\n7".replace("\n", "\r\n"))
    assert rows() == [(speaker, 0.5, 1.5, text), (None, 3.5, 4, "7")]


@pytest.mark.parametrize("pattern", ["tx@*", "*"])
def test_subtitles_without_voices_are_read_whatever_tiers_are_named(pattern):
    write("in/talk.srt", CUE.format("One"))
    assert rows(tier=pattern) == [(None, 0.5, 1.5, "One")]


def test_webvtt_with_notes_names_and_voices_that_overlap():
    cues = "first\n00:00.500 --> 00:02.000 line:0\n<v Ida>One\n\nNOTE no\nspeech\n\n"
    cues += "00:01.000 --> 00:03.000\n<v Ove>Two"
    write("in/talk.vtt", f"WEBVTT - talk\nKind: captions\n\nSTYLE\n::cue {{ color: red }}\n\n{cues}")
    assert rows() == [("Ida", 0.5, 2, "One"), ("Ove", 1, 3, "Two")]
    assert rows(tier="ove") == [("Ove", 1, 3, "Two")]
    tnet.write(aligned(), "out.TextGrid"), tnet.write(aligned(), "out.vtt")
    assert list(filled("out.TextGrid")) == ["Ida", "Ove", "Ida - words", "Ove - words"]
    assert [row[0] for row in rows("in/talk.wav", text="out.vtt")] == ["Ida", "Ove"]


def test_rolling_captions_give_each_line_once():
    texts = [" \none", "one\n ", "one\ntwo", "two\n "]
    write(
        "in/talk.vtt",
        "WEBVTT\n\n" + "".join(f"00:0{at}.000 --> 00:0{at}.900\n{text}\n\n" for at, text in enumerate(texts)),
    )
    assert rows() == [(None, 0, 0.9, "one"), (None, 2, 2.9, "two")]
    tnet.write(aligned(), "out.TextGrid")
    assert list(filled("out.TextGrid")) == ["words"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("talk.eaf", INTERVIEW[:900], "cut short"),
        ("talk.eaf", INTERVIEW.format(media="a", offset=0).replace('REF="a1"', 'REF="a9"'), "named 'a9'"),
        ("talk.eaf", "<html/>", "no ELAN file"),
        ("talk.srt", CUE.format("One\n\n2\nTwo"), "line 6: expected a cue's times"),
        ("talk.srt", CUE.format("One").replace("01,5", "0l,5"), "line 2: expected a cue's times"),
        ("talk.srt", "One", "no subtitles"),
        ("talk.vtt", "WEBVTT", "no text"),
    ],
    ids=range(7),
)
def test_damaged_files_are_refused(refusal, name, content, message):
    write(f"in/{name}", content)
    assert message in refusal("pack", "in", "out.h5")
