"""tnet-forward, tnet-score, tnet-pack, tnet-convert and tnet-info."""

import json
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.helpers import layer, make_network, reference_forward, toy_archive, write_archive
from tnet.components.network import Network
from tnet.formats.networks import write_network

LENGTHS = {"zeta": 5, "folder/č": 1, "empty": 0, "file": 9}
PRIORS = np.array([0.5, 0.125, 0.375])


@pytest.fixture
def features(folder, monkeypatch):
    monkeypatch.setattr("tnet.speech.frames.GROUP_FRAMES", 4)
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=(length, 4)).astype(np.float32) for name, length in LENGTHS.items()}
    save_npz("in.npz", arrays)
    return arrays


@pytest.fixture
def network(folder):
    entries = [
        layer("splice", context=1),
        layer("linear", units=5, name="neck"),
        "tanh",
        layer("linear", units=3),
    ]
    network = make_network(4, [*entries, "softmax"])
    network.classes, network.priors = ["a", "b", "c"], PRIORS
    write_network(network, Path("net.h5"))
    return network


def save_npz(path, arrays):
    np.savez(path, **{name: array for name, array in arrays.items() if name != "file"})
    if "file" in arrays:  # numpy.savez takes this name for its own argument
        with zipfile.ZipFile(path, "a") as file, file.open("file.npy", "w") as member:
            np.lib.format.write_array(member, np.asarray(arrays["file"]))


@pytest.mark.parametrize(
    ("flags", "layers", "finish"),
    [
        ([], 5, lambda y: y),
        (["--log"], 5, np.log),
        (["--no-softmax"], 4, lambda y: y),
        (["--layer", "neck"], 2, lambda y: y),
        (["--layer", "tanh1"], 3, lambda y: y),
        (["--priors", "model"], 5, lambda y: np.log(y / PRIORS)),
        (["--priors", "counts", "--no-softmax"], 4, lambda y: y - np.log(PRIORS)),
    ],
)
def test_forward(command, features, network, flags, layers, finish):
    Path("counts").write_bytes(b"\xef\xbb\xbf [ 4 1\r\n\t3]\r\n")
    status, _, log = command("forward", "net.h5", "in.npz", "out.npz", *flags)
    assert status == 0 and log.startswith("device: cpu")
    outputs = np.load("out.npz")
    assert list(outputs) == list(LENGTHS)
    for name, x in features.items():
        expected = finish(reference_forward(Network(network.layers[:layers]), x, [len(x)]))
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)


def test_log_stays_exact_where_probabilities_underflow_and_an_unseen_class_is_disabled(command, folder):
    write_network(make_network(2, ["softmax"]), Path("net.nnet"))
    np.savez("in.npz", u=[[0.0, -500]])
    Path("counts").write_text("0 7")
    command("forward", "net.nnet", "in.npz", "out.npz", "--priors", "counts")
    np.testing.assert_allclose(np.load("out.npz")["u"], [[-1.8446743e19, -500]], rtol=1e-6)


def test_a_transform_goes_first_and_targets_travel_into_the_output(command, network):
    toy_archive("in.h5", speakers=list("aabbccddee"), classes=["a", "b", "c"])
    write_network(Network(network.layers[:2]), Path("front.nnet"))
    write_network(Network(network.layers[2:]), Path("back.nnet"))
    assert command("forward", "back.nnet", "in.h5", "out.h5", "--transform", "front.nnet")[0] == 0
    with h5py.File("in.h5") as given, h5py.File("out.h5") as got:
        np.testing.assert_allclose(
            got["features"], reference_forward(network, given["features"], [20] * 10), atol=1e-5
        )
        for name in ("labels", "offsets", "names", "speakers", "classes"):
            np.testing.assert_array_equal(got[name], given[name])


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("net.h5 in.npz in.npz", "would overwrite an input"),
        ("net.h5 in.npz ./net.h5", "would overwrite an input"),
        ("net.h5 in.npz out.dat", "end it in .h5 or .npz"),
        ("net.h5 in.npz absent/out.h5", "absent/out.h5: cannot write"),
        ("net.h5 net.h5 out.h5", "net.h5: this is a network, where an archive"),
        ("wide.h5 in.npz out.h5", "wide.h5: this HDF5 file is not a tnet network"),
        ("net.h5 wide.h5 out.h5", "wide.h5: the features have 5 values a frame but the network takes 4"),
        ("net.h5 nan.npz out.h5", "nan.npz, utterance 'late', frame 0: 'features' holds nan"),
        ("net.h5 in.npz out.h5 --layer nek", "did you mean 'neck'"),
        ("net.h5 in.npz out.h5 --layer neck --log", "has no logarithm"),
        ("net.h5 in.npz out.h5 --layer neck --priors model", "no priors are stored"),
        ("net.h5 in.npz out.h5 --log --no-softmax", "exclude each other"),
        ("net.h5 in.npz out.h5 --transform net.h5", "gives 3 values but the next, 'splice2', takes 4"),
    ],
)
def test_forward_refuses(refusal, features, network, folder, arguments, pattern):
    toy_archive("wide.h5", width=5)
    np.savez("nan.npz", early=np.zeros((9, 4)), late=np.full((1, 4), np.nan))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert pattern in refusal("forward", *arguments.split())
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_score(command, refusal, network):
    with h5py.File(toy_archive("in.h5")) as file:
        y, labels = reference_forward(network, file["features"], [20] * 10), file["labels"][()]
    expected = {"loss": -np.log(y[np.arange(200), labels]).mean(), "accuracy": (y.argmax(1) == labels).mean()}
    figures = json.loads(command("score", "net.h5", "in.h5", "--json")[1])
    assert {key: figures[key] for key in (*expected, "frames")} == pytest.approx(expected | {"frames": 200})
    assert f"accuracy {expected['accuracy']:.2%}" in command("score", "net.h5", "in.h5")[1]
    assert "class 0 is 'c', but 'a' in the network" in refusal(
        "score", "net.h5", toy_archive("in.h5", classes=list("cba"))
    )


