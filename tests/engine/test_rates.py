"""Networks that give fewer outputs than they take frames, and batches of whole utterances."""

import h5py
import numpy as np
import onnxruntime
import pytest

import tnet
from tests.components.cases import AROUND, EDGES, FAR, HALF, HIDDEN, NEAR, THINNING, THIRD, TOP
from tests.devices import open_ops
from tests.helpers import (
    assert_gradients,
    forward,
    layer,
    make_network,
    reference_forward,
    train,
    utterances,
)
from tnet.backends.cpu.ops import CpuOps
from tnet.base.errors import TnetError
from tnet.components.base import Memory
from tnet.corpus.frames import place
from tnet.engine.batching import Batching
from tnet.engine.plan import Plan
from tnet.engine.weights import Weights
from tnet.formats.networks import write_network
from tnet.inference.batched import Forwarder
from tnet.inference.forward import ForwardPass
from tnet.speech.frames import offsets_of
from tnet.speech.stream import split

pytestmark = pytest.mark.usefixtures("spoilt_scratch")

LENGTHS = [1, 7, 0, 2, 9, 6, 14]


def frames(count):
    return np.random.default_rng(1).normal(size=(count, 3)).astype(np.float32)


@pytest.mark.parametrize("name", THINNING)
def test_forward(ops, name):
    network, features = make_network(3, THINNING[name]), frames(sum(LENGTHS))
    expected = reference_forward(network, features, LENGTHS)
    np.testing.assert_allclose(forward(ops, network, features, LENGTHS), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", [(5, 1), (2, 4), 16], ids=["frames", "chunks", "whole"])
@pytest.mark.parametrize("name", THINNING)
def test_gradients(ops, name, shape):
    network, random, count = make_network(3, THINNING[name]), np.random.default_rng(2), sum(LENGTHS)
    labels = random.integers(-1, 5, count)
    data = utterances(LENGTHS, features=frames(count), labels=labels, weights=random.random(count))
    if network.memory is Memory.PAST and shape != 16:
        shape = (shape[0], 16)  # so that no error is cut off
    assert_gradients(ops, network, data, shape, "xent", (labels[:, None] == np.arange(5)) * 1.0)


def test_layers_below_a_subsample_compute_only_the_rows_that_are_kept():
    ops, network = (
        open_ops("cpu"),
        make_network(3, [*HIDDEN, layer("splice", context=1), *HIDDEN, THIRD, *TOP]),
    )
    plan = Plan(
        network, Weights(ops, network), place(ops, utterances([1], features=frames(1)), None), (1, 10), 1
    )
    assert [step.rows.count for step in plan.steps] == [32, 32, 10, 10, 10, 10]


@pytest.mark.parametrize("name", THINNING)
def test_onnx_and_streams_give_the_same_rows(tmp_path, name):
    network, features = make_network(3, THINNING[name]), frames(23)
    expected = reference_forward(network, features, [23])
    for suffix in ("onnx", "h5"):
        write_network(network, tmp_path / f"net.{suffix}")
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"features": features})
    np.testing.assert_allclose(found, expected, atol=1e-5)
    if network.memory is not Memory.WHOLE:
        stream = tnet.load(tmp_path / "net.h5", device="cpu").stream()
        for cuts in ([1, 2, 3, 11, 22], [7]):
            pieces = [*map(stream.forward, np.split(features, cuts)), stream.finish()]
            np.testing.assert_allclose(np.vstack(pieces), expected, atol=1e-5)


@pytest.mark.parametrize(
    "above", [layer("splice", context=1), HALF, layer("lstm", cells=2), "statistics_pool"]
)
def test_nothing_works_across_frames_above_a_pooling(above):
    with pytest.raises(tnet.TnetError, match="put it before the pooling"):
        make_network(3, ["statistics_pool", *HIDDEN, above])


def test_a_pooling_passes_the_public_check_and_keeps_a_small_spread_far_from_zero(ops):
    network, features = make_network(3, ["statistics_pool"]), frames(3000) + 4096
    tnet.check_gradients(network.layers[0], 3)
    found = forward(ops, network, features)[0]
    np.testing.assert_allclose(found[3:], features.std(axis=0, dtype=np.float64), rtol=1e-4)


