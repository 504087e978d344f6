"""CTC against PyTorch, and the cases that other tools have got wrong."""

import contextlib
import copy
import itertools
import json

import h5py
import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import layer, make_network, train, values, write_archive
from tests.runs import signal_at, spoken
from tnet.base.errors import TnetError
from tnet.formats.networks import read_network, write_network
from tnet.speech.tokenizer import Tokenizer
from tnet.training import transcripts

pytestmark = pytest.mark.usefixtures("pause_after_every_step")

TEXTS = ["ab ba", "aab", "", "b", "ba a bb", "abab", "a", "bb a"]
LENGTHS = [17, 8, 5, 1, 30, 13, 9, 12]
ONE_STEP = ("schedule={type: constant, epochs: 1}", "sgd={learning_rate: 1, gradient: sum}")


def archive(path, texts=TEXTS, lengths=LENGTHS):
    features = np.random.default_rng(0).normal(size=(sum(lengths), 3)).astype(np.float32)
    return str(write_archive(path, features=features, offsets=np.cumsum([0, *lengths]), transcripts=texts))


@pytest.fixture
def recognizer(folder):
    return {
        "data": {"train": spoken(folder / "a.h5"), "valid": 0.25},
        "objective": "ctc",
        "network": [
            layer("splice", context=2),
            layer("subsample", factor=2),
            layer("linear", units=16),
            "tanh",
            "linear",
            "softmax",
        ],
        "optimizer": "adamw",
        "sgd": {"learning_rate": 0.05, "batch_frames": 256},
        "schedule": {"type": "cosine", "epochs": 8, "average": 3},
        "augment": {"speed": True, "spec_augment": True},
    }


@pytest.mark.parametrize("aligned_loss", [0, 1])
def test_loss_and_gradient_are_pytorchs(ops, folder, spoilt_scratch, aligned_loss):
    """A run ends on CTC alone, so in a single epoch the second loss has no say."""
    torch = pytest.importorskip("torch")
    start = make_network(
        3,
        [layer("linear", units=5), layer("subsample", factor=2), "tanh", layer("linear", units=4), "softmax"],
    )
    write_network(start, folder / "start.h5", "hdf5")
    recipe = {
        "data": {"train": archive(folder / "a.h5"), "valid": 0},
        "objective": "ctc",
        "network": "start.h5",
    }
    network, (line,) = train(ops, recipe, folder / "run", *ONE_STEP, f"aligned_loss={aligned_loss}")

    weights = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in values(start)]
    with h5py.File(folder / "a.h5") as file:
        utterances = torch.tensor(file["features"][()], dtype=torch.float64).split(LENGTHS)
    loss, rows = 0, 0
    for x, text in zip(utterances, TEXTS, strict=True):
        y = (torch.tanh(x[::2] @ weights[0].T + weights[1]) @ weights[2].T + weights[3]).log_softmax(1)
        units = torch.tensor(Tokenizer(network.units).encode(text)).long()
        loss += torch.nn.functional.ctc_loss(y[:, None], units[None], [len(y)], [len(units)], reduction="sum")
        rows += len(y)
    loss.backward()
    assert line["frames"] == sum(LENGTHS)
    assert line["train_loss"] == pytest.approx(loss.item() / rows, abs=1e-5)
    for before, after in zip(weights, values(network), strict=True):
        np.testing.assert_allclose(before.detach() - torch.tensor(after), before.grad, atol=1e-4)


