"""The report, read back as the elements that a browser would make of it."""

import base64
import struct
import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import forward, layer, make_network, utterances
from tests.training.pages import Page
from tnet.backends.cpu.ops import CpuOps
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder
from tnet.speech.units import BLANK, Units
from tnet.training.progress import Progress, Schedule
from tnet.training.recipe.schedules import ScheduleOptions
from tnet.training.report.page import render as render_state
from tnet.training.report.sample import take_sample
from tnet.training.report.state import RunState

RANDOM = np.random.default_rng(0)
FEATURES, LABELS = RANDOM.normal(size=(60, 4)).astype(np.float32), RANDOM.integers(3, size=60)
CLASSIFIER = [layer("linear", units=3), "softmax"]


def epochs(count, **changes):
    return [
        {
            "epoch": epoch,
            "learning_rate": 0.5 / epoch,
            "train_loss": 1 / epoch,
            "train_accuracy": 0.5,
            "valid_loss": 2 / epoch,
            "valid_accuracy": 0.4,
            "accepted": epoch != 2,
            "frames": 1000,
            "seconds": 2.0,
        }
        | changes
        for epoch in range(1, count + 1)
    ]


def render(title, network, metrics, sample, **progress):
    schedule = Schedule(ScheduleOptions(epochs=1000), 0.5)
    schedule.epoch += len(metrics)
    progress = {"improved": bool(metrics), "best_epoch": len(metrics)} | progress
    return render_state(title, network, RunState(Progress(schedule, metrics, **progress)), sample)


def sample_of(network, data, ops=None):
    return take_sample(Forwarder(network, Weights(ops or CpuOps(), network)), data)


def page_of(network, metrics=None, **columns):
    data = utterances([25, 0, 35], **{"features": FEATURES} | columns)
    return Page(render("run", network, epochs(3) if metrics is None else metrics, sample_of(network, data)))


def pixels(image):
    png = base64.b64decode(image["href"].removeprefix("data:image/png;base64,"))
    width, height = struct.unpack(">II", png[16:24])
    rows = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])
    return np.frombuffer(rows, np.uint8).reshape(height, width + 1)[:, 1:]


def test_the_confusion_matrix_is_that_of_the_outputs(ops):
    network = make_network(4, [layer("splice", context=1), layer("lstm", cells=3), *CLASSIFIER])
    guesses = forward(CpuOps(), network, FEATURES, [25, 35]).argmax(axis=1)
    counts = np.histogram2d(LABELS, guesses, [range(4)] * 2)[0]
    sample = sample_of(network, utterances([25, 35], features=FEATURES, labels=LABELS), ops)
    page = Page(render("run", network, epochs(3), sample))
    shares = (pixels(page.all("image")[-1]) / 255) ** 2
    np.testing.assert_allclose(shares, counts / counts.sum(axis=1, keepdims=True), atol=0.01)
    assert f"{np.mean(guesses == LABELS):.1%} of the sample's 60" in page.text
    assert "the first 60 frames of the validation data, in 2 utterances" in page.text


def test_rejected_epochs_are_marked_and_leave_the_scale_alone():
    metrics = epochs(4)
    metrics[1] |= {"train_loss": 1e30, "valid_loss": float("nan"), "train_accuracy": None}
    page = page_of(make_network(4, CLASSIFIER), metrics, labels=LABELS)
    assert len(page.all("path", "rejected")) == 1 and "4 epochs, 1 rejected" in page.text
    assert "▲1e+30 ✕" in page.texts
    heights = [float(point.split(",")[1]) for point in page.all("polyline")[0]["points"].split()]
    assert len(heights) == 3 and max(heights) - min(heights) > 20


@pytest.mark.parametrize("epoch", [0, 3])
def test_a_loss_beyond_the_scale_is_written_out_and_not_drawn_at_the_edge(epoch):
    metrics = epochs(4, accepted=True)
    metrics[epoch]["train_loss"] = 1.9e18
    page = Page(render("run", make_network(4, CLASSIFIER), metrics, None))
    assert {"▲1.9e+18", "1.9e+18▲"} & set(page.texts)
    heights = [float(point.split(",")[1]) for point in page.all("polyline")[0]["points"].split()]
    assert len(heights) == 3 and max(heights) - min(heights) > 20


def test_the_tiles_are_all_of_the_epoch_that_was_kept():
    metrics = epochs(4)
    metrics[2]["valid_accuracy"] = 0.45
    page = Page(render("run", make_network(4, CLASSIFIER), metrics, None, best_epoch=3))
    assert "45.00% validation accuracy, epoch 3 0.6667 validation loss, epoch 3" in page.text
    assert "had not ended" in page.text and "holds the network of epoch 3" in page.text


@pytest.mark.parametrize(
    ("figures", "lags"),
    [
        ({"train_accuracy": 0.99, "valid_accuracy": 0.78}, True),
        ({"train_accuracy": 0.99, "valid_accuracy": 0.95}, False),
        ({"train_accuracy": None, "train_loss": 0.1, "valid_loss": 0.9}, True),
        ({"train_accuracy": None, "train_loss": 0.001, "valid_loss": 0.01}, False),
        ({"train_accuracy": 0.99, "valid_accuracy": None, "valid_loss": None}, False),
    ],
)
def test_the_hint_when_validation_lags(figures, lags):
    assert (
        "lags far behind" in render("run", make_network(4, CLASSIFIER), epochs(3, **figures), None)
    ) == lags


