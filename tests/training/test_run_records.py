"""What a run leaves to be read: how it ended, its log, and events for TensorBoard."""

import json
import signal
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from tests.devices import open_ops
from tests.helpers import layer, toy_archive, train, write_archive
from tests.runs import after_each_epoch, spoken
from tests.training.pages import Page
from tnet.base.errors import TnetError
from tnet.training.progress import Schedule


def report():
    return Page(Path("run/report.html").read_text()).text


def stop_after_the_first_epoch(patch):
    step = Schedule.step
    patch.setattr(Schedule, "step", lambda *given: signal.raise_signal(signal.SIGINT) or step(*given))


def scalars(path):
    """An event file is records of a length, a checksum, an event and another checksum."""
    content, found = path.read_bytes(), []
    while content:
        (length,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        found += [(each.tag, event.step, each.simple_value) for each in event.summary.value]
    return found


def test_a_stopped_and_resumed_run(recipe, command, monkeypatch):
    toy_archive("train.h5", speakers=[f"<speaker {index // 2}>" for index in range(10)])
    Path("r.yaml").write_text(json.dumps(recipe))
    arguments = ["r.yaml", "data.valid=0.2", "schedule={type: cosine, epochs: 3}", "--output", "run"]
    with monkeypatch.context() as patch:
        stop_after_the_first_epoch(patch)
        first = command("train", *arguments)[2]
    assert "cut short after 1 of 3 epochs: it was told to stop" in report()

    status, _, second = command("train", *arguments, "tensorboard=true", "--resume")
    assert status == 0 and "ended after the 3 epochs" in report() and "cut short" not in report()
    assert "held-out speakers <speaker " in report() and "8 utterances, 160 frames, 4 speakers" in report()
    assert "schedule type: cosine, epochs: 3" in report()
    kept, printed = (
        Path("run/train.log").read_text().replace("\\", "/").splitlines(),
        (first + second).splitlines(),
    )
    assert [each for each in printed if each not in kept] == [
        printed[0],
        "tnet-train: interrupted",
        printed[0],
    ]

    metrics = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    (events,) = Path("run").glob("events.out.tfevents.*")
    assert [each[1:] for each in scalars(events) if each[0] == "loss/valid"] == [
        (each["epoch"], np.float32(each["valid_loss"])) for each in metrics
    ]


def test_tensorboard_without_its_library(recipe, refusal, monkeypatch):
    Path("r.yaml").write_text(json.dumps(recipe))
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert "pip install tensorboardX" in refusal("train", "r.yaml", "tensorboard=true")
    assert not Path("runs").exists()


@pytest.fixture
def unsteady(folder):
    """Features far from 0, on which the default rate is too high for a ReLU network."""
    random = np.random.default_rng(0)
    labels = random.integers(3, size=4000)
    write_archive("train.h5", features=random.normal(15, 3, (4000, 60)) + labels[:, None], labels=labels)
    hidden = [layer("linear", units=32), "relu"]
    return {"data": {"train": "train.h5"}, "network": [*hidden, *hidden, "linear", "softmax"]}


def test_a_loss_that_blows_up_is_a_divergence_though_it_stays_finite(unsteady, caplog):
    _, unguarded = train(open_ops("cpu"), unsteady, Path("old"), "schedule={retries: 0, epochs: 1}")
    _, metrics = train(open_ops("cpu"), unsteady, Path("run"), "schedule.epochs=1")
    assert unguarded[0]["train_loss"] > 1000 and metrics[0]["train_loss"] < 100
    assert "epoch 1: the loss has blown up to" in caplog.text and "The loss blew up" in report()


def test_the_error_that_ends_a_run_is_in_its_report_and_its_log(unsteady):
    with pytest.raises(TnetError, match="epoch 1: the loss"):
        train(open_ops("cpu"), unsteady, Path("run"), "schedule.retries=1", "sgd.learning_rate=50")
    assert "cut short after 0 of 20 epochs: epoch 1: the loss" in report()
    assert "cut short: epoch 1: the loss" in Path("run/train.log").read_text()


def test_what_is_shared_holds_no_folder(folder, command, monkeypatch):
    home = folder / "Ann Private"
    home.mkdir()
    monkeypatch.chdir(home)
    Path("words.dict").write_text("ab a b\nba b a\ncab c a b\nbc b c\n")
    recipe = {
        "data": {"train": spoken("a.h5")},
        "objective": "ctc",
        "export": ["onnx", "kaldi"],
    }
    recipe |= {"network": ["linear", "softmax"], "units": {"type": "lexicon", "path": "words.dict"}}
    Path("r.yaml").write_text(json.dumps(recipe | {"schedule": {"epochs": 2}}))
    assert command("train", home / "r.yaml", "--output", home / "whole")[0] == 0
    after_each_epoch(monkeypatch, lambda: Path("run/final.h5").unlink())
    assert command("train", home / "r.yaml", "sgd.learning_rate=0", "--output", home / "run")[0] == 1
    assert "epochs: final.h5 is not the best" in report() and "quote words of the data" in report()
    for path in [*home.glob("*/final.*"), *home.glob("*/report.html")]:
        assert b"Private" not in path.read_bytes(), path