@pytest.mark.parametrize(
    ("make", "dataset", "expected"),
    [
        (lambda n: np.arange(n) % 3 - 1, "labels", lambda n: np.arange(n) % 3 - 1),
        (lambda n: np.ones(n), "labels", np.ones),
        (lambda n: np.array(["A", "a"] * n, str)[:n], "labels", lambda n: 1 - np.arange(n) % 2),
        (lambda n: np.ones((n, 2), int), "labels", lambda n: np.ones((n, 2))),
        (lambda n: np.full((n, 3), 0.5), "targets", lambda n: np.full((n, 3), 0.5)),
    ],
)
def test_pack(command, features, make, dataset, expected):
    save_npz(
        "labels.npz", {"unused": [1]} | {name: make(length) for name, length in reversed(LENGTHS.items())}
    )
    Path("map").write_bytes("\ufeffa\r\n\r\nA\tč \r\n\r\n".encode())
    assert command("pack", "in.npz", "out.h5", "--labels", "labels.npz", "--label-map", "map")[0] == 0
    with h5py.File("out.h5") as file:
        assert dict(file.attrs) == {"format": "tnet-archive", "version": 1}
        assert list(file["names"].asstr()) == list(LENGTHS) and list(file["classes"].asstr()) == [
            "a",
            "A",
            "č",
        ]
        assert file["offsets"][()].tolist() == [0, 5, 6, 6, 15]
        np.testing.assert_array_equal(file["features"], np.vstack(list(features.values())), strict=True)
        np.testing.assert_array_equal(file[dataset], np.concatenate([expected(n) for n in LENGTHS.values()]))


def test_pack_reports_every_mismatch_at_once(refusal, features):
    save_npz("labels.npz", {"zeta": [0] * 4, "empty": [], "file": [0] * 8 + [0.5]})
    lines = refusal("pack", "in.npz", "out.h5", "--labels", "labels.npz").splitlines()
    patterns = [
        "labels.npz: .* 3 utterance",
        "'zeta': 5 frames but 4 labels",
        "'folder/č': no labels",
        "'file': frame 8",
    ]
    assert all(re.search(pattern, line) for pattern, line in zip(patterns, lines, strict=True))
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("arrays", "pattern"),
    [
        ({"a": np.zeros((2, 3)), "b": np.zeros((2, 4))}, "utterance 'b': .* shape \\(frames, 3\\)"),
        ({"a": np.array([{}], object)}, "utterance 'a': cannot be read"),
        (
            {"a": np.zeros((9, 1), "f2"), "b": np.zeros((9, 1), "f8")},
            "starts as float16 and goes on as float64",
        ),
        ({}, "no utterances"),
    ],
)
def test_pack_refuses(refusal, features, arrays, pattern):
    np.savez("bad.npz", **arrays)
    assert re.search(f"bad.npz.*{pattern}", refusal("pack", "bad.npz", "out.h5"))


@pytest.mark.parametrize("name", ["in.npz", "in.h5"])
def test_damaged_features_give_an_error_or_the_same_numbers(command, features, name):
    command("pack", "in.npz", "in.h5")
    intact, statuses = Path(name).read_bytes(), []
    for trial, place in enumerate(np.random.default_rng(0).choice(np.flatnonzero(list(intact)), 60)):
        Path(f"bad{trial}").write_bytes(intact[:place] + bytes([intact[place] ^ 8]) + intact[place + 1 :])
        statuses.append(command("pack", f"bad{trial}", "out.h5")[0])
        if statuses[-1] == 0:
            with h5py.File("out.h5") as file:
                np.testing.assert_array_equal(file["features"], np.vstack(list(features.values())))
    assert statuses.count(1) > 20


def test_convert_goes_by_content_and_by_suffix(command, refusal, network):
    Path("net.h5").rename("misnamed.nnet")
    assert command("convert", "misnamed.nnet", "text", "--to", "tnet")[0] == 0
    assert command("convert", "text", "back.H5")[0] == command("convert", "back.H5", "again.nnet")[0] == 0
    assert h5py.is_hdf5("back.H5") and Path("again.nnet").read_text() == Path("text").read_text()
    assert "use --to" in refusal("convert", "text", "what.bin")
    assert "overwrite an input" in refusal("convert", "again.nnet", "again.nnet")


def test_info(command, network):
    facts = json.loads(command("info", "net.h5", "--json")[1])
    assert (facts["inputs"], facts["outputs"], facts["parameters"]) == (4, 3, 13 * 5 + 6 * 3)
    weights, spread = facts["layers"][1]["parameters"]["weights"], network.layers[1].weights.value.std()
    assert weights["shape"] == [5, 12] and weights["std"] == pytest.approx(spread)
    assert re.search(r"neck +linear +12 +5 +weights 5x12: mean", command("info", "net.h5")[1])
    facts = json.loads(command("info", write_archive("plain.h5", features=np.zeros((7, 2))), "--json")[1])
    assert (facts["utterances"], facts["frames"], facts["width"]) == (1, 7, 2)
    assert "classes: 3 (a b c)" in command("info", toy_archive("in.h5", classes=list("abc")))[1]
