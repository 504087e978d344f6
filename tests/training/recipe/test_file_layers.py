"""Taking a range of a network's layers, giving each its rate, and handing the result back."""

from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import forward, layer, make_network, toy_archive, train, values
from tests.htk_files import read_htk, write_htk
from tnet.formats.networks import read_network, write_network
from tnet.speech.features import AudioSettings

FRONT = [layer("splice", context=1), "normalize"]
LAYERS = [
    layer("linear", units=4),
    "sigmoid",
    layer("linear", units=5, name="Neck"),
    layer("linear", units=3),
]


@pytest.fixture(autouse=True)
def old(folder):
    network = make_network(4, [*FRONT, *LAYERS, "softmax"])
    network.classes = list("abc")
    write_network(network, Path("old.h5"))
    return network


def trained(*overrides, run="run", **entry):
    recipe = {
        "data": {"train": toy_archive("a.h5"), "valid": 0},
        "network": [layer("file", path="old.h5", **entry)],
        "sgd": {"batch_size": 200},
        "schedule": {"type": "constant", "epochs": 1},
    }
    return train(open_ops("cpu"), recipe, Path(run), *overrides)[0]


@pytest.mark.parametrize("factors", ["[0, 0.25, 1]", "0:0:1", "{linear1: 0, Neck: 0.25}"])
def test_each_layer_moves_by_its_factor(old, factors):
    whole, own = values(trained(run="plain")), values(trained(f"network.0.learning_rate_factor={factors}"))
    shares = [0, 0, 0, 0, *[0 if factors == "0:0:1" else 0.25] * 2, 1, 1]
    assert np.abs(whole[2] - values(old)[2]).max() > 1e-4
    for before, plain, after, share in zip(values(old), whole, own, shares, strict=True):
        np.testing.assert_allclose(after - before, share * (plain - before), atol=1e-6)


def test_a_range_keeps_the_names_of_the_file_and_can_be_run_again(old):
    network = trained(**{"from": "sigmoid1", "learning_rate_factor": {"linear3": 0}})
    assert [part.kind for part in network.layers] == ["sigmoid", "linear", "linear", "softmax"]
    assert network.classes == list("abc")
    assert [np.array_equal(*pair) for pair in zip(values(network), values(old)[4:], strict=True)] == [
        False,
        False,
        True,
        True,
    ]
    assert train(open_ops("cpu"), "run/recipe.yaml", Path("again"))[0].checksum() == network.checksum()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"from": "sigmoid"}, "did you mean 'sigmoid1'"),
        ({"form": "sigmoid1"}, "did you mean 'from'"),
        ({"from": "Neck", "up_to": "sigmoid1"}, "comes after the last"),
        ({"from": "Neck", "learning_rate_factor": [0, 1, 1]}, "one for each of: Neck, linear3"),
        ({"from": "Neck", "learning_rate_factor": {"linear1": 0}}, "'linear1', which is no taken layer"),
        ({"learning_rate_factor": {"sigmoid1": 0}}, "no taken layer that learns"),
        ({"learning_rate_factor": [1, -1, 1]}, "is no factor"),
    ],
)
def test_mistakes(entry, message):
    with pytest.raises(tnet.TnetError, match=message):
        trained(**entry)


def test_the_old_line_runs_on_a_network_without_its_front_end(old, command, refusal):
    features = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    write_htk("u.fea", features)
    tnet.convert("old.h5", "front.nnet", layer="normalize1")
    line = ["compat", "--device=cpu", "TFeaCat", "--FEATURETRANSFORM=front.nnet", "-l", "out", "-H"]
    assert "tnet-convert --from linear1" in refusal(*line, "old.h5", "u.fea")
    assert command("convert", "old.h5", "new.nnet", "--from", "linear1")[0] == 0
    assert command(*line, "new.nnet", "u.fea")[0] == 0
    np.testing.assert_allclose(read_htk("out/u.fea")[1], forward(open_ops("cpu"), old, features), atol=1e-6)


def test_the_rest_of_a_network_takes_no_audio_and_never_replaces_the_whole(refusal):
    network = make_network(23, [*FRONT, *LAYERS])
    network.audio, network.classes = AudioSettings(), list("abc")
    write_network(network, Path("audio.h5"))
    tnet.convert("audio.h5", "rest.h5", from_="linear1")
    rest = read_network(Path("rest.h5"))
    assert (rest.audio, rest.classes, rest.input_width) == (None, list("abc"), 69)
    tnet.convert("old.h5", "middle.h5", from_="linear1", layer="Neck")
    assert len(read_network(Path("middle.h5")).layers) == 3
    assert "some of its own layers" in refusal("convert", "middle.h5", "old.h5", "--from", "linear1")
