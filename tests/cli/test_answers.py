"""Segments from tnet-forward, and tnet-score's breakdown."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from tests.cli.echoes import echo, logits, numbers
from tests.helpers import layer, make_network, write_archive
from tests.sounds import packed, read, record, spelt
from tnet.formats.networks import write_network
from tnet.inference.decoding.segments import Smoother, Viterbi
from tnet.inference.scoring import breakdown

pytestmark = pytest.mark.usefixtures("folder")


def scored(command, *flags):
    status, output, log = command("score", "net.h5", "in.h5", "--json", *flags)
    assert status == 0, log
    figures = json.loads(output)
    return figures | {
        key: [tuple(each.values()) for each in figures[key]] for key in ("classes", "confusions")
    }


@pytest.mark.parametrize("penalty", [0, 0.7, 2, 50])
def test_viterbi_finds_the_best_of_all_paths(penalty):
    paths = np.array(list(product(range(3), repeat=7)))
    for seed in range(20):
        scores, viterbi = np.random.default_rng(seed).normal(size=(7, 3)).astype("f4"), Viterbi(3, penalty)
        for piece in np.split(scores, [2, 2, 3]):
            viterbi.feed(piece)
        totals = scores[np.arange(7), paths].sum(1) - penalty * (np.diff(paths) != 0).sum(1)
        label, start, end = viterbi.segments().T
        assert np.repeat(label, end - start).tolist() == paths[totals.argmax()].tolist()


def test_smoothing_knows_how_long_the_pause_has_been():
    network = make_network(3, ["softmax"])
    network.classes = ["speech", "sil", "music"]
    smoother, silences = Smoother(network, 1), []
    for letters in ("aab", "bb", "c"):
        smoother.feed(logits(letters).astype("f4"))
        silences.append(smoother.silence)
    assert silences == [1, 3, 0]
    assert [segment[:3] for segment in smoother.finish()["classes"]] == [
        (0, 2, "speech"),
        (2, 5, "sil"),
        (5, 6, "music"),
    ]


def test_segments_are_smoothed_named_and_timed(command, refusal):
    echo()
    np.savez("in.npz", **{"my u": logits("aaabaaccc"), "empty": logits(""), "v": logits("b")})
    assert "taken as 10 ms" in command("forward", "net.h5", "in.npz", "out.CTM")[2]
    assert Path("out.CTM").read_text() == "my_u 1 0.000 0.060 a\nmy_u 1 0.060 0.030 c\nv 1 0.000 0.010 b\n"
    command("forward", "net.h5", "in.npz", "out.ctm", "--penalty", "0")
    assert Path("out.ctm").read_text().split()[4::5] == list("abacb")
    echo("tanh")
    assert "need class probabilities" in refusal("forward", "net.h5", "in.npz", "out.ctm")


def test_each_softmax_block_of_bare_features_is_a_channel(command):
    echo(layer("block_softmax", sizes=[2, 2]), 4, "")
    np.savez("in.npz", u=logits("aabb", 4) + logits("dddd", 4))
    command("forward", "net.h5", "in.npz", "out.ctm")
    assert Path("out.ctm").read_text() == "u 1 0.000 0.020 0\nu 1 0.020 0.020 1\nu 2 0.000 0.040 3\n"


@pytest.mark.parametrize("settings", ["fbank", "frame-shift=5", "frame-shift=20,snip-edges=false"])
def test_written_segments_are_read_back_onto_the_same_frames(command, settings):
    record("u.wav", np.random.default_rng(0).normal(0, 0.1, 8000))
    data = packed(command, "u.wav", "--features", settings, "--normalize", "utterance", target="in.h5")
    network = make_network(23, [layer("linear", units=3), "softmax"])
    network.classes, network.audio = list("abc"), data.audio
    write_network(network, Path("net.h5"))
    command("forward", "net.h5", "in.h5", "y.h5")
    expected = "".join("abc"[each] for each in read("y.h5").features.argmax(1))
    for source in ("u.wav", "in.h5"):
        command("forward", "net.h5", source, "u.ctm", "--penalty", "0")
        assert spelt(packed(command, source, "--labels", "u.ctm", "--like", "net.h5")) == {"u": expected}


@pytest.mark.parametrize(
    ("labels", "answers", "expected"),
    [
        ("aabbcc", "abbbcc", (3, 0)),
        ("aabbcc", "aaaccc", (3, 1)),
        ("aaaaaa", "aabbaa", (1, 2)),
        ("aabbcc", "aaddcc", (3, 1)),
        ("aa--aa", "aabcaa", (2, 0)),
        ("", "", (0, 0)),
    ],
)
@pytest.mark.parametrize("longest", [2000, 2])
def test_phone_errors(monkeypatch, labels, answers, expected, longest):
    monkeypatch.setattr(breakdown, "_LONGEST_COMPARISON", longest)
    assert breakdown.phone_errors(numbers(labels), numbers(answers)) == expected


LABELS = numbers("aaaaabbb-" + "ccaa")


@pytest.mark.parametrize(
    "targets",
    [
        {"labels": LABELS},
        {"labels": LABELS.clip(0).astype("u1"), "weights": LABELS >= 0},
        {"targets": (0.7 * np.eye(3)[LABELS] + 0.1) * (LABELS >= 0)[:, None]},
        {
            "target_ids": np.where(LABELS[:, None] < 0, -1, (LABELS[:, None] + [1, 0, 0]) % 3),
            "target_weights": np.tile([0.4, 0.3, 0.3], (13, 1)),
        },
    ],
)
def test_score_breaks_every_kind_of_target_down(command, targets):
    echo()
    write_archive("in.h5", features=logits("aabaabbbc" + "aaaa"), offsets=[0, 9, 9, 13], **targets)
    figures = scored(command)
    assert figures["classes"] == [("a", 7, 6 / 7), ("b", 3, 1), ("c", 2, 0)]
    assert figures["confusions"] == [("c", "a", 2), ("a", "b", 1)]
    assert (figures["phones"], figures["phone_error_rate"]) == (4, 1 / 4)
    assert scored(command, "--penalty", "0")["phone_error_rate"] == 3 / 4
    text = " ".join(command("score", "net.h5", "in.h5")[1].split())
    assert all(each in text for each in ("phone error rate 25.00%, phones 4", "a 7 85.71%", "c -> a 2"))


@pytest.mark.parametrize("classes", [("non-speech", "speech"), ("voice", "SIL"), ("speech", "x"), ()])
def test_missed_and_false_alarm_time(command, classes):
    echo(width=2, classes=classes)
    sought, swap = ("voice" in classes or "x" in classes), str.maketrans("ab", "ba")
    labels, answers = (
        each.translate(swap) if sought else each for each in ("aaaabbbbbbaa--", "abaaaabbbbbbbb")
    )
    write_archive("in.h5", features=logits(answers, 2), labels=numbers(labels))
    keys = "missed_seconds", "false_alarm_seconds", "missed_rate", "false_alarm_rate"
    for flags, expected in (
        ([], [0.02, 0.03, 2 / 6, 3 / 6]),
        (["--min-duration", "0.02", "--pad", "0.01"], [0.01, 0.02, 1 / 6, 2 / 6]),
    ):
        figures = scored(command, "--penalty", "0", *flags)
        assert [figures[key] for key in keys] == expected
        assert figures["detected"] == [(classes or "01")[not sought]]
    text = command("score", "net.h5", "in.h5", "--penalty", "0")[1]
    assert "missed 0.02 s (33.33% of its time), false alarm 0.03 s (50.00% of the other time)" in text


def test_of_more_classes_some_can_be_detected(command, refusal):
    echo()
    write_archive("in.h5", features=logits("abcc"), labels=numbers("ccca"))
    assert "detected" not in scored(command)
    figures = scored(command, "--keep", "b,c", "--penalty", "0")
    assert (figures["missed_seconds"], figures["false_alarm_rate"]) == (0.01, 1)
    assert "two classes or --keep" in refusal("score", "net.h5", "in.h5", "--pad", "1")


def test_tasks_are_scored_within_their_blocks(command):
    echo(layer("block_softmax", sizes=[2, 2]), 4, "")
    labels = [[0, 1], [0, 1], [1, -1], [1, 0]]
    write_archive("in.h5", features=logits("aabb", 4) + logits("dddd", 4), labels=labels)
    figures = scored(command)
    assert figures["classes"] == [("0", 2, 1), ("1", 2, 1), ("3", 2, 1), ("2", 1, 0)]
    assert figures["confusions"] == [("2", "3", 1)] and figures["phone_error_rate"] == 1 / 4


def test_without_a_softmax_there_are_no_phones_and_for_regression_no_classes(command):
    echo("tanh", classes="")
    write_archive("in.h5", features=logits("ab"), labels=[0, 0], classes=list("xyz"))
    assert scored(command)["confusions"] == [("x", "y", 1)] and "phones" not in scored(command)
    write_archive("in.h5", features=logits("ab"), targets=logits("ab"))
    assert set(json.loads(command("score", "net.h5", "in.h5", "--json")[1])) == {"loss", "accuracy", "frames"}


def test_of_600000_classes_only_those_that_occur_are_counted(command):
    write_network(make_network(2, [layer("linear", units=600_000), "softmax"]), Path("net.h5"))
    write_archive("in.h5", features=np.ones((70, 2)), labels=599_999 - np.arange(70))
    text = command("score", "net.h5", "in.h5")[1]
    assert "and 6 rarer classes" in text and len(text.splitlines()) < 90
