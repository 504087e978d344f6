"""Runs that are killed, stopped, starved of disk or changed, and then resumed."""

import errno
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import ROOT, layer, make_network, toy_archive, train, values
from tests.runs import (
    DEEP,
    RBM,
    STREAMED,
    VARIANTS,
    after_each_epoch,
    assert_like,
    before_each_pause,
    contents,
    in_child,
    limit,
    outcome,
    same_bits,
    signal_at,
    write_recipe,
)
from tnet import TnetError
from tnet.backends.cpu.ops import is_faster
from tnet.formats.hdf5 import checkpoint
from tnet.formats.networks import read_network, write_network
from tnet.training.folder import RunFolder
from tnet.training.loop import runner as passes

pytestmark = pytest.mark.usefixtures("pause_after_every_step")

NEWBOB = [
    "schedule={type: newbob, score: loss, epochs: 12, min_epochs: 12, warmup: 0.5}",
    "sgd.learning_rate=6",
]


def kill_self_after(renames, calls):
    """At a moment counted in files replaced and then in function calls, so that a seed decides it."""
    left = itertools.count(renames, -1), itertools.count(calls, -1)

    def called(*_):
        if not next(left[1]):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(lambda event, _: event == "os.rename" and not next(left[0]) and sys.setprofile(called))


@pytest.mark.parametrize("extra", [VARIANTS["conv"], VARIANTS["lstm"] + STREAMED], ids=["dense", "recurrent"])
@pytest.mark.posix
def test_twenty_kills_change_no_bit(recipe, folder, extra):
    ops, random, overrides = open_ops("cpu"), np.random.default_rng(7), [*NEWBOB, *extra]
    _, metrics = train(ops, recipe, folder / "unbroken", *overrides)
    assert {each["accepted"] for each in metrics} == {True, False}
    places, drafts = set(), 0
    for attempt in range(20):

        def killed(renames=random.integers(3, 10) if attempt else 0, calls=random.integers(12_000)):  # noqa: B008
            kill_self_after(renames, calls)
            train(ops, recipe, folder / "run", *overrides, "checkpoint_minutes=0", resume=True)

        assert in_child(killed) == -signal.SIGKILL
        drafts += bool(list(folder.glob("run/.tnet-*/*")))
        if (folder / "run/checkpoint.h5").exists():
            state = checkpoint.read(folder / "run/checkpoint.h5").state
            places.add((state["progress"]["schedule"]["epoch"], str(state["position"])))
            read_network(folder / "run/final.h5")
    assert len(places) > 10 and drafts > 3  # so the kills fell all over the run, and into writes
    train(ops, recipe, folder / "run", *overrides, resume=True)
    assert outcome(folder / "run") == outcome(folder / "unbroken")
    assert (folder / "run/final.nnet").read_bytes() == (folder / "unbroken/final.nnet").read_bytes()
    assert not list(folder.glob("run/.tnet-*"))


KINDS = VARIANTS | {"rbm": RBM, "streamed": STREAMED, "streamed whole": VARIANTS["bidirectional"] + STREAMED}
KINDS["by updates"] = [
    *VARIANTS["adamw"],
    "sgd.batch_size=4",
    "sgd.accumulate=3",
    "schedule.validate_every=2",
]


@pytest.mark.parametrize(
    ("device", "kind"),
    [*itertools.product(["cpu", "cuda-bf16"], KINDS), ("host-bf16", "lstm")],
)
def test_a_stopped_run_ends_with_the_same_bits(recipe, folder, monkeypatch, device, kind):
    ops, recipe["network"], recipe["schedule"]["epochs"] = open_ops(device), DEEP, 2
    train(ops, recipe, folder / "unbroken", *KINDS[kind])
    for pauses in (4, 6, 3):  # early, then around validation, then in the second epoch
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            signal_at(patch, pauses if kind not in ("bidirectional", "streamed whole") else 2)
            train(ops, recipe, folder / "run", *KINDS[kind], resume=True)
    train(ops, recipe, folder / "run", *KINDS[kind], resume=True)
    assert outcome(folder / "run") == outcome(folder / "unbroken")


