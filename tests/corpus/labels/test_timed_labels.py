"""CTM, MLF, TextGrid and segment files, laid over the frames of audio."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.sounds import packed, record, spelt, voice

pytestmark = pytest.mark.usefixtures("folder")

# The windows' middles are at 12.5, 22.5, ... 182.5 ms.
SEGMENTS, SPELT = [(0, 0.054, "b"), (0.054, 0.121, "č"), (0.121, 0.2, "a")], "b" * 5 + "č" * 6 + "a" * 7


def lines(form, scale=1, segments=SEGMENTS):
    return "".join(
        form.format(start=start * scale, end=end * scale, length=end - start, label=label) + "\n"
        for start, end, label in segments
    )


def textgrid(short=False, segments=SEGMENTS, name="Phones"):
    intervals = lines('intervals [1]:\n xmin = {start}\n xmax = {end}\n text = "{label}"', 1, segments)
    text = f'''xmin = 0\nxmax = 0.2\ntiers? <exists>\nsize = 3\nitem []:
item [1]:\n class = "TextTier"\n name = "bell"\n xmin = 0\n xmax = 0.2\n points: size = 1
 points [1]:\n number = 0.1\n mark = "two\n3 lines!"
item [2]:\n class = "IntervalTier"\n name = "words"\n xmin = 0\n xmax = 0.2\n intervals: size = 1
 intervals [1]:\n xmin = 0\n xmax = 2e-1\n text = "say ""[1]"""
