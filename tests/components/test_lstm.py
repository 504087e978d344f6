"""LSTMs: against PyTorch and Kaldi, across chunks, and live."""

from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import (
    forward,
    gradients,
    layer,
    make_network,
    one_pass,
    reference_forward,
    train,
    utterances,
    write_archive,
)
from tnet.components.base import Memory
from tnet.engine.batching import Batching, cut_for_streams
from tnet.engine.weights import Weights
from tnet.formats.networks import write_network
from tnet.inference.live import LiveUtterance
from tnet.speech.frames import offsets_of

LENGTHS = [30, 1, 0, 7, 70, 2, 13]
CONTEXTS = {
    "plain": [layer("lstm", cells=4, projection=3, cell_clip=0.4)],
    "spliced": [
        layer("splice", context=2),
        layer("lstm", cells=3),
        layer("splice", offsets=[-3, 1]),
        layer("lstm", cells=2),
    ],
    "no memory": [layer("splice", offsets=[-1, 4]), "tanh", layer("splice", offsets=[-2])],
}


@pytest.mark.parametrize(("projection", "bidirectional"), [(0, False), (3, False), (0, True), (2, True)])
def test_values_and_gradients_agree_with_pytorch(ops, projection, bidirectional):
    torch = pytest.importorskip("torch")
    options = {
        "cells": 5,
        "projection": projection or None,
        "peepholes": False,
        "bidirectional": bidirectional,
    }
    network, random, lengths = (
        make_network(4, [layer("lstm", **options)] * 2),
        np.random.default_rng(0),
        [6, 1, 9, 5],
    )
    peer = torch.nn.LSTM(4, 5, 2, bidirectional=bidirectional, proj_size=projection).double()
    given, named = {}, {name: torch.zeros_like(each) for name, each in peer.named_parameters()}
    theirs = {
        "input_weights": "weight_ih",
        "recurrent_weights": "weight_hh",
        "bias": "bias_ih",
        "projection": "weight_hr",
    }
    for index, each in enumerate(network.layers):
        for suffix, parameters in zip(("", "_reverse"), each.directions, strict=False):
            for name, parameter in parameters.items():
                value = given[parameter] = torch.tensor(
                    parameter.value, dtype=torch.float64, requires_grad=True
                )
                # PyTorch orders the gates i, f, g, o.
                named[f"{theirs[name]}_l{index}{suffix}"] = (
                    value
                    if name == "projection"
                    else torch.cat([value.chunk(4)[gate] for gate in (1, 2, 0, 3)])
                )
    features, targets = random.normal(size=(21, 4)), random.normal(size=(21, network.output_width))
    y = torch.cat(
        [torch.func.functional_call(peer, named, x)[0] for x in torch.tensor(features).split(lengths)]
    )
    ((y - torch.tensor(targets)) ** 2 / 2).sum().backward()
    np.testing.assert_allclose(forward(ops, network, features, lengths), y.detach(), atol=1e-5)
    for parameter, got in gradients(
        ops, network, utterances(lengths, features=features, targets=targets), (2, 16), "mse"
    ).items():
        np.testing.assert_allclose(got, given[parameter].grad, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (9, 16)], ids=str)
@pytest.mark.parametrize("name", [*CONTEXTS, "bidirectional"])
def test_batches_give_what_each_utterance_gives_alone(ops, name, shape):
    network = make_network(2, CONTEXTS.get(name, [layer("lstm", cells=3, bidirectional=True)]))
    features = np.random.default_rng(0).normal(size=(sum(LENGTHS), 2))
    expected = reference_forward(network, features, LENGTHS)
    np.testing.assert_allclose(forward(ops, network, features, LENGTHS), expected, atol=1e-5)
    score = one_pass(
        ops, network, utterances(LENGTHS, features=features, targets=expected + 1), shape, objective="mse"
    )
    assert (score.frames, score.loss) == (sum(LENGTHS), pytest.approx(network.output_width, rel=1e-5))


