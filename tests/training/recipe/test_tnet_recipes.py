"""TNet's initialisers, front end, RBMs and sparse layers, from recipes."""

from pathlib import Path

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import (
    forward,
    gradients,
    layer,
    make_network,
    toy_archive,
    train,
    utterances,
    values,
    write_archive,
)
from tnet import TnetError
from tnet.engine.objectives.contrastive import ContrastiveDivergence
from tnet.formats.networks import read_network


def initial(folder, *entries):
    recipe = {"data": {"train": toy_archive("a.h5", width=36)}, "network": [*entries, "linear", "softmax"]}
    return train(open_ops("cpu"), recipe, folder / "run", "schedule.epochs=0")[0]


@pytest.mark.parametrize(
    ("init", "deviation", "bias"),
    [
        ("uniform", 0.1 / 3**0.5, (0, 0)),
        ({"weights": "normal", "bias": [-4.1, -3.9]}, 0.1, (-4.1, -3.9)),
        ({"weights": "normal", "per_input": True, "bias": 1}, 0.5, (1, 1)),
    ],
)
def test_initialisers(folder, init, deviation, bias):
    weights, biases = values(initial(folder, layer("linear", units=500, init=init)))[:2]
    assert (weights.mean(), weights.std()) == (
        pytest.approx(0, abs=deviation / 30),
        pytest.approx(deviation, rel=0.02),
    )
    assert (biases.min(), biases.max()) == pytest.approx(bias, abs=0.005)


def test_the_hamming_dct_front_end(folder):
    front = initial(folder, layer("hamming_dct", context=2, coefficients=3, name="dct")).up_to("dct")
    features, times = np.random.default_rng(0).normal(size=(5, 36)), np.arange(5)
    window = 0.54 - 0.46 * np.cos(2 * np.pi * times / 4)
    expected = [
        (2 / 5) ** 0.5 * np.cos(np.pi * k * (times + 0.5) / 5) * window @ band
        for band in features.T
        for k in range(3)
    ]
    np.testing.assert_allclose(forward(open_ops("cpu"), front, features)[2], expected, atol=1e-5)


@pytest.mark.parametrize("hidden", ["bern", "gauss"])
def test_a_stack_of_rbms_learns_from_features_alone(ops, folder, hidden):
    random = np.random.default_rng(0)
    features = 2 * random.choice([-1, 1], (300, 2)).repeat(3, axis=1) + random.normal(size=(300, 6)) / 4
    recipe = {
        "data": {"train": write_archive("a.h5", features=features)},
        "network": [layer("rbm", units=8, visible="gauss")],
        "objective": "rbm",
        "sgd": {"learning_rate": 0.05, "momentum": 0.5, "batch_size": 16},
        "schedule": {"type": "constant", "epochs": 5},
    }
    first, metrics = train(ops, recipe, folder / "1")
    assert metrics[-1]["valid_loss"] < 0.5 * metrics[0]["train_loss"] and metrics[0]["train_accuracy"] is None
    recipe["network"] = [
        layer("file", path="1/final.nnet"),
        layer("rbm", units=3, hidden=hidden, sparsity_cost=0.01),
    ]
    second, metrics = train(ops, recipe, folder / "2")
    assert metrics[-1]["train_loss"] < metrics[0]["train_loss"]
    assert all(map(np.array_equal, values(first), values(second)))
    with pytest.raises(TnetError, match="needs an rbm as the last layer"):
        train(ops, recipe, folder / "3", "network.1=sigmoid")
    with pytest.raises(TnetError, match="is frozen"):
        train(ops, recipe, folder / "4", "network.1.learning_rate_factor=0")


def test_padding_adds_nothing_to_contrastive_divergence(ops):
    data, found = utterances([5], features=np.random.default_rng(0).random((5, 3))), []
    for batch in (5, 9):
        network = make_network(3, [layer("rbm", units=4)])
        ContrastiveDivergence().prepare(network, {})
        found.append(
            np.concatenate(
                [each.ravel() for each in gradients(ops, network, data, (batch, 1), "rbm").values()]
            )
        )
    assert len(found[0]) == 12 + 3 + 4
    np.testing.assert_allclose(*found, atol=1e-6)


def test_l1_empties_a_sparse_layer(folder):
    recipe = {"data": {"train": toy_archive("a.h5", width=30)}, "network": ["sparse_linear", "softmax"]}
    network, _ = train(
        open_ops("cpu"), recipe, folder / "run", "sgd.l1=0.1", "schedule={type: constant, epochs: 30}"
    )
    weights = values(network)[0]
    assert weights.diagonal().all() and (weights[:, 3:] == 0).mean() > 0.9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<blockarray> 1 1 1 <block> 1 <log> 1 1", "line 1: the file ends where <endblock> should be"),
        ("<blockarray> 1 1 1\n<block> 2 <log> 1 1 <endblock>", "line 2: expected <block> 1"),
        ("<blockarray> 2 2 1 <block> 1 <log> 1 1 <endblock>", "takes 1 values, not 2"),
        ("<blockarray> 1 1 1 <block> 1 " * 99, "nested 16 deep"),
        ("<copy> 1 2 v 1 3", "there is no column 2"),
        ("<transpose> 5 5 2", "5 values do not divide into 2 frames"),
        ("<blocklinearity> 2 5 m 1 2 1 1", "2 columns do not divide 5"),
        ("<rbm> 1 1 bern gaus m 1 1 0 v 1 0 v 1 0", "should be 'bern' or 'gauss'"),
        ("<rbmsparse> 1 1 bern bern m 1 1 0 v 1 0 v 1 0", "ends where the sparsity cost should be"),
        ("<recurrent> 1 1 m 1 1 0 v 1 0", "calls for 1 x 2"),
    ],
)
def test_bad_tags_are_refused(folder, text, message):
    Path("bad.nnet").write_text(text)
    with pytest.raises(TnetError, match=message):
        read_network(Path("bad.nnet"))
