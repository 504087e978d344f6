"""Networks that answer once for each utterance: training, scores and answers."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import layer, make_network, reference_forward, toy_archive, train, utterances
from tests.sounds import write
from tnet.corpus.frames import host_targets, place
from tnet.engine.batching import Batching
from tnet.engine.objectives.cross_entropy import CrossEntropy
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.formats.hdf5 import archive
from tnet.formats.networks import read_network, write_network
from tnet.speech.features import EncoderSettings
from tnet.training.data.dataset import Dataset
from tnet.training.data.source import Source
from tnet.training.loop.runner import Runner
from tnet.training.progress import Progress, Schedule
from tnet.training.recipe.schedules import ScheduleOptions

pytestmark = pytest.mark.usefixtures("folder")

NETWORK = [layer("linear", units=6), "tanh", "statistics_pool", layer("linear", units=4, name="embedding")]
RECIPE = {
    "data": {"train": "train.h5", "valid": 0.2},
    "network": [*NETWORK, "linear", "softmax"],
    "sgd": {"batch_frames": 100},
    "schedule": {"type": "constant", "epochs": 4},
}


def pack(path="train.h5", count=40, **more):
    """A quarter of the utterances are `long`, and they have most of the frames."""
    random = np.random.default_rng(0)
    labels = {f"u{index}": "short" if index % 4 else "long" for index in range(count)}
    features = {
        name: random.normal(1 if label == "long" else -1, size=(24 if label == "long" else 4, 3))
        for name, label in labels.items()
    }
    tnet.pack(path, features, labels=labels, **more)


def test_it_learns_and_its_priors_count_utterances():
    pack()
    network, metrics = train(open_ops("cpu"), RECIPE, Path("run"), "data.valid=train.h5")
    assert metrics[-1]["valid_accuracy"] == 1 and network.priors.tolist() == [0.25, 0.75]


def test_the_report_samples_all_over_data_that_is_sorted_by_class():
    for name in "ab":
        features = {f"{name}{index}": np.full((10, 1), index) for index in range(50)}
        tnet.pack(f"{name}.h5", features, labels=dict.fromkeys(features, "ab".index(name)))
    sample = Dataset.of([Source(Path(f"{name}.h5"), ["labels"]) for name in "ab"]).scattered(205)
    assert len(set(sample.names)) == 20 and {name[0] for name in sample.names} == {"a", "b"}
    assert all(rows.ravel().tolist() == [int(name[1:])] * 10 for name, rows in sample.each())


def test_frame_labels_are_refused(refusal):
    toy_archive("train.h5")
    write("recipe.yaml", json.dumps(RECIPE))
    assert "pack with --utterance-labels" in refusal("train", "recipe.yaml")


@pytest.fixture
def judge():
    """Its logits are the means of the features."""
    network = make_network(2, [layer("statistics_pool", deviation=False, name="embedding"), "softmax"])
    network.classes = ["=no", "yes, sir"]
    write_network(network, Path("net.h5"))
    margins = {"right": (2, 9), "@wrong": (-1, 2), "empty": (0, 0), "worse": (-3, 1), "other": (-2, 5)}
    features = {name: np.tile([0.0, margin], (frames, 1)) for name, (margin, frames) in margins.items()}
    tnet.pack("test.h5", features, labels=dict.fromkeys(margins, "yes, sir") | {"other": "=no"})


def test_scores_count_utterances(judge, command):
    found = json.loads(command("score", "net.h5", "test.h5", "--json")[1])
    assert (found["accuracy"], found["utterances"]) == (0.5, 4) and "phones" not in found
    assert found["loss"] == pytest.approx(np.log1p(np.exp([-2, 1, 3, -2])).mean())
    assert found["confusions"] == [{"label": "yes, sir", "answer": "=no", "utterances": 2}]
    assert [each["name"] for each in found["worst"]] == ["worse", "@wrong"]
    assert "worse: yes, sir (4.7%) was taken for =no (95.3%)" in command("score", "net.h5", "test.h5")[1]


def test_answers_and_embeddings(judge, command):
    for _ in range(2):  # answers may replace answers
        assert command("forward", "net.h5", "test.h5", "answers.csv")[0] == 0
    assert list(csv.reader(Path("answers.csv").read_text().splitlines())) == [
        ["name", "label", "probability"],
        ["right", "yes, sir", "0.880797"],
        ["'@wrong", "'=no", "0.731059"],
        ["empty", "", ""],
        ["worse", "'=no", "0.952574"],
        ["other", "'=no", "0.880797"],
    ]
    assert command("forward", "net.h5", "test.h5", "vectors.npz", "--layer", "embedding")[0] == 0
    assert np.load("vectors.npz")["worse"].tolist() == [[0, -3]]


def test_outputs_that_do_not_fit(judge, refusal):
    write("labels.csv", "name,label\nright,yes\n")
    assert "would replace this text file" in refusal("forward", "net.h5", "test.h5", "labels.csv")
    assert "write a .csv" in refusal("forward", "net.h5", "test.h5", "out.ctm")
    assert "write an .npz" in refusal("forward", "net.h5", "test.h5", "out.csv", "--layer", "embedding")
    write_network(make_network(2, ["softmax"]), Path("frames.h5"))
    assert "statistics_pool" in refusal("forward", "frames.h5", "test.h5", "out.csv")


def test_the_gradient_with_smoothing_and_class_weights(ops):
    network, random = make_network(2, [layer("linear", units=3), "softmax"]), np.random.default_rng(0)
    labels, given = np.array([0, 2, -1, 1, 2]), np.array([1, 0.5, 1, 2, 1])
    data = utterances([5], features=random.normal(size=(5, 2)), labels=labels, weights=given)
    objective, network.priors = (
        CrossEntropy(label_smoothing=0.3, class_weights={"2": 3}),
        np.array([0.25, 0.25, 0.5]),
    )
    objective.weigh_classes(network)
    weights, frames = Weights(ops, network), place(ops, data, host_targets(data, [3]))
    sgd = Sgd(weights, Rule(1, momentum=1))
    Runner(network, weights, frames, objective, Batching.of(network, (8, 1)), sgd).run("test")
    errors = reference_forward(network, data.features, [5]) - 0.7 * np.eye(3)[labels] - 0.1
    expected = (given * (labels >= 0) * np.array([0.5, 0.5, 1.5])[labels]) @ errors
    np.testing.assert_allclose(ops.read(sgd.state[network.layers[0].bias]["velocity"]), expected, rtol=1e-5)
    assert network.priors.tolist() == [0.125, 0.125, 0.75]


def test_class_weights_in_a_recipe(refusal):
    pack()
    network, _ = train(open_ops("cpu"), RECIPE, Path("run"), "class_weights=Balanced", "schedule.epochs=1")
    assert network.priors.tolist() == pytest.approx([0.5, 0.5])
    write("recipe.yaml", json.dumps(RECIPE))
    for overrides, complaint in {
        ("class_weights={lung: 2}",): "did you mean 'long'",
        ("class_weights={long: -2}",): "weights above 0",
        ("label_smoothing=0.1", "objective=mse"): "label_smoothing is for 'objective: xent'",
    }.items():
        assert complaint in refusal("train", "recipe.yaml", *overrides)


def test_the_bundled_recipe_takes_the_features_of_an_encoder(command):
    settings = EncoderSettings(
        model="any",
        layer=1,
        sample_frequency=16_000,
        shift_samples=320,
        window_samples=400,
        width=3,
        checksum="0",
    )
    pack("plain.h5")
    with archive.Archive(Path("plain.h5")) as plain:
        archive.write([replace(plain.read(), audio=settings, frame_shift=0.02)], Path("train.h5"))
    status, _, log = command(
        "train", "classifier", "data.train=train.h5", "schedule.epochs=6", "--output", "run"
    )
    assert status == 0 and "do not allow: pad" in log
    assert "The training data is augmented" in Path("run/report.html").read_text()
    assert read_network(Path("run/final.h5")).timing.stride == 1
    assert json.loads(command("score", "run/final.h5", "train.h5", "--json")[1])["accuracy"] == 1


def test_only_whole_recordings_are_cropped(refusal):
    assert "statistics_pool" in refusal("train", "demo", "augment.crop=0.1")


@pytest.mark.parametrize(("accuracy", "first"), [(0.2, 5), (0.8, np.inf)])
def test_augmentation_fades_only_if_it_hides_the_classes(accuracy, first):
    progress = Progress(
        Schedule(ScheduleOptions(epochs=20), 0.1),
        [{"epoch": epoch, "train_accuracy": 0.1} for epoch in (1, 2)],
    )
    assert progress.fades_from() == np.inf
    progress.metrics += [{"epoch": 3, "train_accuracy": accuracy}, {"epoch": 4, "train_accuracy": 0.9}]
    assert progress.fades_from() == first