def test_an_utterance_with_no_path_is_named_and_adds_nothing(ops, folder, caplog):
    results = []
    for name, texts, lengths in (("with", [*TEXTS, "aab"], [*LENGTHS, 3]), ("without", TEXTS, LENGTHS)):
        recipe = {
            "data": {"train": archive(folder / f"{name}.h5", texts, lengths), "valid": 0},
            "objective": "ctc",
        }
        network, (line,) = train(ops, recipe | {"network": ["linear", "softmax"]}, folder / name, *ONE_STEP)
        results.append((line["train_loss"], *values(network)))
    assert "1 of 9 training utterances add no loss" in caplog.text and "utt8 needs 4 and has 3" in caplog.text
    for one, other in zip(*results, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_it_learns_and_its_error_rate_is_that_of_tnet_score(recognizer, folder, command):
    recognizer["data"]["valid"] = archive_path = spoken(folder / "b.h5", 9)
    for epochs in (1, 8):
        _, metrics = train(open_ops("cpu"), recognizer, folder / str(epochs), f"schedule.epochs={epochs}")
        scored = json.loads(command("score", folder / f"{epochs}/final.h5", archive_path, "--json")[1])
        assert metrics[-1]["valid_error_rate"] == scored["word_error_rate"]
        assert metrics[-1]["valid_character_error_rate"] == scored["character_error_rate"]
        assert (scored["word_error_rate"] < 0.1) == (epochs == 8)


@pytest.mark.parametrize(("device", "memory"), [("cpu", "1GB"), ("cpu", "120kB"), ("cuda-bf16", "1GB")])
def test_a_stopped_run_ends_with_the_same_bits(recognizer, folder, monkeypatch, device, memory):
    ops, changes = open_ops(device), ("schedule.epochs=3", f"data.memory={memory}")
    whole, expected = train(ops, recognizer, folder / "whole", *changes)
    for stops in itertools.count():
        with monkeypatch.context() as patch, contextlib.suppress(SystemExit):
            signal_at(patch, 5)
            resumed, metrics = train(ops, recognizer, folder / "broken", *changes, resume=True)
            break
        assert stops < 20
    assert stops > 1
    assert whole.checksum() == resumed.checksum()
    assert [each["valid_error_rate"] for each in metrics] == [each["valid_error_rate"] for each in expected]


def test_the_result_is_the_mean_of_the_last_epochs(recognizer, folder):
    recognizer |= {"schedule": {"type": "constant", "epochs": 3}, "aligned_loss": 0}
    recognizer["data"]["valid"] = 0
    ends = [
        values(train(open_ops("cpu"), recognizer, folder / str(n), f"schedule.epochs={n}")[0]) for n in (2, 3)
    ]
    mean = values(train(open_ops("cpu"), recognizer, folder / "mean", "schedule.average=2")[0])
    for found, *parts in zip(mean, *ends, strict=True):
        np.testing.assert_allclose(found, np.mean(parts, axis=0), atol=1e-6)


def test_the_second_loss_ties_the_outputs_to_the_aligners_labels(ops, folder, monkeypatch):
    """The labels say `b` throughout, so against CTC alone the weights can only move that way."""
    monkeypatch.setattr(transcripts, "frame_labels", lambda _, own, *__: [np.full(len(x), 3) for x in own])
    recipe = {"data": {"train": archive(folder / "a.h5"), "valid": 0}, "objective": "ctc"}
    recipe |= {"network": ["linear", "softmax"], "sgd": {"learning_rate": 0.01}}
    recipe["schedule"] = {"type": "constant", "epochs": 3}
    plain, guided = (values(train(ops, recipe, folder / f"{n}", f"aligned_loss={n}")[0])[1] for n in (0, 1))
    assert np.sign(guided - plain).tolist() == [-1, -1, -1, 1]


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_run_too_short_for_the_second_loss_aligns_nothing(recognizer, folder, monkeypatch, epochs):
    monkeypatch.setattr(transcripts, "frame_labels", lambda *_: pytest.fail("the aligner ran"))
    plain, guided = (
        train(open_ops("cpu"), recognizer, folder / f"{n}", f"schedule.epochs={epochs}", f"aligned_loss={n}")
        for n in (0, 1)
    )
    assert plain[0].checksum() == guided[0].checksum()


def test_a_recogniser_that_trains_on_keeps_its_units(recognizer, folder):
    first, _ = train(open_ops("cpu"), recognizer, folder / "first", "schedule.epochs=1")
    fewer = copy.deepcopy(recognizer) | {"network": "first/final.h5"}
    fewer["data"]["train"] = spoken(folder / "one.h5", 1)
    train(open_ops("cpu"), fewer, folder / "second", "schedule.epochs=1", "data.valid=0", "units=bpe")
    assert read_network(folder / "second/final.h5").units.symbols == first.units.symbols


@pytest.mark.parametrize(
    ("changes", "epochs"), [([], 3), (["schedule.min_epochs=4"], 4), (["schedule.epochs=1"], 1)]
)
def test_the_schedule_is_sized_to_the_corpus(recognizer, folder, changes, epochs):
    recognizer |= {
        "schedule": {"type": "cosine", "updates": 3},
        "sgd": {"batch_frames": 5000},
        "aligned_loss": 0,
    }
    assert len(train(open_ops("cpu"), recognizer, folder / "run", *changes)[1]) == epochs


def test_a_stuck_run_says_so(recognizer, folder, caplog):
    recognizer["network"][-2] = layer("linear", init={"weights": "zeros"})
    train(
        open_ops("cpu"),
        recognizer,
        folder / "run",
        "schedule.epochs=1",
        "sgd.learning_rate=0",
        "aligned_loss=0",
    )
    assert "seems stuck" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.train=bare.h5", "bare.h5: the archive has no transcripts"),
        ("network=[linear]", "end the network in softmax"),
        ("network=[{type: linear, units: 9}, softmax]", "9 outputs, but there are 5 units"),
        ("network.1.factor=99", "no training utterance can be used"),
        ("schedule.score=accuracy", "has no accuracy"),
        ("schedule.type=newbob", "newbob does not know its last epochs"),
        ("sgd.batch_size=8", "use sgd.batch_frames"),
    ],
)
def test_mistakes_are_named(recognizer, folder, change, message):
    archive(folder / "bare.h5", None)
    with pytest.raises(TnetError, match=message):
        train(open_ops("cpu"), recognizer, folder / "run", change)