def test_epochs_too_short_for_a_pause_are_stopped_too(recipe, folder, monkeypatch):
    monkeypatch.setattr(passes, "SECONDS_BETWEEN_PAUSES", 1000)
    train(open_ops("cpu"), recipe, folder / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        after_each_epoch(patch, lambda: signal.raise_signal(signal.SIGTERM))
        train(open_ops("cpu"), recipe, folder / "run", resume=True)
    assert len(outcome(folder / "run")[0]) == 1
    train(open_ops("cpu"), recipe, folder / "run", resume=True)
    assert outcome(folder / "run") == outcome(folder / "unbroken")


@pytest.fixture
def stopped(recipe, folder, monkeypatch, command):
    """r.yaml, stopped by Ctrl-C in its second epoch, in runs/r."""
    write_network(make_network(4, [layer("linear", units=4)]), folder / "front.nnet")
    recipe["network"].insert(0, layer("file", path="front.nnet"))
    write_recipe(folder / "r.yaml", recipe)
    with monkeypatch.context() as patch:
        signal_at(patch, 13, signal.SIGINT)
        status, _, log = command("train", "r.yaml")
    assert status == 130 and "stopped by SIGINT and saved; go on with --resume" in log
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return folder / "runs/r"


@pytest.mark.parametrize("arguments", [["r.yaml"], ["runs/r/recipe.yaml"], ["r.yaml", "--output", "runs/r"]])
def test_resume_finds_the_folder(stopped, command, arguments):
    status, _, log = command("train", *arguments, "--resume")
    assert status == 0 and "resuming in epoch 2" in log and "epoch 1 |" not in log
    assert [each["epoch"] for each in outcome(stopped)[0]] == [1, 2, 3]
    before = outcome(stopped)
    assert "finished already" in command("train", *arguments, "--resume")[2] and outcome(stopped) == before


def relabel(path):
    with h5py.File(path, "r+") as file:
        file["labels"][5] = (file["labels"][5] + 1) % 3


CHANGES = {
    "sgd.momentum was 0.5 and is 0.9": ["sgd.momentum=0.9"],
    "sgd.clip_norm was unset and is 1.0": ["sgd.clip_norm=1"],
    "network.1.units was 6 and is 7": ["network.1.units=7"],
    "seed was 1 and is 2": ["seed=2"],
    "data.train.1 was unset": ["data.train=[train.h5, valid.h5]"],
    "train.h5) has other content": lambda: relabel("train.h5"),
    "valid.h5) has other content": lambda: toy_archive("valid.h5", seed=1, offsets=[0, 200], names=None),
    "front.nnet) has other content": lambda: write_network(
        make_network(4, [layer("linear", units=4)], 1), Path("front.nnet")
    ),
    "final.h5 is not the best network": lambda: shutil.copy("runs/r/checkpoint.h5", "runs/r/final.h5"),
    "checkpoint.h5: cannot be read": lambda: os.truncate("runs/r/checkpoint.h5", 5000),
    "is a network but no checkpoint": lambda: shutil.copy("runs/r/final.h5", "runs/r/checkpoint.h5"),
    "there is no checkpoint.h5 to resume from": lambda: Path("runs/r/checkpoint.h5").unlink(),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_is_named_and_nothing_is_touched(stopped, refusal, message):
    change = CHANGES[message]
    overrides = [] if callable(change) and (change() or True) else change
    before = contents(stopped)
    assert message in refusal("train", "r.yaml", *overrides, "--resume")
    assert contents(stopped) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [({"speakers": list("abcdeabcde")}, "speakers held out"), ({"classes": list("zyx")}, "class names")],
)
def test_a_change_beside_the_frames_is_named(recipe, folder, change, message):
    lists = {"speakers": list("aabbccddee"), "classes": list("xyz")}
    toy_archive("train.h5", **lists)
    train(open_ops("cpu"), recipe, folder / "run", "data.valid=0.2", "schedule.epochs=1")
    toy_archive("train.h5", **lists | change)
    with pytest.raises(TnetError, match=f"the {message} have changed"):
        train(open_ops("cpu"), recipe, folder / "run", "data.valid=0.2", resume=True)


def test_a_project_may_move_and_its_archives_be_compressed(stopped, folder, command):
    assert command("train", "r.yaml", "--output", "unbroken")[0] == 0
    with h5py.File("train.h5") as plain, h5py.File("packed.h5", "w") as packed:
        for name in ("features", "labels", "offsets"):
            packed.create_dataset(name, data=plain[name], compression="gzip")
    stopped.rename("moved")
    assert command("train", "r.yaml", "data.train=packed.h5", "--output", "moved", "--resume")[0] == 0
    assert outcome(folder / "moved") == outcome(folder / "unbroken")


def test_a_finished_run_may_be_given_more_epochs(recipe, folder):
    ops = open_ops("cpu")
    train(ops, recipe, folder / "unbroken")
    train(ops, recipe, folder / "run", "schedule.epochs=1")
    train(ops, recipe, folder / "run", resume=True)
    assert outcome(folder / "run") == outcome(folder / "unbroken")
    _, first = train(ops, recipe, folder / "cosine", "schedule={type: cosine, epochs: 2, average: 2}")
    _, more = train(
        ops, recipe, folder / "cosine", "schedule={type: cosine, epochs: 4, average: 2}", resume=True
    )
    assert more[:2] == first and more[3]["valid_loss"] < first[1]["valid_loss"]
    assert [line["learning_rate"] for line in more] == pytest.approx([0.5, 0.25, 0.25, 0.25 - 0.125 * 2**0.5])


def test_another_budget_takes_the_epoch_from_its_start(stopped, command):
    log = command("train", "r.yaml", *STREAMED, "--resume")[2]
    assert (
        "data.memory was unset and is 12000" in log and "epoch 2 goes through its data from the start" in log
    )
    assert [each["frames"] for each in outcome(stopped)[0]] == [200] * 3


def test_a_best_network_replaced_during_the_run_is_not_taken(recipe, folder, monkeypatch):
    ops, other = open_ops("cpu"), make_network(4, [layer("linear", units=6), layer("linear", units=3)])
    write_network(other, folder / "other.h5")
    after_each_epoch(monkeypatch, lambda: shutil.copyfile("other.h5", "run/final.h5"))
    with pytest.raises(TnetError, match=r"final\.h5 is not the best network"):
        train(ops, recipe, folder / "run", *NEWBOB, "sgd.learning_rate=0")  # so every epoch is rejected


def test_a_folder_in_use_or_with_a_run_is_refused(stopped, refusal):
    assert "add --resume" in refusal("train", "r.yaml", "--output", stopped)
    with RunFolder(stopped, resume=True):
        assert "is in use" in refusal("train", "r.yaml", "--resume")


def test_of_two_runs_that_start_together_one_gets_the_folder(folder):
    for resume in (False, True):
        first, second, third = (RunFolder(folder / str(resume), resume) for _ in range(3))
        with first:
            first.begin({})
            with second, pytest.raises(TnetError, match="is in use"):
                second.begin({})
        with third, pytest.raises(TnetError, match="would overwrite"):
            third.begin({})


@pytest.mark.posix
def test_a_file_system_without_locks_is_no_obstacle(stopped, command, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", unsupported)
    status, _, log = command("train", "r.yaml", "--resume")
    assert status == 0 and "cannot be locked" in log


@pytest.mark.posix
def test_a_full_disk_is_an_error_and_the_run_goes_on_later(stopped, folder, command):
    def starved():
        limit("FSIZE", (stopped / "checkpoint.h5").stat().st_size // 2)
        status, _, log = command("train", "r.yaml", "--resume")
        os._exit(status if "cannot write (File too large)" in log and "Traceback" not in log else 9)

    assert in_child(starved) == 1
    assert (
        command("train", "r.yaml", "--resume")[0]
        == command("train", "r.yaml", "--output", "unbroken")[0]
        == 0
    )
    assert outcome(stopped) == outcome(folder / "unbroken")


def test_a_checkpoint_is_a_network_too(stopped):
    assert tnet.load(stopped / "checkpoint.h5", device="cpu").forward(np.zeros((2, 4))).shape == (2, 3)


def test_divergence_goes_back_and_halves_the_rate(ops, recipe, folder, caplog):
    recipe |= {"network": [layer("linear", units=6), "linear"], "objective": "mse"}
    recipe["sgd"] |= {"momentum": 0, "batch_size": 8}
    recovered, metrics = train(ops, recipe, folder / "run", "sgd.learning_rate=1.6", "schedule.epochs=2")
    retries = caplog.text.count("going back to the best network")
    assert 0 < retries <= 5 and [each["learning_rate"] for each in metrics] == [1.6 / 2**retries] * 2
    direct, _ = train(
        ops, recipe, folder / "direct", f"sgd.learning_rate={1.6 / 2**retries}", "schedule.epochs=2"
    )
    assert same_bits(recovered, direct)


def test_weights_that_are_not_finite_are_never_saved(recipe, folder, monkeypatch, caplog):
    pauses = itertools.count()

    def poison(runner):
        if next(pauses) >= 13:  # in the second epoch, after the loss was read
            next(runner.replayer.plans[0][0].network.parameters()).value[0, 0] = np.inf

    first, _ = train(open_ops("cpu"), recipe, folder / "first", "schedule.epochs=1")
    before_each_pause(monkeypatch, poison)
    with pytest.raises(TnetError, match="epoch 2: the loss is no longer finite"):
        train(open_ops("cpu"), recipe, folder / "run", "checkpoint_minutes=0", "schedule.retries=2")
    assert "at rate 0.125 (retry 2 of 2)" in caplog.text
    for name in ("final.h5", "final.nnet", "checkpoint.h5"):
        assert same_bits(first, read_network(folder / "run" / name))


@pytest.mark.parametrize("name", [path.name for path in sorted(ROOT.glob("tests/stored/checkpoint_*"))])
def test_a_stored_checkpoint_goes_on_as_it_did(folder, monkeypatch, name):
    if name == "checkpoint_v1_groups":  # its release shuffled data of any size as a whole
        monkeypatch.setattr("tnet.training.assembly.LARGE_BYTES", 0)
    stored = shutil.copytree(ROOT / "tests/stored" / name, folder / "stored")
    network, metrics = train(open_ops("cpu"), stored / "r.yaml", stored / "run", resume=True)
    expected = [json.loads(line) for line in (stored / "unbroken.jsonl").read_text().splitlines()]
    for ours, theirs in zip(metrics, expected, strict=True):
        assert_like(ours, theirs, 1e-5)
    for ours, theirs in zip(values(network), values(read_network(stored / "unbroken.h5")), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.skipif(not is_faster("bf16"), reason="the processor gains nothing by bf16")
def test_the_recipe_chooses_the_cpus_precision_and_a_resumed_run_keeps_its_own(command, folder):
    def device(output, *words):
        status, _, log = command("train", "demo", "--output", output, "--device", "cpu", *words)
        assert status == 0 and "bits may differ" not in log, log
        return log.splitlines()[0]

    one, two, wanted = "schedule.epochs=1", "schedule.epochs=2", "cpu_precision=bf16"
    assert device("new", one, wanted) == device("new", two, "--resume") == "device: cpu (bf16)"
    assert device("old", one, wanted, "--precision", "fp32") == "device: cpu (fp32)"
    assert device("old", two, wanted, "--resume") == "device: cpu (fp32)"
