"""Exported networks in ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tnet
from tests.components.cases import CASES, build
from tests.helpers import forward, layer, make_network
from tnet.backends.cpu.ops import CpuOps
from tnet.base.errors import TnetError
from tnet.components.base import registered
from tnet.formats.networks import write_network
from tnet.formats.onnx import export as onnx_export

pytestmark = pytest.mark.usefixtures("folder")


def assert_agrees(network, features):
    write_network(network, Path("net.onnx"))
    onnx.checker.check_model("net.onnx", full_check=True)
    session = onnxruntime.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    assert session.run(["outputs"], {"features": features[:0]})[0].shape == (0, network.output_width)
    for length in (1, 2, len(features)):
        (found,) = session.run(["outputs"], {"features": features[:length]})
        np.testing.assert_allclose(found, forward(CpuOps(), network, features[:length]), rtol=0, atol=1e-4)


def frames(width):
    return np.random.default_rng(0).normal(size=(13, width)).astype(np.float32)


@pytest.mark.parametrize("name", [name for name in CASES if "embedding" not in name])
def test_components(name):
    assert_agrees(build(name), frames(3))
    width = 3 if "lowest" in name else 12
    assert_agrees(make_network(width, CASES[name]), frames(width))  # no softmax to hide an error


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"peepholes": False}, {"projection": 3}, {"projection": 2, "cell_clip": 0.3}], ids=str
)
def test_lstm(options, bidirectional):
    lstm = layer("lstm", cells=5, bidirectional=bidirectional, **options)
    assert_agrees(make_network(4, [lstm, layer("splice", context=1), lstm]), frames(4))


@pytest.mark.parametrize("front", [[], [layer("splice", offsets=[-1, 0])]])
@pytest.mark.parametrize("combine", ["sum", "mean"])
def test_embedding(front, combine):
    ids = np.random.default_rng(0).integers(-1, 6, (13, 3))
    ids[4:6] = -1
    assert_agrees(make_network(3, [*front, layer("embedding", vocabulary=6, units=4, combine=combine)]), ids)


def test_every_component_has_a_form():
    own = {kind for kind, cls in registered().items() if cls.__module__.startswith("tnet.")}
    assert own - set(onnx_export.LAYERS) == {"batch_norm"}  # folded away


@pytest.mark.parametrize("name", ["equal blocks", "unequal blocks", "shared"])
def test_blocks_stay_blocks(name):
    network = make_network(12, CASES[name])
    write_network(network, Path("net.onnx"))
    constants = map(onnx.numpy_helper.to_array, onnx.load("net.onnx").graph.initializer)
    stored = sum(each.size for each in constants if each.dtype == np.float32)
    assert stored == sum(each.value.size for each in network.parameters())


def test_convert_and_save(command, refusal):
    network = make_network(2, [layer("linear", units=2), "softmax"])
    network.classes, network.priors = ["a", "č"], np.array([0.25, 0.75])
    write_network(network, Path("net.h5"))
    assert command("convert", "net.h5", "model", "--to", "onnx")[0] == 0
    tnet.load("net.h5").save("net.onnx")
    assert Path("model").read_bytes() == Path("net.onnx").read_bytes()
    metadata = {each.key: json.loads(each.value) for each in onnx.load("net.onnx").metadata_props}
    assert metadata == {"classes": ["a", "č"], "priors": [0.25, 0.75]}
    assert "this is an ONNX model" in refusal("convert", "model", "back.h5")


def test_a_layer_without_a_form_is_named(monkeypatch):
    monkeypatch.delitem(onnx_export.LAYERS, "tanh")
    with pytest.raises(TnetError, match=r"net\.onnx: layer 'squash' is a tanh"):
        write_network(make_network(2, [layer("tanh", name="squash")]), Path("net.onnx"))
