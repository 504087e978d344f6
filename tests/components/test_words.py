"""Embeddings, sampled softmax, text and pretrained vectors."""

import gzip
import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import gradients, layer, make_network, one_pass, train, utterances, values, write_archive
from tnet.corpus.frames import host_targets, place
from tnet.engine.batching import Batching
from tnet.engine.objectives.sampled import SampledSoftmax
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.formats.hdf5.archive import Archive
from tnet.formats.networks import write_network
from tnet.formats.word_vectors import fill_from_vectors
from tnet.training.loop.runner import Runner

TEXT = "the cat sat\n\nthe dog sat on the čat\nA\n"


def language_model(words, units=4):
    network = make_network(
        2, [layer("embedding", vocabulary=words, units=units), layer("linear", units=words), "softmax"]
    )
    network.priors = np.arange(words) / np.arange(words).sum()
    return network


def test_rows_in_use_step_and_decay_once_and_the_rest_stay(ops):
    ids = np.array([[7, 7], [2, -1], [2, 3], [-1, -1], [3, 3]])
    data, network = utterances([5], features=ids, labels=np.arange(5)), language_model(9)
    before, gradient = (
        values(network)[0],
        next(g for p, g in gradients(ops, network, data, (8, 1)).items() if p.by_rows),
    )
    one_pass(ops, network, data, (8, 1), Rule(8, momentum=0.9, weight_decay=0.1), rate=0.5)
    used, after = np.isin(np.arange(9), ids), values(network)[0]
    np.testing.assert_allclose(after[used], (before - 0.5 / 8 * gradient)[used] * 0.95, atol=1e-6)
    np.testing.assert_array_equal(after[~used], before[~used])


def test_padding_decays_no_row(ops):
    data, network = (
        utterances([3], features=np.array([[1, 1], [2, 2], [3, 3]]), labels=np.arange(3)),
        language_model(4),
    )
    before = values(network)[0]
    one_pass(ops, network, data, (2, 1), Rule(10**12, weight_decay=0.5), rate=1)
    np.testing.assert_allclose(values(network)[0], before * [[1], [0.5], [0.5], [0.5]], rtol=1e-6)


def sampled_pass(ops, network, data, shape, samples):
    weights = Weights(ops, network)
    frames = place(ops, data, host_targets(data, [network.output_width]))
    objective = SampledSoftmax(samples=samples)
    objective.prepare(network, data.columns)
    return Runner(network, weights, frames, objective, Batching(shape), Sgd(weights, Rule(1))), weights


@pytest.mark.parametrize("device", ["cpu", "host-bf16"])
def test_a_step_has_no_buffer_that_grows_with_a_table(device):
    ops, random, words = open_ops(device), np.random.default_rng(0), 100_000
    data = utterances(
        [64], features=random.integers(words, size=(64, 2)), labels=random.integers(words, size=64)
    )
    network, before = language_model(words, units=64), ops.allocated
    runner, _ = sampled_pass(ops, network, data, (32, 1), 16)
    runner.run("warm")
    # The two tables, and on a GPU the output layer's bf16 copy for the exact softmax.
    assert (ops.allocated - before) / (words * 64 * 4) < (2.2 if device == "cpu" else 2.7)
    tracemalloc.start()
    runner.run("measured")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < words * 4


def test_many_samples_approach_the_exact_loss_and_update(ops):
    random, exact, sampled = np.random.default_rng(0), language_model(6), language_model(6)
    data = utterances(
        [9],
        features=random.integers(6, size=(9, 2)),
        labels=random.integers(-1, 6, 9),
        weights=random.random(9),
    )
    before, (runner, weights) = (
        values(exact),
        sampled_pass(ops, sampled, data, (11, 1), 30_000 if ops.shares_host_memory else 6000),
    )
    expected, got = one_pass(ops, exact, data, (11, 1), Rule(1), rate=1), runner.run("sampled", rates=1)
    weights.pull()
    assert (got.loss, got.frames, got.accuracy) == (
        pytest.approx(expected.loss, rel=0.02),
        expected.frames,
        None,
    )
    for start, wanted, found in zip(before, values(exact), values(sampled), strict=True):
        assert np.linalg.norm(found - wanted) < 0.06 * np.linalg.norm(wanted - start)


def test_text_to_a_model_that_reports_the_exact_perplexity(command, folder, monkeypatch):
    monkeypatch.setattr("tnet.backends.cpu.ops.CpuOps.slice_bytes", 40)  # so that validation is sliced
    Path("t.txt").write_text(TEXT * 30)
    command("pack", "t.txt", "t.h5")
    recipe = {
        "data": {"train": "t.h5", "valid": "t.h5"},
        "network": [layer("embedding", units=8), layer("lstm", cells=8), "linear", "softmax"],
        "objective": "sampled_softmax",
        "sgd": {"learning_rate": 4, "streams": 4, "steps": 5, "samples": 6},
        "schedule": {"type": "cosine", "epochs": 12},
    }
    best = min(each["valid_perplexity"] for each in train(open_ops("cpu"), recipe, folder / "run")[1])
    assert json.loads(command("score", "run/final.nnet", "t.h5", "--json")[1])["perplexity"] == pytest.approx(
        best
    )
    with Archive(Path("t.h5")) as archive:
        data, network = archive.read(), tnet.load("run/final.h5")
    outputs = np.vstack([network.forward(ids) for _, ids in data.each()])
    assert best == pytest.approx(
        np.exp(-np.log(outputs[np.arange(len(outputs)), data.columns["labels"]]).mean()), rel=1e-5
    )
    assert best < 1.6  # only the first two words of a line are uncertain


