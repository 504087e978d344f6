"""Convolution and pooling over drawn geometries, against PyTorch and against Kaldi's own results."""

import re
from math import prod

import numpy as np
import pytest
import yaml

from tests.devices import open_ops
from tests.helpers import ROOT, forward, gradients, layer, make_network, utterances, values
from tnet.backends.geometry import Pooling, Windowing


def drawn_layers(seed):
    random = np.random.default_rng(seed)
    shape, padding = random.integers(1, 8, 3), random.integers(0, 3, 2)
    size, step, filters = (
        random.integers(1, shape[:2] + 2 * padding + 1),
        random.integers(1, 4, 2),
        random.integers(1, 10),
    )
    convolved = np.array([*((shape[:2] + 2 * padding - size) // step + 1), filters])
    return int(prod(shape)), [
        layer("linear", units=int(prod(shape))),
        layer("reshape", shape=shape.tolist()),
        layer("conv", filters=int(filters), size=size.tolist(), step=step.tolist(), padding=padding.tolist()),
        *[["relu"], ["batch_norm", "tanh"], []][seed % 3],
        layer(
            "avg_pool" if seed % 3 else "max_pool",
            size=random.integers(1, convolved + 1).tolist(),
            step=random.integers(1, 4, 3).tolist(),
        ),
    ]


def in_pytorch(torch, network, x):
    functional = torch.nn.functional
    given = {
        each: torch.tensor(each.value, dtype=torch.float64, requires_grad=each.learns)
        for each in network.parameters()
    }
    for each in network.layers:
        own = [given[parameter] for parameter in each.parameters.values()]
        if each.kind == "linear":
            x = functional.linear(x, *own)
        elif each.kind == "reshape":
            x = x.reshape(-1, *each.shape)
        elif each.kind == "conv":
            filters = own[0].reshape(each.filters, *each.size, -1).permute(0, 3, 1, 2)
            x = functional.conv2d(x.permute(0, 3, 1, 2), filters, own[1], each.step, each.padding).permute(
                0, 2, 3, 1
            )
        elif each.kind == "batch_norm":
            x = functional.batch_norm(x.permute(0, 3, 1, 2), *own[2:], *own[:2], training=True).permute(
                0, 2, 3, 1
            )
        elif each.kind.endswith("pool"):
            x = getattr(functional, f"{each.kind}3d")(x[:, None], each.size, each.step)[:, 0]
        else:
            x = getattr(torch, each.kind)(x)
    return x.flatten(1), given


@pytest.mark.parametrize("seed", range(9))
def test_values_and_gradients_agree_with_pytorch(ops, seed, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(ops, "slice_bytes", 2000 * (seed + 1))  # so that most batches are worked in slices
    width, entries = drawn_layers(seed)
    network, random = make_network(width, entries, seed), np.random.default_rng(seed)
    network.layers[0].weights.value /= width**0.5
    features, targets = random.normal(size=(7, width)), random.normal(size=(7, network.output_width))
    y, given = in_pytorch(torch, network, torch.tensor(features))
    ((y - torch.tensor(targets)) ** 2 / 2).sum().backward()
    if seed % 3 != 1:
        np.testing.assert_allclose(forward(ops, network, features), y.detach(), rtol=1e-4, atol=1e-4)
    for parameter, got in gradients(
        ops, network, utterances([7], features=features, targets=targets), (7, 1), "mse"
    ).items():
        # Filters that see only padding tie, and PyTorch gives the derivative to just one of them.
        ties = (
            entries[-1]["type"] == "max_pool"
            and (np.array(entries[2]["padding"]) >= entries[2]["size"]).any()
        )
        if not (ties and parameter is network.layers[2].bias):
            np.testing.assert_allclose(got, given[parameter].grad, atol=1e-4 * max(1, np.abs(got).max()))


@pytest.mark.parametrize(
    "case", sorted(ROOT.glob("tests/golden/kaldi/nnet3_maxpool_*")), ids=lambda path: path.name
)
def test_pooling_agrees_with_kaldi(ops, case):
    entries = []
    for line in re.findall("type=MaxpoolingComponent.*", (case / "nnet.config").read_text()):
        shape, size, step = np.reshape(re.findall(r"=(\d+)", line), (3, 3)).astype(int).tolist()
        entries += [layer("reshape", shape=shape), layer("max_pool", size=size, step=step)]
    expected, tolerance = (
        np.load(case / "output.npz"),
        yaml.safe_load((case / "case.yaml").read_text())["tolerance"],
    )
    for name, x in np.load(case / "input.npz").items():
        np.testing.assert_allclose(
            forward(ops, make_network(x.shape[1], entries), x), expected[name], **tolerance
        )


def test_every_tied_input_gets_the_whole_derivative_of_each_window(ops):
    pooling = Pooling(Windowing((2, 1, 3), (2, 1, 2), (1, 1, 1)))
    x, dy = ops.constant(np.float32([[5, 5, 0, 1, 5, 5]])), ops.constant(np.float32([[1, 10]]))
    y, dx = ops.zeros((1, 2)), ops.zeros((1, 6))
    ops.record(lambda: (ops.pool(x, pooling, None, y), ops.pool_gradient(x, y, dy, pooling, None, dx)))()
    assert ops.read(dx).tolist() == [[1, 11, 0, 0, 11, 10]]


def test_patches_stay_within_the_cap(monkeypatch):
    ops, used = open_ops("cpu"), []
    network = make_network(400, [layer("reshape", shape=[20, 20]), layer("conv", filters=1, size=[9, 9])])
    for cap in (1 << 30, 100_000):
        monkeypatch.setattr(ops, "slice_bytes", cap)
        before = ops.allocated
        forward(ops, network, np.zeros((64, 400)))
        used.append(ops.allocated - before)
    assert used[0] - used[1] >= 64 * 144 * 81 * 4 - 100_000


@pytest.mark.parametrize(
    "below", [[], [layer("discrete_linear", inputs=[1, 3], outputs=[4, 2])], ["tanh"]], ids=str
)
def test_batch_norm_is_folded_away_without_changing_the_network(below):
    network = make_network(4, [*below, "batch_norm"])
    before, folded = values(network), network.for_inference()
    assert "batch_norm" not in [each.kind for each in folded.layers]
    features = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(
        *(forward(open_ops("cpu"), each, features) for each in (network, folded)), atol=1e-5
    )
    assert all(map(np.array_equal, before, values(network)))
