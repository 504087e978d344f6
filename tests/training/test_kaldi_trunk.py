"""An nnet3 model trains on as the trunk of a new network, with each kind of target."""

from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import ROOT, forward, layer, train
from tnet.formats.networks import read_network

pytestmark = pytest.mark.usefixtures("folder")

GOLDEN = ROOT / "tests/golden/nnet3"
THIRD = layer("subsample", factor=3)


def pack(target, width=4):
    """An utterance is two sounds in either order, and only the first if it has one label."""
    random, features, targets = np.random.default_rng(0), {}, {}
    for index in range(24):
        sounds = np.repeat([index % 2, (index + (target != "utterance")) % 2], random.integers(12, 20, 2))
        features[f"u{index}"] = random.normal(6 * sounds[:, None] - 2, 1, (len(sounds), width))
        choices = {"frame": sounds, "utterance": "ab"[index % 2], "transcript": ("ab", "ba")[index % 2]}
        targets[f"u{index}"] = choices[target]
    tnet.pack("train.h5", features, **{"transcripts" if target == "transcript" else "labels": targets})
    return features["u0"].astype(np.float32)


def tuned(model, node, above, *overrides, **entry):
    recipe = {
        "data": {"train": "train.h5", "valid": "train.h5"},
        "network": [
            layer("file", path=str(GOLDEN / model), up_to=node, **entry),
            *above,
            "linear",
            "softmax",
        ],
        "optimizer": "adamw",
        "sgd": {"learning_rate": 0.02},
        "schedule": {"type": "constant", "epochs": 12, "score": "loss"},
    }
    return train(open_ops("cpu"), recipe, Path("run"), *overrides)


@pytest.mark.parametrize(
    ("target", "model", "node", "above"),
    [
        ("frame", "tdnnf/final.mdl", "prefinal-l", []),
        ("frame", "skips/final.raw", "tdnn5.tanh", [layer("splice", context=1)]),
        ("transcript", "deltas/final.mdl", "prefinal-l", [THIRD]),
        ("utterance", "tdnnf/final.mdl", "tdnnf5.linear", [THIRD, "statistics_pool"]),
        ("utterance", "xvector/final.raw", "tdnn6.batchnorm", []),
    ],
)
def test_the_weights_learn_and_the_statistics_stay(target, model, node, above):
    pack(target, width=4 + 2 * model.startswith("skips"))  # its i-vector has weights of its own
    batches = "sgd.batch_size=64" if target == "frame" else "sgd.batch_frames=150"
    network, metrics = tuned(model, node, above, batches, *["objective=ctc"] * (target == "transcript"))
    assert metrics[-1]["valid_loss"] < metrics[0]["valid_loss"] / 2
    if target == "transcript":
        assert metrics[-1]["valid_error_rate"] == 0
    else:
        assert metrics[-1]["valid_accuracy"] > 0.9
    assert len(tnet.load("run/final.h5", device="cpu").predict("train.h5")) == 24  # and asks for no i-vectors
    old = read_network(GOLDEN / model).up_to(node)
    for before, after in zip(old.parameters(), network.parameters(), strict=False):
        assert np.array_equal(before.value, after.value) != before.learns


def test_a_frozen_trunk_stays_kaldis_and_takes_ivectors_after_the_features():
    features, ops = pack("frame", width=4 + 3), open_ops("cpu")
    features[:, 4:] = 0
    network, _ = tuned("tdnnf/final.mdl", "prefinal-l", [], "schedule.epochs=1", learning_rate_factor=0)
    expected = forward(ops, read_network(GOLDEN / "tdnnf/final.mdl").up_to("prefinal-l"), features[:, :4])
    np.testing.assert_array_equal(forward(ops, network.up_to("prefinal-l"), features), expected)