def test_packing_text(command, refusal, folder):
    Path("t.txt").write_bytes(("\ufeff" + TEXT.replace("\n", " \r\n").replace("cat ", "cat\t")).encode())
    Path("other").write_text("A bird sat")
    command("pack", "t.txt", "t.h5", "--vocabulary", "5")
    command("pack", "other", "other.h5", "--vocabulary", "t.h5")
    with Archive(Path("t.h5")) as first, Archive(Path("other.h5")) as second:
        data, other = first.read(), second.read()
    assert data.classes == other.classes == ["</s>", "<unk>", "the", "sat", "A"]
    assert (data.names, data.offsets.tolist()) == (["line1", "line3", "line4"], [0, 4, 11, 13])
    assert (other.features.ravel().tolist(), other.columns["labels"].tolist()) == ([0, 4, 1, 3], [4, 1, 3, 0])
    Path("list").write_text("</s> A sat")
    assert "other, line 1: 'bird' is not in the vocabulary" in refusal(
        "pack", "other", "o.h5", "--vocabulary", "list"
    )
    for content, message in ((b"\n", "no words"), ("café au lait".encode("latin-1"), "not UTF-8")):
        Path("bad.txt").write_bytes(content)
        assert message in refusal("pack", "bad.txt", "o.h5")


@pytest.mark.parametrize("bad", [9, -2, 1.5])
def test_an_id_outside_the_vocabulary_is_refused(refusal, folder, bad):
    features = np.array([[0, 1], [-1, 8], [3, bad]])
    write_archive("a.h5", features=features, labels=[0, 1, 2], offsets=[0, 0, 1, 3], names=["x", "y", "z"])
    write_network(language_model(9), Path("net.h5"))
    Path("r.yaml").write_text("data: {train: a.h5}\nnetwork: net.h5")
    for arguments in (
        ("train", "r.yaml"),
        ("score", "net.h5", "a.h5"),
        ("forward", "net.h5", "a.h5", "out.h5"),
    ):
        assert f"a.h5, utterance 'z', frame 1: the id {bad} is outside the vocabulary" in refusal(*arguments)
    with pytest.raises(tnet.TnetError, match="frame 2: the id"):
        tnet.load("net.h5").forward(features)


def with_vectors(folder, text, **options):
    write_archive("a.h5", features=[[0], [1], [2]], labels=[0, 1, 2], classes=["a", "č", "c"])
    Path("v.txt").write_bytes(text.encode())
    entries = [layer("embedding", units=2, vectors="v.txt", init="zeros", **options), "linear", "softmax"]
    recipe = {"data": {"train": "a.h5", "valid": 0}, "network": entries, "schedule": {"epochs": 0}}
    return values(train(open_ops("cpu"), recipe, folder / "run")[0])[0].tolist()


@pytest.mark.parametrize(
    "text", ["č 1 2\n. . . 7 7\na 3 4e0\na 9 9", "\ufeff3 2\r\nč 1 2 \r\n\r\nA 5 6\r\na\t3\t4\r\n"]
)
def test_pretrained_vectors_go_to_their_words(folder, text):
    assert with_vectors(folder, text) == [[3, 4], [1, 2], [0, 0]]


@pytest.mark.parametrize(
    "saved", [lambda text: gzip.compress(text.encode()), lambda text: text.encode("utf-16")]
)
def test_pretrained_vectors_may_be_gzipped_or_utf16(folder, saved):
    Path("v.txt").write_bytes(saved("a\xa0b 1 2\nč 3 4\n"))
    table = np.zeros((2, 2), np.float32)
    assert fill_from_vectors(Path("v.txt"), ["č", "a\xa0b"], table) == 2 and table.tolist() == [
        [3, 4],
        [1, 2],
    ]


def test_pretrained_vectors_follow_a_word_list_or_else_their_lines(folder):
    Path("words").write_text("z y x w")
    assert with_vectors(folder / "1", "x 1 2\nw 3 4", words="words") == [[0, 0], [0, 0], [1, 2], [3, 4]]
    assert with_vectors(folder / "2", "p 1 2\n" * 3 + "q 3 4", vocabulary=4) == [[1, 2]] * 3 + [[3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3", "line 1: 3 values where the embedding has 2"),
        ("a 1 2\nc 1", "line 2: 1 values"),
        ("a 1 nan", "line 1: .* no finite number"),
        ("5 2\na 1 2", "promises 5 vectors but there are 1"),
        ("A 1 2", "none of these words"),
    ],
)
def test_bad_vectors_are_refused(folder, text, message):
    with pytest.raises(tnet.TnetError, match=re.compile(f"v.txt.*{message}")):
        with_vectors(folder, text)