@pytest.mark.parametrize("name", CONTEXTS)
def test_live_pieces_add_up_to_the_whole(ops, name):
    network, features = make_network(2, CONTEXTS[name]), np.random.default_rng(0).normal(size=(110, 2))
    live = LiveUtterance(network, Weights(ops, network))
    for cuts in ([0, 1, 1, 2, 5, 12, 90], [109]):
        pieces = [live.feed(piece) for piece in np.split(features, cuts)]
        assert name != "plain" or list(map(len, pieces)) == list(np.diff([0, *cuts, 110]))
        np.testing.assert_allclose(
            np.vstack([*pieces, live.finish()]), reference_forward(network, features, [110]), atol=1e-5
        )


def test_streams_from_python_do_not_share_their_state(folder):
    write_network(make_network(2, CONTEXTS["spliced"]), Path("net.h5"))
    network, (first, second) = tnet.load("net.h5"), np.random.default_rng(0).normal(size=(2, 9, 2))
    one, other = network.stream(), network.stream()
    assert other.finish().shape == (0, 2)
    pieces = [one.forward(first[:5]), other.forward(second), one.forward(first[5:]), one.finish()]
    np.testing.assert_allclose(np.vstack([pieces[0], *pieces[2:]]), network.forward(first), atol=1e-6)
    write_network(make_network(2, [layer("lstm", cells=1, bidirectional=True)]), Path("both.h5"))
    with pytest.raises(tnet.TnetError, match="needs whole utterances"):
        tnet.load("both.h5").stream().forward(first)


@pytest.mark.parametrize("memory", [Memory.PAST, Memory.WHOLE])
@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_order_takes_every_frame_once_and_in_sequence(memory, seed):
    random = np.random.default_rng(seed)
    offsets = offsets_of(random.integers(40, size=30))
    order = Batching((4, 5), memory).arrange(offsets, random)
    frames = np.concatenate([group.table.swapaxes(0, 1).ravel() for group in order.groups])
    assert sorted(frames[frames >= 0]) == list(range(offsets[-1]))
    inner = np.flatnonzero((frames >= 0) & ~np.isin(frames, offsets))
    assert (frames[inner - 1] == frames[inner] - 1).all()
    for group in order.groups:
        assert len(group.table) <= group.capacity
        filled = (group.table >= 0).mean(axis=2)
        assert memory is Memory.PAST or (filled[filled > 0] > 2 / 3).all()


def test_only_a_very_long_utterance_is_cut_to_fill_the_streams():
    assert cut_for_streams(np.array([0, 5, 9000]), 4).tolist() == [0, 5, 9000]
    assert cut_for_streams(np.array([0, 40_000]), 4).tolist() == [0, 10_000, 20_000, 30_000, 40_000]


def test_a_target_delay_gives_right_context_and_stays_with_it(folder):
    features = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 1))
    labels = (np.roll(features[:, 0], -2) > 0).astype(int)
    recipe = {
        "data": {
            "train": write_archive("a.h5", features=features, labels=labels, offsets=np.arange(0, 2001, 100))
        },
        "network": [layer("lstm", cells=8), "linear", "softmax"],
        "sgd": {"learning_rate": 2, "streams": 4, "steps": 10},
        "schedule": {"type": "constant", "epochs": 6},
    }
    causal, delayed = (
        train(open_ops("cpu"), recipe, folder / str(delay), f"sgd.target_delay={delay}")[1]
        for delay in (0, 3)
    )
    assert causal[-1]["valid_accuracy"] < 0.6 and delayed[-1]["valid_accuracy"] > 0.95
    assert (tnet.load("3/final.nnet").forward(features).argmax(axis=1) == labels).mean() > 0.95
    again, _ = train(
        open_ops("cpu"),
        recipe,
        folder / "again",
        "network=3/final.nnet",
        "sgd.target_delay=3",
        "schedule.epochs=0",
    )
    assert [each.kind for each in again.layers].count("splice") == 1
    with pytest.raises(tnet.TnetError, match=r"a recurrent layer; use sgd\.streams"):
        train(open_ops("cpu"), recipe, folder / "no", "sgd.batch_size=8")
