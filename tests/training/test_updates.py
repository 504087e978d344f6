"""Runs that are counted in updates: accumulation, validation within epochs, and the warm-up."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.devices import open_ops
from tests.helpers import toy_archive, train, values
from tests.runs import RBM, VARIANTS, outcome, same_bits
from tests.training.pages import Page
from tnet import TnetError
from tnet.formats.networks import read_network
from tnet.training.loop.scoring import score_archive
from tnet.training.progress import Schedule
from tnet.training.recipe.schedules import ScheduleOptions

RULES = {"plain": [], "clipped": VARIANTS["clipped"], "muon": [*VARIANTS["muon"], "sgd.clip_norm=0.3"]}


@pytest.mark.parametrize("rule", RULES)
def test_three_batches_make_the_update_of_one_three_times_as_large(ops, recipe, folder, rule):
    given = [*RULES[rule], "schedule.epochs=1"]
    large, (expected,) = train(ops, recipe, folder / "large", *given)
    added, (line,) = train(ops, recipe, folder / "added", *given, "sgd.batch_size=8", "sgd.accumulate=3")
    assert line["updates"] == expected["updates"] == 9
    for ours, theirs in zip(values(added), values(large), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("kind", [VARIANTS["conv"], VARIANTS["lstm"], RBM], ids=["conv", "lstm", "rbm"])
def test_an_epoch_in_one_update_goes_along_the_sum_of_its_gradients(recipe, folder, kind):
    """At a rate so small that the weights stay, separate updates add up to the same."""
    given = [*kind, "sgd.momentum=0", "sgd.weight_decay=0", "sgd.gradient=sum", "schedule.epochs=1"]
    runs = [
        ["sgd.learning_rate=0"],
        ["sgd.learning_rate=1e-4"],
        ["sgd.learning_rate=1e-4", "sgd.accumulate=99"],
    ]
    networks = [train(open_ops("cpu"), recipe, folder / own[-1], *given, *own)[0] for own in runs]
    start, apart, added = (
        np.concatenate([parameter.value.ravel() for parameter in network.parameters() if parameter.learns])
        for network in networks
    )
    assert np.linalg.norm(added - apart) < 0.03 * np.linalg.norm(apart - start)


def test_tables_do_not_accumulate(recipe, folder):
    with pytest.raises(TnetError, match=r"sgd\.accumulate.*raise the batch's size"):
        train(open_ops("cpu"), recipe, folder / "run", *VARIANTS["sampled"], "sgd.accumulate=2")


def test_validation_within_epochs_changes_no_step_and_keeps_the_best(recipe, folder):
    toy_archive("valid.h5", labels=np.arange(200) % 3)  # which learning only makes worse
    ops, given = open_ops("cpu"), ["schedule.score=loss", *VARIANTS["conv"]]
    _, plain = train(ops, recipe, folder / "plain", *given)
    best, lines = train(ops, recipe, folder / "run", *given, "schedule.validate_every=3")
    assert [line["updates"] for line in lines] == list(range(3, 28, 3))
    assert [line["epoch"] for line in lines] == pytest.approx(np.arange(1, 10) / 3)
    assert [line["valid_loss"] for line in lines[2::3]] == [line["valid_loss"] for line in plain]
    losses = [[line["train_loss"], line["frames"]] for line in lines[:3]]
    assert np.average(np.transpose(losses)[0], weights=np.transpose(losses)[1]) == pytest.approx(
        plain[0]["train_loss"]
    )
    assert same_bits(*(read_network(folder / name / "checkpoint.h5") for name in ("plain", "run")))
    lowest = min(lines, key=lambda line: line["valid_loss"])
    assert lowest["epoch"] % 1 and score_archive(ops, best, Path("valid.h5")).loss == pytest.approx(
        lowest["valid_loss"], rel=1e-4
    )
    assert f"network of epoch {lowest['epoch']:.3f}" in Page(Path("run/report.html").read_text("utf-8")).text


def test_newbob_measures_an_epoch_by_its_best_network():
    schedule = Schedule(ScheduleOptions().resolved("loss"), 1.0)
    schedule.best = 2.0
    assert schedule.note(1.0) and not schedule.note(1.5) and not schedule.step(1.2)
    assert (schedule.best, schedule.rate) == (1.0, 1.0)
    assert schedule.step(0.999) and schedule.rate == 0.5


def test_updates_size_the_run_and_its_warm_up_which_stays_when_the_run_goes_on(recipe, folder):
    toy_archive("train.h5", frames=192)
    given = ["sgd.accumulate=2", "schedule={type: cosine, updates: 20, warmup_updates: 6}"]
    train(open_ops("cpu"), recipe, folder / "run", *given)
    assert outcome(folder / "run")[0][-1]["updates"] == 20
    _, lines = train(open_ops("cpu"), recipe, folder / "run", *given, "schedule.updates=40", resume=True)
    schedule = yaml.safe_load(Path("run/recipe.yaml").read_text("utf-8"))["schedule"]
    assert (lines[-1]["updates"], schedule["epochs"], schedule["warmup"]) == (40, 10, 1.0)
