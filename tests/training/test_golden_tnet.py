"""The original TNet's results, at its cases' own tolerances."""

import re

import numpy as np
import pytest
import yaml

from tests.helpers import ROOT, one_pass, train, utterances, write_archive
from tnet.components.linear import Affine, DiscreteLinear
from tnet.engine.optimizers.base import Rule
from tnet.formats.networks import read_network, write_network
from tnet.inference.forward import forward_batches
from tnet.training.progress import Schedule
from tnet.training.recipe.schedules import ScheduleOptions

GOLDEN = ROOT / "tests/golden/tnet"


def cases(*patterns):
    return [path.name for pattern in patterns for path in sorted(GOLDEN.glob(pattern))]


def load(name):
    case, arrays = (
        yaml.safe_load((GOLDEN / name / "case.yaml").read_text()),
        np.load(GOLDEN / name / "arrays.npz"),
    )
    keys = [key.partition(".")[2] for key in arrays if key.startswith("feats.")]
    columns = {
        column: np.concatenate([arrays[f"{prefix}.{key}"] for key in keys])
        for column, prefix in {
            "features": "feats",
            "labels": "labels",
            "targets": "targets",
            "out": "out",
        }.items()
        if f"{prefix}.{keys[0]}" in arrays
    }
    data = utterances([len(arrays[f"feats.{key}"]) for key in keys], **columns)
    return case, arrays, data, read_network(GOLDEN / name / "net.nnet")


def assert_close(got, expected, case):
    np.testing.assert_allclose(got, expected, rtol=case["tolerance"]["rtol"], atol=case["tolerance"]["atol"])


def assert_trained(layers, arrays, case):
    got = {}
    for index, layer in enumerate(layers):
        if isinstance(layer, Affine):
            got[f"trained.{index}.b"] = layer.bias.value
            for block, matrix in enumerate(layer.matrices()):
                got[f"trained.{index}.W{block if isinstance(layer, DiscreteLinear) else ''}"] = matrix
    assert set(got) == {key for key in arrays if key.startswith("trained.") and key[-1] != "v"}
    for key, value in got.items():
        assert_close(value, arrays[key], case)


def assert_report(loss, accuracy, frames, case):
    expected = case["expected"]
    assert frames == expected["frames"]
    assert loss * frames == pytest.approx(expected["objective"], rel=case["tolerance"]["objective_rtol"])
    if "correct_frames" in expected:
        assert round(accuracy * frames) == expected["correct_frames"]


@pytest.mark.parametrize("name", [name for name in cases("fwd_*") if name != "fwd_frmext"])
def test_forward(ops, name):
    case, _, data, network = load(name)
    bypass = case["settings"].get("GMMBYPASS", False)
    (result,) = forward_batches(ops, network, [data], logarithm=bypass or "LOGPOSTERIOR" in case["settings"])
    assert_close(np.sqrt(-2 * result.features) if bypass else result.features, data.columns["out"], case)


