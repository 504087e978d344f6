"""The Python calls, and the docs' example of a component from outside the package."""

import gc
import re
import sys

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import (
    ROOT,
    gradients,
    layer,
    make_network,
    reference_forward,
    toy_archive,
    train,
    utterances,
)
from tnet.engine.weights import Buffers
from tnet.formats.networks import write_network

EXAMPLE = re.search(
    r"## Adding a component.*?```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S
)[1]


def test_the_public_names():
    manual = (ROOT / "docs/python.md").read_text()
    assert set(tnet.__all__) == set(re.findall(r"(?<![\w\"])tnet\.([A-Za-z]\w*)", manual))


def test_train_save_load_forward(folder):
    recipe = {"data": {"train": toy_archive("a.h5", classes=list("abc"))}, "network": ["linear", "softmax"]}
    trained = tnet.train(recipe, ["sgd.batch_size=10"], output="run", device="cpu")
    trained.save("copy", format="tnet")
    features = 4 * np.eye(3, 4)
    assert trained.forward(features).argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(
        tnet.load("copy", device="cpu").forward(features), trained.forward(features)
    )
    loaded = tnet.load("run/final.h5")
    assert (loaded.input_width, loaded.output_width, loaded.classes) == (4, 3, ["a", "b", "c"])
    assert loaded.layer_names == ["linear1", "softmax1"] and loaded.priors.sum() == pytest.approx(1)
    assert loaded.forward(np.zeros((0, 4)), layer="linear1").shape == (0, 3)
    for bad, message in (
        (np.zeros(4), "shape"),
        (np.zeros((1, 5)), "takes 4"),
        ([[0, 0, np.nan, 0]], "frame 0: the value nan"),
        ([[1e300] * 4], "no finite float32"),
    ):
        with pytest.raises(tnet.TnetError, match=message):
            loaded.forward(bad)


@pytest.mark.gpu
def test_cupy_in_cupy_out(folder):
    import cupy

    network = make_network(3, [layer("splice", context=2), layer("linear", units=5), "softmax"])
    write_network(network, folder / "net.h5")
    features = np.random.default_rng(0).normal(size=(3, 5000)).T
    outputs = tnet.load("net.h5").forward(cupy.asarray(features))
    assert isinstance(outputs, cupy.ndarray)
    np.testing.assert_allclose(outputs.get(), reference_forward(network, features, [5000]), atol=1e-5)


@pytest.fixture
def plugin(folder, monkeypatch):
    """The docs' example as an installed package."""
    (folder / "gains.py").write_text(EXAMPLE)
    (folder / "gains-1.dist-info").mkdir()
    (folder / "gains-1.dist-info/METADATA").write_text("Name: gains\nVersion: 1\n")
    (folder / "gains-1.dist-info/entry_points.txt").write_text("[tnet.components]\ngain = gains\n")
    monkeypatch.syspath_prepend(folder)
    yield
    del sys.modules["gains"], tnet.components.base._REGISTRY["gain"]


def test_an_outside_component_has_the_right_gradients(ops, plugin):
    random = np.random.default_rng(0)
    data = utterances([9], features=random.normal(size=(9, 3)), labels=random.integers(4, size=9))
    network = make_network(3, [layer("linear", units=4), "gain", "softmax"])
    (linear, gain, _), found = network.layers, gradients(ops, network, data, (9, 1))
    hidden = data.features @ linear.weights.value.T + linear.bias.value
    odds = np.exp(hidden * gain.gain.value)
    error = odds / odds.sum(axis=1, keepdims=True) - np.eye(4)[data.columns["labels"]]
    np.testing.assert_allclose(found[gain.gain], (error * hidden).sum(axis=0), atol=1e-5)
    np.testing.assert_allclose(found[linear.bias], (error * gain.gain.value).sum(axis=0), atol=1e-5)


def test_an_outside_component_trains_and_is_saved(folder, plugin):
    entries = [layer("gain", initial=2), "linear", "softmax"]
    recipe = {"data": {"train": toy_archive("a.h5")}, "network": entries, "sgd": {"momentum": 0.5}}
    with pytest.raises(tnet.TnetError, match=r"no tag for layer 'gain1'.*export: \[\]"):
        train(open_ops("cpu"), recipe, folder / "run", "export=[tnet]")
    network, _ = train(open_ops("cpu"), recipe, folder / "run")
    assert not (folder / "run/final.nnet").exists()
    gains = tnet.load("run/final.h5", device="cpu").forward(np.ones((1, 4)), layer="gain1")[0]
    np.testing.assert_array_equal(gains, network.layers[0].gain.value)
    assert 0 < np.abs(gains - 2).max() < 1


def test_a_run_leaves_no_buffers_behind(folder, request):
    network = [{"type": "lstm", "cells": 2}, "linear", "softmax"]
    recipe = {"data": {"train": toy_archive("a.h5")}, "network": network, "schedule": {"epochs": 1}}
    gc.collect()
    gc.disable()  # or a collection by chance would hide them
    request.addfinalizer(gc.enable)
    before = sum(type(each) is Buffers for each in gc.get_objects())
    tnet.train(recipe, output="run", device="cpu")
    assert sum(type(each) is Buffers for each in gc.get_objects()) == before
