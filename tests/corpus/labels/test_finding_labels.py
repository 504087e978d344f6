"""Labels of channels, speakers and stretches, and utterances that have none."""

import numpy as np
import pytest

from tests.sounds import noise, packed, record, spelt, write
from tnet.formats.annotations.textgrid import long_form

pytestmark = pytest.mark.usefixtures("folder")

SIDES = "u {0} 0 0.1 a\nu {0} 0.1 0.1 b\nu {1} 0 0.2 c\n"
LEFT, RIGHT = "a" * 10 + "b" * 8, "c" * 18


@pytest.fixture
def sides(command):
    """The features of each channel of in/u.wav, and of their mean."""
    record("in/u.wav", np.stack([noise(0.2, 1), noise(0.2, 2)], 1))
    return [packed(command, "in", *flags).features for flags in (["--channel", 1], ["--channel", 2], [])]


@pytest.mark.parametrize("names", ["AB", "12", "01"])
def test_labels_on_two_channels_make_two_utterances(command, sides, names):
    write("u.ctm", SIDES.format(*names))
    data = packed(command, "in", "--labels", "u.ctm")
    assert spelt(data) == {f"u-{names[0]}": LEFT, f"u-{names[1]}": RIGHT}
    assert (data.features == np.concatenate(sides[:2])).all()
    data = packed(command, "in", "--labels", "u.ctm", "--channel", 2)
    assert spelt(data) == {"u": RIGHT} and (data.features == sides[1]).all()


def test_labels_on_one_channel_choose_it(command, refusal, sides):
    for channel, features in zip("AB1", sides, strict=True):
        write("u.ctm", f"u {channel} 0 0.2 c")
        data = packed(command, "in", "--labels", "u.ctm")
        assert data.names == ["u"] and (data.features == features).all()
    write("u.ctm", "u B 0 0.2 c")
    assert "no labels for channel 1" in refusal("pack", "in", "out.h5", "--labels", "u.ctm", "--channel", 1)


def test_a_side_without_labels_does_not_get_the_other_s(command, refusal, sides):
    write("data/wav.scp", "left in/u.wav\nright in/u.wav")
    write("data/reco2file_and_channel", "left call A\nright call B")
    write("u.ctm", "call 1 0 0.2 c")
    assert "'right': no labels for channel 2" in refusal("pack", "data", "out.h5", "--labels", "u.ctm")
    write("u.ctm", "left 1 0 0.2 a\nright 1 0 0.2 c")
    assert spelt(packed(command, "data", "--labels", "u.ctm")) == {"left": "a" * 18, "right": RIGHT}


def test_two_channels_of_labels_for_one_of_sound_are_pointed_out(command):
    record("u.wav", noise(0.2))
    write("u.ctm", "u A 0 0.1 a\nu B 0.1 0.1 b")
    assert "its labels name several" in command("pack", "u.wav", "out.h5", "--labels", "u.ctm")[2]
    write("u.ctm", "u B 0 0.2 c")
    assert spelt(packed(command, "u.wav", "--labels", "u.ctm", "--channel", 1)) == {"u": RIGHT}


def test_a_data_directory_takes_its_stretch_and_side_of_a_call_s_labels(command, sides):
    write("data/wav.scp", "left in/u.wav\nright in/u.wav")
    write("data/reco2file_and_channel", "left call A\nright call B")
    write("data/segments", "x left 0 0.12\ny left 0.08 -1\nz right 0.1 0.2")
    write("u.ctm", SIDES.format(*"AB").replace("u ", "call "))
    assert spelt(packed(command, "data", "--labels", "u.ctm")) == {
        "x": "a" * 10,
        "y": "aa" + "b" * 8,
        "z": "c" * 8,
    }


@pytest.mark.parametrize(
    ("utterance", "name", "text"),
    [
        ("x", "labels/talk.lab", "0 0.15 a\n0.15 0.2 b"),
        ("x", "labels/file.lab", "0 0.15 a\n0.15 0.2 b"),
        ("x", "labels/x.lab", "0 0.05 a\n0.05 0.1 b"),
        ("x", "labels/all.ctm", "x 1 0 0.05 a\nx 1 0.05 0.05 b"),
        ("x", "all.mlf", '#!MLF!#\n"*/talk.lab"\n0 1500000 a\n1500000 2000000 b\n.'),
        ("talk", "talk.txt", "0 0.15 a\n0.15 0.2 b"),
        ("talk", "talk.txt", "0 0.05 a\n0.05 0.1 b"),
    ],
)
def test_times_count_from_the_start_of_what_the_labels_name(command, utterance, name, text):
    record("file.wav", noise(0.2))
    write("data/wav.scp", "talk file.wav")
    write("data/segments", f"{utterance} talk 0.1 0.2")
    write(name, text)
    assert spelt(packed(command, "data", "--labels", name.split("/")[0])) == {utterance: "aaaaabbb"}


