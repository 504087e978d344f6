"""Small networks and corpora, and short ways to run them."""

import copy
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.reference import reference_forward as reference_forward
from tnet.components.base import create
from tnet.components.network import Network
from tnet.corpus.frames import host_targets, place
from tnet.engine.batching import Batching
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.loop.runner import Runner
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

ROOT = Path(__file__).parents[1]


def layer(kind, **options):
    return {"type": kind, **options}


def make_network(width, entries, seed=0):
    """Connected layers with every parameter random."""
    random, layers = np.random.default_rng(seed), []
    for entry in entries:
        options = {"type": entry} if isinstance(entry, str) else dict(entry)
        layers.append(create(options.pop("type"), options))
        layers[-1].connect(width, layers[-2].output_shape if len(layers) > 1 else None)
        width = layers[-1].output_width
        for name, parameter in layers[-1].parameters.items():
            parameter.value[...] = random.normal(0, 0.5, parameter.value.shape) ** (
                2 if name.endswith(("variance", "counts")) else 1
            )
    for parameter in Network(layers).parameters():
        if parameter.mask:
            parameter.mask.value[:] = 1
    return Network(layers)


def utterances(lengths, **columns):
    return FrameBatch(
        "test data", columns, offsets_of(lengths), [f"u{index}" for index in range(len(lengths))]
    )


def write_archive(path, **datasets):
    """An archive as a user writes one with h5py."""
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            if values is not None:
                file[name] = values
    return path


def toy_archive(path, frames=200, width=4, outputs=3, seed=0, **changes):
    """Ten utterances whose labels can be learnt."""
    random = np.random.default_rng(seed)
    labels = random.integers(outputs, size=frames)
    features = (random.normal(size=(frames, width)) + 2 * np.eye(outputs, width)[labels]).astype(np.float32)
    datasets = {"features": features, "labels": labels, "offsets": np.linspace(0, frames, 11).astype(int)}
    return write_archive(path, **datasets | {"names": [f"u{index}" for index in range(10)]} | changes)


def train(ops, recipe, folder, *overrides, resume=False):
    """The best network of a run, and its metrics."""
    network = run_recipe(load_recipe(recipe, overrides), folder, ops, resume)
    return network, [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def forward(ops, network, features, lengths=None):
    return Forwarder(network, Weights(ops, network))(features, offsets_of(lengths or [len(features)]))


def batching(network, shape):
    """`shape` may also be a budget for whole utterances, or None for the batches of scoring."""
    if shape is None:
        return None
    return Batching.of(network, (1, shape), shape) if isinstance(shape, int) else Batching.of(network, shape)


def one_pass(ops, network, data, shape, rule=None, rate=0.0, objective="xent", optimizer=Sgd):
    """Go through `data` in order. With a rule, the network is trained in place."""
    weights, objective = Weights(ops, network), OBJECTIVES[objective]()
    frames = place(ops, data, host_targets(data, objective.blocks(network)))
    runner = Runner(
        network, weights, frames, objective, batching(network, shape), rule and optimizer(weights, rule)
    )
    score = runner.run("test", rates=rate)
    weights.pull()
    return score


def gradients(ops, network, data, shape, objective="xent", fused=True):
    """The gradient of each parameter that learns, summed over the data."""
    weights, objective = Weights(ops, network), OBJECTIVES[objective]()
    frames = place(ops, data, host_targets(data, objective.blocks(network)) if objective.targets else None)
    sgd = Sgd(weights, Rule(1, momentum=1))  # so the velocity adds the batches up
    runner = Runner(network, weights, frames, objective, batching(network, shape), sgd, fused=fused)
    runner.run("test")
    found = {parameter: ops.read(state["velocity"]) for parameter, state in sgd.state.items()}
    for parameter, buffers in weights.buffers.items():
        if buffers.row_ids is not None:  # of the last batch only
            ids, rows = ops.read(buffers.row_ids), ops.read(buffers.gradient)
            found[parameter] = np.zeros_like(parameter.value)
            found[parameter][ids[ids >= 0]] = rows[ids >= 0].reshape(-1, *parameter.value.shape[1:])
    return found


def values(network):
    return copy.deepcopy([parameter.value for parameter in network.parameters()])


#: The reference is slow, and the same for every back end and batch shape.
_SLOPES = {}


def _slopes(loss, parameter, random):
    """A few random directions weigh every element, at the cost of a few evaluations."""
    start, slopes = parameter.value.astype(np.float64), []
    for direction in random.normal(size=(4, *start.shape)):
        parameter.value = start + 1e-6 * direction
        above = loss()
        parameter.value = start - 1e-6 * direction
        slopes.append((direction, (above - loss()) / 2e-6))
    parameter.value = start
    return slopes


def assert_gradients(ops, network, data, shape, objective, dense_targets):
    kept = network.timing.kept(data.offsets)
    wanted = dense_targets[kept]

    def loss():
        y = reference_forward(network, data.features, np.diff(data.offsets), training=True)
        each = -wanted * np.log(y) if objective == "xent" else (y - wanted) ** 2 / 2
        return each.sum(axis=1) @ (data.columns["weights"][kept] * wanted.any(axis=1))

    found = gradients(ops, network, data, shape, objective)
    learning = [parameter for each in network.layers for parameter in each.learning()]
    assert set(found) == set(learning)
    if (problem := (network.checksum(), objective, loss())) not in _SLOPES:
        random = np.random.default_rng(3)
        _SLOPES[problem] = [_slopes(loss, parameter, random) for parameter in learning]
    for parameter, slopes in zip(learning, _SLOPES[problem], strict=True):
        scale = float(np.linalg.norm(found[parameter]))
        for direction, slope in slopes:
            assert np.vdot(found[parameter], direction) == pytest.approx(slope, abs=1e-4 * scale + 1e-5)