def test_a_recogniser_shows_its_errors_and_answers():
    network = make_network(4, CLASSIFIER)
    network.units = Units(type="characters", symbols=[BLANK, "a", "b"])
    metrics = epochs(3, train_accuracy=None, valid_accuracy=None, valid_error_rate=0.25)
    sample = sample_of(network, utterances([60], features=FEATURES))
    page = Page(render("run", network, metrics, sample, answers=[("A bad cab", "a bed cab b&b")]))
    assert "25.0% validation word errors, epoch 3" in page.text and "Validation errors" in page.texts
    assert "<td>a <mark>bad</mark> cab</td><td>a <mark>bed</mark> cab <mark>" in page.source
    assert "choices" in page.texts and "labels" not in page.texts


def test_a_pooling_network_counts_utterances_and_names_the_worst():
    network = make_network(2, [layer("statistics_pool", deviation=False), "softmax"])
    margins, lengths = [2.0, -1.0, 0.0, -3.0], [5, 2, 0, 1]
    data = utterances(lengths, features=np.outer(np.repeat(margins, lengths), [0, 1]), labels=np.ones(8, int))
    page = Page(render("run", network, epochs(3), sample_of(network, data)))
    assert "33.3% of the sample's 3 labelled utterances" in page.text
    assert "u3 1 4.7% 0 95.3% u1 1 26.9% 0 73.1%" in page.text and "frames a second" not in page.text


def test_names_stay_text_and_nothing_is_fetched():
    name = "<b a='&\"\udcff"
    network = make_network(4, [layer("linear", units=3, name="<script>"), "softmax"])
    network.classes = [name + str(index) for index in range(3)]
    data = replace(utterances([60], features=FEATURES, labels=LABELS), names=["</svg><iframe>"])
    page = Page(render("</title><script>", network, epochs(3), sample_of(network, data)))
    assert page.source.encode() and not page.all("script") + page.all("iframe")
    assert not any("a" in attributes for _, attributes in page.elements)
    assert all(each in page.text for each in ("<b a='&\"", "</svg><iframe>", "</title><script>"))
    links = [each[key] for _, each in page.elements for key in ("href", "src") if key in each]
    assert len(links) == 3 and all(link.startswith("data:image/png") for link in links)


def test_before_the_first_epoch():
    network = make_network(4, CLASSIFIER)
    bare = Page(render("run", network, [], None))
    assert "0 epochs" in bare.text and "linear1" in bare.texts and not bare.all("svg")
    assert "frames of the data" in page_of(network, [], labels=LABELS).text


def test_without_validation_data():
    metrics = epochs(1, valid_loss=None, valid_accuracy=None, learning_rate=0, train_loss=0, seconds=0)
    page = page_of(make_network(4, CLASSIFIER), metrics, labels=LABELS)
    assert "of the training data" in page.text and "validation loss" not in page.text


@pytest.mark.parametrize(
    "columns",
    [
        {"targets": 0.1 + np.eye(3)[LABELS]},
        {"target_ids": np.stack([2 - LABELS, LABELS], 1), "target_weights": np.tile([0.3, 0.7], (60, 1))},
        {"labels": LABELS.astype(np.uint8)[:, None]},
    ],
)
def test_soft_targets_count_as_their_heaviest_class(columns):
    weights = np.arange(60) % 2
    data = utterances([60], features=FEATURES, weights=weights, **columns)
    labels = sample_of(make_network(4, CLASSIFIER), data).tasks[0].labels
    np.testing.assert_array_equal(labels, np.where(weights, LABELS, -1))


def test_each_block_has_a_matrix_of_its_own():
    network = make_network(4, [layer("linear", units=8), layer("block_softmax", sizes=[3, 2, 3])])
    labels = np.stack([LABELS, np.full(60, -1), np.where(np.arange(60) < 20, LABELS, -1)], 1)
    page = page_of(network, labels=labels)
    right = forward(CpuOps(), network, FEATURES)[:20, 5:].argmax(axis=1) == LABELS[:20]
    assert "block 1 of 3" in page.text and "block 2" not in page.text
    assert f"block 3 of 3 {right.mean():.1%} of the sample's 20 " in page.text


@pytest.mark.parametrize(
    ("last", "columns", "tracks"),
    [
        ("linear", {"targets": FEATURES[:, :3]}, ["features", "targets", "outputs"]),
        ("rbm", {"labels": LABELS}, ["features", "outputs"]),
        ("linear", {"labels": np.full(60, -1)}, ["features", "outputs"]),
    ],
)
def test_outputs_that_are_no_classes(last, columns, tracks):
    page = page_of(make_network(4, [layer(last, units=3)]), **columns)
    assert [each for each in page.texts if each in ("features", "targets", "outputs")][:-1] == tracks
    assert "Confusions" not in page.text


def test_ids_are_shown_as_words():
    network = make_network(
        1, [layer("embedding", vocabulary=4, units=2), layer("linear", units=4), "softmax"]
    )
    network.classes = ["in", "the", "beginning", "void"]
    page = page_of(network, features=np.tile([3, -1], 30)[:, None], labels=np.zeros(60, int))
    assert page.texts[page.texts.index("input") + 1] == "void" and "features" not in page.texts


@pytest.mark.parametrize("classes", [3370, 600_000])
def test_many_classes_take_bounded_memory_and_a_small_page(classes):
    network = make_network(4, [layer("linear", units=classes), "softmax"])
    labels = RANDOM.integers(classes, size=20_000)
    data = utterances([20_000], features=np.resize(FEATURES, (20_000, 4)), labels=labels)
    tracemalloc.start()
    sample = sample_of(network, data)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 10 < sample.frames < 20_000 and peak < 300e6
    assert kept < 30e6
    assert len(render("run", network, epochs(3), sample)) < 200_000


def test_hundreds_of_layers_and_epochs():
    page = page_of(make_network(4, ["tanh"] * 300 + CLASSIFIER), epochs(900), labels=LABELS)
    assert "tanh300" in page.texts and "900 epochs" in page.text and len(page.source) < 200_000