def test_speakers_take_turns_and_their_overlaps_are_ignored(command):
    record("u.wav", noise(0.2))
    turns = {"ida": (0, 0.08), "ove": (0.05, 0.15)}
    rttm = "SPEAKER u 1 {} {} <NA> <NA> {} <NA> <NA>\n"
    write("rttm/u.rttm", "".join(rttm.format(s, e - s, who[0]) for who, (s, e) in turns.items()))
    tiers = {f"{who} - phones": [(*span, who[0])] for who, span in turns.items()}
    write("grids/u.TextGrid", long_form(tiers | {"ida - words": [(0, 0.2, "w")]}, 0.2))
    for source in ("rttm", "rttm/u.rttm", "grids"):
        assert spelt(packed(command, "u.wav", "--labels", source, "--gaps", "s")) == {
            "u": "iiiii---ooooooosss"
        }
    assert "3 frames are ignored" in command("pack", "u.wav", "out.h5", "--labels", "grids")[2]
    assert packed(command, "u.wav", "--labels", "grids", "--tier", "words").classes == ["w"]
    assert packed(command, "u.wav", "--labels", "grids", "--tier", "ove - phones").classes == ["o", "sil"]


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("0 0.2 a\n0.2 0.4 b\n0.6 1.4 c", True),
        ("0 0.2 a\n0.2 0.4 b\n0.6 1.1 c", True),
        ("0 0.9 a\n0.9 0.4 b\n1.5 0.5 c", True),
        ("0 0.7 a\n0.7 1.3 b", True),
        ("0.5 1.5 a", False),
        ("0.2 0.5 a\n0.7 1.0 b", False),
        ("0 0.2 a\n0.2 0.4 b\n0.6 2.0 c", False),
    ],
)
def test_durations_are_not_taken_for_ends(command, text, refused):
    np.savez("in.npz", u=np.zeros((200, 1)))
    write("u.lab", text)
    status, _, log = command("pack", "in.npz", "out.h5", "--labels", "u.lab", "--gaps", "s")
    assert status == refused and ("duration" in log) == refused


def test_a_label_of_several_words_is_pointed_out_once(command):
    np.savez("in.npz", u=np.zeros((10, 1)), v=np.zeros((10, 1)))
    write("u.ctm", "u 1 0 0.1 dog bark\nv 1 0 0.1 dog growl")
    assert command("pack", "in.npz", "out.h5", "--labels", "u.ctm")[2].count("taken for one label") == 1


def test_both_spellings_of_a_letter_are_one_class_and_one_name(command):
    np.savez("in.npz", **{"é": np.zeros((2, 1))})
    np.savez("labels.npz", **{"e\u0301": ["é", "e\u0301"]})
    data = packed(command, "in.npz", "--labels", "labels.npz")
    assert data.classes == ["é"] and spelt(data) == {"é": "éé"}
    write("story.txt", "é\n\ufeffe\u0301")
    assert packed(command, "story.txt").classes == ["</s>", "<unk>", "é"]


@pytest.mark.parametrize("source", ["in", "all.h5"])
@pytest.mark.parametrize(
    ("flag", "name", "text"),
    [
        ("--labels", "u.ctm", "v 1 0 0.1 a"),
        ("--labels", "u.mlf", '#!MLF!#\n"*/v.lab"\n0 1000000 a\n.'),
        ("--labels", "ark:ali", "v" + " 0" * 8 + "\n"),
        ("--text", "words", "v hello"),
    ],
)
def test_unlabelled_utterances_are_skipped_and_listed(command, refusal, source, flag, name, text):
    for each in "uvw":
        record(f"in/{each}.wav", noise(0.1))
    packed(command, "in", target="all.h5")
    write(name.removeprefix("ark:"), text)
    assert "--skip-unlabelled" in refusal("pack", source, "out.h5", flag, name) or flag == "--text"
    write("in/u.wav", "damaged, but never read")
    assert "skipped:\n  u\n  w\n" in command("pack", source, "out.h5", flag, name, "--skip-unlabelled")[2]
    assert packed(command, "out.h5", target="copy.h5").names == ["v"]


def test_wrong_labels_are_not_skipped_and_nor_is_everything(refusal):
    record("u.wav", noise(0.1))
    for line, message in (("u 1 0 5 a", "the labels end at 5 s"), ("v 1 0 0.1 a", "none is left")):
        write("u.ctm", line)
        assert message in refusal("pack", "u.wav", "out.h5", "--labels", "u.ctm", "--skip-unlabelled")


@pytest.mark.parametrize(
    ("lines", "classes"),
    [
        ("0 0.3 a", ["a"]),
        ("0.1 0.3 a", ["a", "sil"]),
        ("0 0.2 a", ["a", "sil"]),
        ("0 0.1 pau\n0.2 0.3 a", ["a", "pau"]),
    ],
)
def test_pauses_become_a_class_unless_the_labels_have_one(command, lines, classes):
    record("u.wav", noise(0.3))
    write("u.lab", lines)
    data = packed(command, "u.wav", "--labels", "u.lab", target="first.h5")
    assert data.classes == classes and (data.columns["labels"] < 0).any() == ("pau" in classes)
    assert spelt(packed(command, "u.wav", "--labels", "u.lab", "--like", "first.h5")) == spelt(data)


@pytest.mark.parametrize("source", ["grids", "grids/phones.ctm"])
def test_what_the_aligner_flagged_is_left_out_and_listed(command, source):
    for name in "uv":
        record(f"in/{name}.wav", noise(0.2))
        write(f"grids/{name}.TextGrid", long_form({"phones": [(0, 0.2, "a")]}, 0.2))
    write("grids/phones.ctm", "u 1 0 0.2 a\nv 1 0 0.2 a")
    write("grids/scores.csv", "name,score,status\nu,0.1,text does not match the speech\nv,0.9,ok")
    assert "u: text does not match the speech" in command("pack", "in", "out.h5", "--labels", source)[2]
    assert packed(command, "in", "--labels", source).names == ["v"]
    write("grids/scores.csv", "name,score,status\nu-part,0.1,no transcript")
    assert "none of these is named there" in command("pack", "in", "out.h5", "--labels", source)[2]