@pytest.mark.parametrize("name", cases("train_[bcdfm]*", "train_sh*", "crossval"))
def test_training(ops, name):
    case, arrays, data, network = load(name)
    settings, on_cpu, trained = case["settings"], case["program"] == "TNet", network.layers
    batch, objective = settings["BUNCHSIZE"], settings.get("OBJECTIVEFUNCTION", "xent")
    mean = not on_cpu and settings.get("GRADDIVFRM", True)

    if "FEATURETRANSFORM" in settings:
        (data,) = forward_batches(ops, read_network(GOLDEN / name / "transform.nnet"), [data])
    # TNet drops the last, incomplete bunch, and shuffles with a generator of its own.
    order = arrays["order"] if "order" in arrays else np.arange(len(data.features) // batch * batch)
    data = utterances([len(order)], **{key: column[order] for key, column in data.columns.items()})
    affine = [layer for layer in trained if isinstance(layer, Affine)]
    for layer, factor in zip(affine, settings.get("LEARNRATEFACTORS", "").split(":"), strict=False):
        layer.learning_rate_factor = float(factor or 1)
    for layer in affine:
        if layer.kind == "linear" and not mean:
            layer.weights.decay_factor = batch
    if network.softmax:
        network.softmax.passes_error_through = True

    rule = Rule(batch if mean else 1, settings.get("MOMENTUM", 0), settings.get("WEIGHTCOST", 0))
    rule = None if settings.get("CROSSVALIDATE") else rule
    score = one_pass(ops, network, data, (batch, 1), rule, settings.get("LEARNINGRATE", 0), objective)

    # The CPU trainer reports half the sum of squares.
    assert_report(
        score.loss / (2 if on_cpu and objective == "mse" else 1), score.accuracy, score.frames, case
    )
    if rule:
        assert_trained(trained, arrays, case)
        assert_trained(read_network(GOLDEN / name / "trained.nnet").layers, arrays, case)


@pytest.mark.parametrize("name", cases("train_[bd]*_div", "train_shared_div", "train_mse*"))
def test_training_from_a_recipe(ops, name, tmp_path):
    case, arrays, data, _ = load(name)
    settings = case["settings"]
    recipe = {
        "data": {
            "train": write_archive(tmp_path / "train.h5", offsets=data.offsets, **data.columns),
            "valid": 0,
        },
        "network": GOLDEN / name / "net.nnet",
        "objective": settings.get("OBJECTIVEFUNCTION", "xent"),
        "sgd": {
            "learning_rate": settings["LEARNINGRATE"],
            "momentum": settings["MOMENTUM"],
            "weight_decay": settings["WEIGHTCOST"],
            "batch_size": settings["BUNCHSIZE"],
            "shuffle": False,
        },
        "schedule": {"type": "constant", "epochs": 1},
    }
    _, (metrics,) = train(ops, recipe, tmp_path / "run")
    assert_report(metrics["train_loss"], metrics["train_accuracy"], metrics["frames"], case)
    assert_trained(read_network(tmp_path / "run" / "final.nnet").layers, arrays, case)


@pytest.mark.parametrize("run", yaml.safe_load((GOLDEN / "newbob" / "case.yaml").read_text())["runs"])
def test_newbob(run):
    settings, expected = run["settings"], run["expected"]
    options = ScheduleOptions(
        score="accuracy" if run["score"] == "accuracy" else "loss",
        epochs=settings.get("MAX_ITER", 20),
        start_halving=settings.get("START_HALVING_INC", 0.5),
        end_halving=settings.get("END_HALVING_INC", 0.1),
        factor=settings.get("HALVING_FACTOR", 0.5),
        min_epochs=settings.get("MIN_ITER", 1),
        hold_epochs=settings.get("KEEP_LRATE_ITER", 1) - 1,
    )
    schedule = Schedule(options, settings["LEARNRATE"])
    schedule.best, rates, accepted = run["initial_cv"], [], []
    while not schedule.finished:
        rates.append(schedule.rate)
        accepted.append(schedule.step(run["cv"][len(accepted)]))
    assert rates == pytest.approx(expected["learning_rates"], rel=1e-5)
    assert accepted == expected["accepted"]
    assert expected["final_file"].endswith(f"_cv{schedule.best:.5g}")


@pytest.mark.parametrize("name", cases("fwd_*", "export_snet"))
def test_a_network_is_written_back_under_its_tags(name, tmp_path):
    source = GOLDEN / name / "net.nnet"
    write_network(read_network(source), tmp_path / "net.h5")
    write_network(read_network(tmp_path / "net.h5"), tmp_path / "net.nnet")
    tags = (re.findall(r"<\w+>\s+\d*", path.read_text().lower()) for path in (source, tmp_path / "net.nnet"))
    assert [each.split() for each in next(tags)] == [each.split() for each in next(tags)]