item [3]:\n class = "IntervalTier"\n name = "{name}"\n xmin = 0\n xmax = 0.2
 intervals: size = {len(segments)}\n{intervals}'''
    text = re.sub(r"(?m)^.* = |^.*\]:\n|tiers\? ", "", text) if short else text
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{text}'


CTM = "u 1 {start} {length:.3f} {label}"
FILES = {
    "u.ctm": ";; comment\n" + lines(CTM + " 0.9", 1, SEGMENTS[::-1]),
    "all.mlf": '#!MLF!#\n"*/u.lab"\n' + lines("{start:.0f} {end:.0f} {label} -3.5", 1e7) + ".\n",
    "in/u.TextGrid": textgrid(),
    "in/u.textgrid": textgrid(short=True),
    "in/u.PHN": lines("{start:.0f} {end:.0f} {label}", 44_100),
    "in/u.lab": lines("{start:.0f} {end:.0f} {label}", 1e7),
    "in/u.txt": lines("{start:.6f}\t{end:.6f}\t{label}").replace(".", ","),
}


def source_of(name):
    return "in" if name.startswith("in/") else name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-be"])
@pytest.mark.parametrize("name", FILES)
def test_every_format_labels_the_middle_of_each_window(command, name, encoding):
    record("in/u.wav", voice(0.2, 44_100), 44_100)
    text = FILES[name] if encoding == "utf-8" else FILES[name].replace("\n", " \r\n\r\n")
    Path(name).write_bytes(("\ufeff" * ("16" in encoding) + text).encode(encoding))
    data = packed(command, "in", "--labels", source_of(name))
    assert data.classes == ["a", "b", "č"] and spelt(data) == {"u": SPELT}


@pytest.mark.parametrize("name", FILES)
def test_random_damage_never_ends_in_a_traceback(command, name):
    record("in/u.wav", voice(0.2, 44_100), 44_100)
    intact, random, statuses = FILES[name].encode(), np.random.default_rng(0), set()
    for place in random.integers(len(intact), size=25):
        junk = random.choice([b"", b"\0", b"\xff", b"\n", b" ", b"9" * 30, b"-", b"e308", b'"'])
        Path(name).write_bytes(intact[:place] + junk + intact[place + random.integers(3) :])
        statuses.add(command("pack", "in", "out.h5", "--labels", source_of(name))[0])
    assert statuses == {0, 1}


def test_times_on_the_frame_grid_count_frames_for_audio_and_features_alike(command):
    record("u.wav", voice(0.2))
    Path("u.ctm").write_text("u.wav A 0.00 0.07 a\nu.wav A 0.07 0.11 b")
    np.savez("in.npz", u=np.zeros((18, 2)))
    for source in ("u.wav", "in.npz"):
        assert spelt(packed(command, source, "--labels", "u.ctm")) == {"u": "a" * 7 + "b" * 11}


def test_labels_do_not_drift_where_the_shift_is_no_whole_number_of_samples(command):
    record("u.wav", np.repeat([0, 0.1], [20 * 22_050, 22_050]) * np.resize(voice(), 21 * 22_050), 22_050)
    Path("u.ctm").write_text("u 1 0 20 quiet\nu 1 20 1 sound")
    data = packed(command, "u.wav", "--labels", "u.ctm", "--features", "sample-frequency=22050")
    assert data.frame_shift == 220 / 22_050
    assert data.columns["labels"].argmax() - (data.features[:, 5] > -15).argmax() == 1


def test_gaps_are_pauses_or_ignored_or_named_and_tiers_are_chosen(command):
    record("in/u.wav", voice(0.2))
    Path("in/u.lab").write_text("a transcript")
    Path("in/u.TextGrid").write_text(
        textgrid(segments=[(0, 0.054, " "), (0.054, 0.121, "a"), (0.125, 0.16, "b")])
    )
    assert "8 of 18 frames lie between" in command("pack", "in", "out.h5", "--labels", "in")[2]
    assert spelt(packed(command, "in", "--labels", "in")) == {"u": f"{'sil' * 5}aaaaaabbbb{'sil' * 3}"}
    assert spelt(packed(command, "in", "--labels", "in", "--ignore", "sil")) == {"u": "-----aaaaaabbbb---"}
    assert spelt(packed(command, "in", "--labels", "in", "--gaps", "s")) == {"u": "sssssaaaaaabbbbsss"}
    assert packed(command, "in", "--labels", "in", "--tier", "WORDS").classes == ['say_"[1]"']
    Path("in/u.WRD").write_text("0 3200 word")
    assert packed(command, "in", "--labels", "in", "--tier", "wrd").classes == ["word"]


def test_gaps_that_swallow_the_labels_are_pointed_out(command):
    record("in/u.wav")
    Path("in/u.phn").write_text("0 500 a\n500 1000 SIL")  # milliseconds
    log = command("pack", "in", "out.h5", "--labels", "in", "--gaps", "sil")[2]
    assert "93 of 98 frames lie between" in log and "another unit?" in log and "two classes" in log
    Path("in/u.phn").write_text("0 0.5 a\n0.5 0.9 sil")
    log = command("pack", "in", "out.h5", "--labels", "in", "--gaps", "sil")[2]
    assert "8 of 98 frames lie between" in log and "unit" not in log and "two classes" not in log


def test_labels_that_training_never_saw_can_be_ignored(command, refusal):
    record("in/u.wav", voice(0.2))
    Path("in/u.lab").write_text(lines("{start} {end} {label}"), "utf-8")
    flags = ["--labels", "in", "--gaps", "a"]
    assert packed(command, "in", *flags, "--ignore", "b č", target="train.h5").classes == ["a"]
    message = refusal("pack", "in", "out.h5", *flags, "--like", "train.h5")
    assert "--ignore 'b č'" in message and "did you mean" not in message
    test = packed(command, "in", *flags, "--like", "train.h5", "--ignore", "b č")
    assert spelt(test) == {"u": "-" * 11 + "a" * 7}


def test_accents_match_however_they_are_stored(command):
    record("in/ve\u030cta.wav", voice(0.2))
    Path("in/v\u011bta.lab").write_text("0 0.2 a")
    assert packed(command, "in", "--labels", "in").classes == ["a"]


def test_equal_base_names_keep_their_own_labels_and_archives_share_classes(command, refusal):
    for name, label in (("x/u", "b"), ("y/u", "a"), ("u", "c")):
        record(f"in/{name}.wav", voice(0.05))
        Path(f"in/{name}.phn").write_text(f"0 800 {label}")
    expected = {"u": "ccc", "x/u": "bbb", "y/u": "aaa"}
    assert spelt(packed(command, "in", "--labels", "in", target="all.h5")) == expected
    assert spelt(packed(command, "in/x", "--labels", "in")) == {"u": "bbb"}
    Path("wav.scp").write_text("key in/y/u.wav")
    assert spelt(packed(command, "wav.scp", "--labels", "in")) == {"key": "aaa"}
    second = packed(command, "in/x", "--labels", "in/x", "--like", "all.h5")
    assert second.classes == ["a", "b", "c"] and spelt(second) == {"u": "bbb"}
    assert "overwrite an input" in refusal("pack", "in", "in/x/u.phn", "--labels", "in")
    Path("in/x/u.phn").unlink()
    assert "'x/u': no labels under this name" in refusal("pack", "in", "out.h5", "--labels", "in")


def test_names_in_an_npz_need_no_label_map(command):
    np.savez("in.npz", u=np.zeros((3, 1)))
    np.savez("labels.npz", empty=[], u=["b", "a", "b"], other=[b"c"])
    data = packed(command, "in.npz", "--labels", "labels.npz")
    assert data.classes == ["a", "b", "c"] and spelt(data) == {"u": "bab"}


@pytest.mark.parametrize(
    ("name", "text", "flags", "pattern"),
    [
        ("u.ctm", "u 1 0 0.6 a\nu 1 0.5 0.5 b", "", "line 2: 'b' starts at 0.5 s, before 'a' of line 1"),
        ("u.ctm", "u 1 0 1.2 a", "", "end at 1.2 s, but the utterance at 0.99 s"),
        ("u.ctm", "u 1 0 0.5 a", "", "end at 0.5 s, .* --gaps"),
        ("u.ctm", "v 1 0 1 a", "", "'u': no labels under this name .* for v"),
        ("u.ctm", "u 0 1 a", "", "u.ctm, line 1: .* is no CTM line"),
        ("u.ctm", "", "", "no labels in this file"),
        ("u.ctm", "u 1 0 1 A", "--label-map map", "line 1: the label 'A' is not in the label map"),
        ("u.ctm", "u 1 0 1 a", "--label-map map --gaps sil", "--gaps: the label 'sil' is not"),
        ("u.ctm", "u 1 0 1 a", "--tier phones", "leave out --tier"),
        ("in/u.phn", "0 10000000 a", "", "in another unit"),
        ("in/u.phn", "0 16000 a\n900 800 b", "", "u.phn, line 2: the segment ends before"),
        ("in/u.txt", "some words", "", "u.txt, line 1: 'some words' has no times"),
        ("in/u.other", "", "", "no label file here ends in"),
        ("in/u.TextGrid", textgrid(name="x"), "", r"\['words', 'x'\]; choose one with --tier"),
        ("in/u.TextGrid", textgrid(), "--tier word", "did you mean 'words'"),
        ("in/u.TextGrid", textgrid()[:-30], "", r"u.TextGrid, line \d+: .* cut short"),
        ("in/u.TextGrid", "ooBinaryFile\x08TextGrid", "", "is binary"),
    ],
)
def test_mistakes_are_named(refusal, name, text, flags, pattern):
    record("in/u.wav")
    Path(name).write_text(text)
    Path("map").write_text("a b")
    assert re.search(pattern, refusal("pack", "in", "out.h5", "--labels", source_of(name), *flags.split()))
    assert not Path("out.h5").exists()
