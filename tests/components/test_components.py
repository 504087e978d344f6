"""Every component's values against its definition, and its gradients against finite differences."""

import numpy as np
import pytest

from tests.components.cases import CASES, LENGTHS, THINNING, build, inputs
from tests.helpers import (
    assert_gradients,
    forward,
    gradients,
    layer,
    make_network,
    reference_forward,
    utterances,
)
from tnet.base.errors import TnetError
from tnet.components.base import registered
from tnet.formats.networks import read_network, write_network

WITHOUT_TNET_TAG = {
    "parametric relu",
    "length norm",
    "log softmax",
    "kl hmm",
    "utterance mean",
    "mixture",
    "tanh recurrent",
    "swish and gelu",
    "glu",
    "layer norm",
    "residual",
    "lowest residual",
    "attention",
    "depthwise conv",
    "encoder blocks",
}
pytestmark = pytest.mark.usefixtures("spoilt_scratch")


def test_every_component_has_a_case():
    tested = {each.kind for name in CASES for each in build(name).layers}
    tested |= {each.kind for layers in THINNING.values() for each in make_network(3, layers).layers}
    assert tested == {kind for kind, cls in registered().items() if cls.__module__.startswith("tnet.")}


@pytest.mark.parametrize("name", CASES)
def test_values(ops, name):
    network, features = build(name), inputs(name)
    expected = reference_forward(network, features, LENGTHS)
    for each in (network, network.for_inference()):
        np.testing.assert_allclose(forward(ops, each, features, LENGTHS), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_fused_and_unfused_plans_agree(ops, name):
    random = np.random.default_rng(6)
    data = utterances(LENGTHS, features=inputs(name), labels=random.integers(5, size=19))
    fused, plain = (
        gradients(ops, build(name), data, (3, 7), fused=fused).values() for fused in (True, False)
    )
    for first, second in zip(fused, plain, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", [".nnet", ".h5"])
def test_a_saved_layer_means_the_same(tmp_path, name, suffix):
    network, features = build(name), inputs(name)
    if suffix == ".nnet" and name in WITHOUT_TNET_TAG:
        with pytest.raises(TnetError, match="no tag for layer"):
            write_network(network, tmp_path / "net.nnet")
        return
    write_network(network, tmp_path / f"net{suffix}")
    loaded = read_network(tmp_path / f"net{suffix}")
    np.testing.assert_array_equal(*(reference_forward(each, features, LENGTHS) for each in (network, loaded)))


@pytest.mark.parametrize("shape", [(19, 1), (3, 11)], ids=["frames", "chunks"])
@pytest.mark.parametrize("name", CASES)
def test_gradients(ops, name, shape):
    random, frames = np.random.default_rng(2), sum(LENGTHS)
    labels = random.integers(-1, 5, frames)
    data = utterances(LENGTHS, features=inputs(name), labels=labels, weights=random.random(frames))
    if build(name).memory and shape[1] == 1:
        shape = (1, 23)  # one stream, so that every reset and the padding lie inside the chunk
    assert_gradients(ops, build(name), data, shape, "xent", (labels[:, None] == np.arange(5)) * 1.0)


@pytest.mark.parametrize(
    ("objective", "last", "kind"),
    [
        *(("xent", "softmax", kind) for kind in ("sparse", "dense")),
        *(
            ("xent", layer("block_softmax", sizes=[2, 3]), kind)
            for kind in ("labels", "tasks", "sparse", "dense")
        ),
        *(
            ("mse", last, kind)
            for last in ("softmax", "sigmoid", "shift")
            for kind in ("labels", "sparse", "dense")
        ),
    ],
)
def test_objective_gradients(ops, objective, last, kind):
    random, frames = np.random.default_rng(4), sum(LENGTHS)
    ids, shares = random.integers(-1, 5, (frames, 3)), random.random((frames, 3))
    tasks = np.stack([random.integers(-1, 2, frames), random.integers(-1, 3, frames)], axis=1)
    soft = ((ids[..., None] == np.arange(5)) * shares[..., None]).sum(axis=1)
    columns, dense = {
        "labels": ({"labels": ids[:, 0]}, ids[:, :1] == np.arange(5)),
        "tasks": ({"labels": tasks}, np.hstack([tasks[:, :1] == np.arange(2), tasks[:, 1:] == np.arange(3)])),
        "sparse": ({"target_ids": ids, "target_weights": shares}, soft),
        "dense": ({"targets": soft + 0.1}, soft + 0.1),
    }[kind]
    data = utterances(
        LENGTHS, features=random.normal(size=(frames, 3)), weights=random.random(frames), **columns
    )
    assert_gradients(ops, build("linear", last), data, (23, 1), objective, dense * 1.0)


@pytest.mark.parametrize(
    "front", [[], ["normalize"], ["normalize", layer("splice", context=3)], ["shift", "scale"]]
)
def test_utterances_longer_than_a_window(ops, front, monkeypatch):
    monkeypatch.setattr(ops, "inference_rows", 16)
    network, lengths = make_network(2, [*front, *CASES["tdnn"]]), [37, 1, 0, 10, 16, 3]
    features = np.random.default_rng(5).normal(size=(sum(lengths), 2))
    expected = reference_forward(network, features, lengths)
    np.testing.assert_allclose(forward(ops, network, features, lengths), expected, rtol=1e-4, atol=1e-5)


def test_blocks_are_never_stored_as_a_dense_matrix():
    for options, size in (({"blocks": 4, "units": 8}, 24), ({"inputs": [11, 1], "outputs": [1, 9]}, 20)):
        assert make_network(12, [layer("discrete_linear", **options)]).layers[0].weights.value.size == size
