"""`mse` with every other key at its default."""

import numpy as np
import pytest
import yaml

from tests.devices import open_ops
from tests.helpers import layer, train, write_archive
from tests.runs import outcome, same_bits, signal_at

DEEP = ["normalize", layer("linear", units=64), "relu", "linear"]


def regression(network, scale=1.0, offset=12.0):
    """Return a recipe, and the loss of answering the targets' mean."""
    random = np.random.default_rng(0)
    features = random.normal(size=(6000, 8))
    targets = scale * (offset + features @ random.normal(size=(8, 8)))
    write_archive("a.h5", features=3 * features + 2, targets=targets, offsets=np.arange(0, 6001, 100))
    return {"data": {"train": "a.h5"}, "objective": "mse", "network": network}, targets.var(axis=0).sum()


@pytest.mark.parametrize(
    ("network", "scale"),
    [(DEEP, 0.1), (DEEP, 1), (DEEP, 100), (DEEP[1:], 1), (["normalize", "linear"], 1000)],
)
def test_it_converges_at_any_scale(folder, network, scale):
    recipe, baseline = regression(network, scale)
    _, metrics = train(open_ops("cpu"), recipe, folder / "run")
    assert min(line["valid_loss"] for line in metrics) < 0.1 * baseline


def test_the_rate_is_kept_for_a_resumed_run_and_for_a_repeated_one(
    folder, monkeypatch, pause_after_every_step
):
    ops, recipe = open_ops("cpu"), regression(DEEP)[0] | {"schedule": {"epochs": 2}}
    network, metrics = train(ops, recipe, folder / "unbroken")
    written = yaml.safe_load((folder / "unbroken/recipe.yaml").read_text())
    assert written["sgd"]["learning_rate"] == metrics[0]["learning_rate"] < 0.5
    assert same_bits(network, train(ops, written, folder / "again")[0])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, 5)
        train(ops, recipe, folder / "run")
    train(ops, recipe, folder / "run", resume=True)
    assert outcome(folder / "run") == outcome(folder / "unbroken")