def test_an_utterance_in_pieces_keeps_its_phase_and_labels():
    network, data = (
        make_network(3, THINNING["above a splice"]),
        utterances([21], features=frames(21), labels=np.arange(21)),
    )
    ((utterance, blocks),) = split(data, 10)
    blocks.length = None  # as a live source's, so it is not taken whole
    found = list(ForwardPass(open_ops("cpu"), network)([(utterance, blocks)]).batches())
    assert np.concatenate([each.columns["labels"] for each in found]).tolist() == list(range(0, 21, 3))
    expected = reference_forward(network, data.features, [21])
    np.testing.assert_allclose(np.vstack([each.features for each in found]), expected, atol=1e-5)


def test_it_trains_on_frame_labels_and_outputs_have_the_longer_shift(recipe, folder, command):
    recipe["network"] = [layer("splice", context=1), THIRD, "normalize", *HIDDEN, AROUND, "linear", "softmax"]
    _network, metrics = train(
        open_ops("cpu"),
        recipe | {"schedule": {"epochs": 9, "type": "constant"}},
        folder / "run",
        "sgd.batch_size=8",
    )
    assert metrics[-1]["frames"] == 70 and metrics[-1]["train_accuracy"] > 0.8
    with h5py.File("valid.h5", "a") as file:
        file.attrs["frame_shift"] = 0.01
    assert command("forward", "run/final.h5", "valid.h5", "out.h5")[0] == 0
    with h5py.File("out.h5") as file:
        assert (file.attrs["frame_shift"], file["offsets"][:3].tolist()) == (pytest.approx(0.03), [0, 7, 14])
    assert command("forward", "run/final.h5", "valid.h5", "out.ctm")[0] == 0
    spans = [line.split()[2:4] for line in (folder / "out.ctm").read_text().splitlines()]
    assert 0.2 <= max(float(start) + float(length) for start, length in spans) <= 0.2101
    status, scores, _ = command("score", "run/final.h5", "valid.h5")
    assert status == 0 and f"{max(each['valid_accuracy'] for each in metrics):.2%}" in scores


@pytest.mark.parametrize("batch", ["sgd.batch_size=8", "sgd.batch_frames=64"])
def test_streaming_from_disk_takes_every_kept_frame(recipe, folder, batch):
    recipe["network"] = [*HIDDEN, layer("splice", context=1), THIRD, "linear", "softmax"]
    _, metrics = train(open_ops("cpu"), recipe, folder / "run", "sgd.batch_size=", batch, "data.memory=20KB")
    assert [each["frames"] for each in metrics] == [70] * 3


def test_a_budget_is_kept_and_little_of_it_is_padding():
    lengths = np.random.default_rng(0).integers(70, 900, 500)
    offsets, network = offsets_of(lengths), make_network(3, [THIRD])
    order = Batching.of(network, (1, 1), 1000).arrange(offsets, np.random.default_rng(1))
    listed = np.concatenate([each.table.ravel() for each in order.groups])
    assert np.sort(listed[listed >= 0]).tolist() == list(range(offsets[-1]))
    assert max(each.table[0].size for each in order.groups) <= 3000 and np.mean(listed < 0) < 0.07


def test_length_buckets_share_their_buffers():
    network = make_network(3, [layer("lstm", cells=64, bidirectional=True), layer("linear", units=256), *TOP])

    def allocated(lengths):
        ops = CpuOps()
        forwarder, before = Forwarder(network, Weights(ops, network)), ops.allocated
        forwarder(frames(sum(lengths)), offsets_of(lengths))
        return ops.allocated - before

    assert allocated([128, 96, 64, 48, 32] * 4) < 1.4 * allocated([128] * 11)


def test_a_subsample_passes_below_unclamped_splices_at_its_multiples():
    ops, network = open_ops("cpu"), make_network(3, [EDGES, NEAR, *HIDDEN, FAR, *TOP, THIRD])
    frame = place(ops, utterances([1], features=frames(1)), None)
    plan = Plan(network, Weights(ops, network), frame, (1, 10), 1)
    assert [step.rows.count for step in plan.steps] == [39, 39, 12, 12, 10, 10, 10]


@pytest.mark.parametrize(
    "layers",
    [[NEAR], [EDGES, "batch_norm", NEAR], [EDGES, *HIDDEN, AROUND, NEAR], [EDGES, *HIDDEN, FAR, HALF, FAR]],
)
def test_an_unclamped_splice_needs_its_edges(layers):
    with pytest.raises(TnetError, match="put a repeat_edges with enough frames"):
        forward(open_ops("cpu"), make_network(3, layers), frames(4))
