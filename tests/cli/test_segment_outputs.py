"""The formats in which tnet-forward writes segments, and the flags that choose among them."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.echoes import echo, logits
from tests.helpers import layer, make_network
from tests.sounds import noise, packed, record, spelt, write
from tnet.formats.networks import write_network
from tnet.inference.decoding.selection import Selection

pytestmark = pytest.mark.usefixtures("folder")

LETTERS = {"x/u": "aaabbbbaac", "v": "bbcc"}


@pytest.fixture
def forward(command):
    echo()
    np.savez("in.npz", **{name: logits(each) for name, each in LETTERS.items()})
    np.savez("v.npz", v=logits(LETTERS["v"]))

    def run(source, output, *flags):
        status, _, log = command("forward", "net.h5", source, output, "--penalty", "0", *flags)
        assert status == 0, log

    return run


@pytest.mark.parametrize("output", ["out.rttm", "textgrid:out", "audacity:out"])
def test_written_labels_are_read_back(command, forward, output):
    for _ in range(2):  # the second run replaces the files of the first
        forward("in.npz", output)
    assert spelt(packed(command, "in.npz", "--labels", output.split(":")[-1])) == LETTERS


def test_the_lines_of_each_format(forward):
    for name, text in {
        "v.rttm": "SPEAKER v 1 0.010 0.030 <NA> <NA> c <NA> <NA>\n",
        "v.txt": "0.010000\t0.040000\tc\n",
        "segments": "v-00000010-00000040 v 0.010 0.040\n",
        "v.ctm": "v 1 0.010 0.030 c\n",
    }.items():
        forward("v.npz", name, "--keep", "c", "--pad", "0.01")
        assert Path(name).read_text() == text


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(min_duration=2), [(0, 7, "a"), (7, 10, "b"), (11, 14, "c")]),
        (Selection(frozenset("a"), 3), [(0, 3, "a"), (4, 7, "a")]),
        (Selection(frozenset("a"), pad=0.5), [(0, 7.5, "a"), (9.5, 11.5, "a")]),
        (Selection(frozenset("bc"), 2, 2), [(5, 10.5, "b"), (10.5, 14, "c")]),
        (Selection(min_duration=4), []),
    ],
)
def test_selection(selection, expected):
    segments = [(0, 3, "a"), (3, 4, "b"), (4, 7, "a"), (7, 10, "b"), (10, 11, "a"), (11, 14, "c")]
    assert [interval[:3] for interval in selection.of(segments, 14)] == expected


def test_kaldi_segments_cut_the_recordings_that_they_came_from(command, forward):
    record("talk.wav", np.concatenate([noise(1) // 1000, noise(0.5), noise(0.5) // 1000]))
    data = packed(command, "talk.wav", "--normalize", "utterance")
    network = make_network(23, [layer("linear", units=2), "softmax"])
    for each in network.parameters():
        each.value[:] = 0
    weights = next(each.value for each in network.parameters() if each.value.ndim == 2)
    (weights if len(weights) == 2 else weights.T)[1] = 1
    network.classes, network.audio = ["sil", "speech"], data.audio
    write_network(network, Path("net.h5"))
    write("data/wav.scp", "call talk.wav")
    write("data/segments", "late call 0.6 -1")
    forward("data", "new.segments", "--keep", "speech")
    name, recording, *times = Path("new.segments").read_text().split()
    assert recording == "call" and list(map(float, times)) == pytest.approx([1, 1.5], abs=0.025)
    Path("new.segments").replace("data/segments")
    assert packed(command, "data").names == [name]


@pytest.mark.parametrize(
    ("names", "output", "flags", "message"),
    [
        (["u", "v"], "out.TextGrid", [], "give textgrid:FOLDER"),
        (["a b", "a_b"], "out.ctm", [], "would be one"),
        (["../u"], "audacity:out", [], "outside the folder"),
        (["u"], "u.txt", [], "would replace this text file"),
        (["u"], "out.ctm", ["--keep", "a d"], "no class 'd'"),
        (["u"], "out.npz", ["--pad", "1"], "leave out --keep"),
    ],
)
def test_mistakes(refusal, names, output, flags, message):
    echo()
    write("u.txt", "a transcript")
    np.savez("in.npz", **dict.fromkeys(names, logits("ab")))
    assert message in refusal("forward", "net.h5", "in.npz", output, *flags)
    assert sorted(map(str, Path().iterdir())) == ["in.npz", "net.h5", "u.txt"]
    assert Path("u.txt").read_text() == "a transcript"
