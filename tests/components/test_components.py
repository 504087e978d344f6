"""Every component's values against its definition, and its gradients against finite differences."""

import numpy as np
import pytest

from tests.engine.test_rates import THINNING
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

LENGTHS = [1, 7, 0, 2, 9]
WIDTH = 12
IMAGE = layer("reshape", shape=[3, 2, 2])
BRANCH = [layer("linear", units=3), "tanh", layer("linear", units=2, learning_rate_factor=0)]
NESTED = layer("parallel", inputs=[1, 3], branches=[[layer("splice", offsets=[0, 1])], BRANCH])
CASES = {
    "linear": [layer("linear", units=7)],
    "linear of one unit": [layer("linear", units=1)],
    "equal blocks": [layer("discrete_linear", blocks=4, units=8), "tanh"],
    "aligned blocks": [layer("linear", units=16), layer("discrete_linear", blocks=2, units=16), "sigmoid"],
    "blocks of one": [layer("discrete_linear", blocks=12, units=12)],
    "unequal blocks": [layer("discrete_linear", inputs=[1, 7, 4], outputs=[5, 1, 3]), "sigmoid"],
    "shared": [layer("shared_linear", instances=4, units=20), "tanh"],
    "aligned shared": [layer("linear", units=16), layer("shared_linear", instances=2, units=16)],
    "unfused activations": ["shift", "sigmoid", "tanh", "shift", "relu"],
    "fused relu": ["relu"],
    "hidden softmax": ["softmax"],
    "hidden block softmax": [layer("block_softmax", sizes=[4, 1, 7])],
    "splice": [layer("splice", context=2)],
    "one-sided splices": [
        layer("splice", offsets=[3, 1]),
        layer("linear", units=3),
        layer("splice", offsets=[-2]),
    ],
    "tdnn": [
        layer("splice", offsets=[-3, 0, 2, 2]),
        layer("linear", units=4),
        "tanh",
        layer("splice", context=1),
    ],
    "normalize": ["normalize", "scale"],
    "conv": [
        IMAGE,
        layer("conv", filters=3, size=[2, 2], step=[1, 2], padding=[1, 1]),
        "tanh",
        layer("dropout", rate=0),
    ],
    "conv in one dimension": [layer("reshape", shape=[6, 1, 2]), layer("conv", filters=8, size=3)],
    "conv, relu and pooling": [
        IMAGE,
        layer("conv", filters=4, size=[1, 2]),
        "relu",
        layer("max_pool", size=[2, 1, 2], step=1),
    ],
    "relu and pooling": [
        IMAGE,
        "shift",
        "relu",
        layer("max_pool", size=[1, 2]),
        layer("avg_pool", size=[2, 1, 2], step=1),
    ],
    "lstm": [layer("lstm", cells=5)],
    "stacked lstms": [
        layer("lstm", cells=3, projection=9, peepholes=False),
        layer("lstm", cells=8, projection=2),
    ],
    "bidirectional lstm": [layer("lstm", cells=3, projection=2, bidirectional=True), layer("lstm", cells=1)],
    "lstm between splices": [
        layer("splice", offsets=[-1, 1]),
        layer("lstm", cells=4),
        layer("splice", offsets=[-2, 1]),
    ],
    "lowest lstm": [layer("lstm", cells=4, bidirectional=True), layer("splice", context=1)],
    "summed embedding": [
        layer("splice", context=1),
        layer("embedding", vocabulary=6, units=9),
        layer("lstm", cells=2),
    ],
    "averaged embedding": [layer("embedding", vocabulary=6, units=1, combine="mean")],
    "columns": [
        layer("transpose", frames=3),
        layer("block_transform", blocks=4, units=8),
        layer("copy", columns=[7, 0, 7, 7, 2]),
    ],
    "log": ["sigmoid", "log"],
    "sparse": [layer("sparse_linear", units=3)],
    "rbm": [layer("rbm", units=9, sparsity_cost=0.1), layer("rbm", units=3, visible="gauss", hidden="gauss")],
    "recurrent": [layer("recurrent", units=3), layer("recurrent", units=8)],
    "parallel": [
        layer(
            "parallel",
            inputs=[5, 3, 4],
            branches=[[layer("splice", offsets=[-2]), *BRANCH], ["relu"], [NESTED]],
        )
    ],
    "lowest parallel": [
        layer("parallel", inputs=[1, 2], branches=[[layer("lstm", cells=2)], ["shift", *BRANCH]])
    ],
    "parametric relu": ["parametric_relu"],
    "length norm": [layer("lstm", cells=3), "length_norm"],
    "log softmax": ["log_softmax"],
    "kl hmm": ["softmax", layer("kl_hmm", units=3)],
    "utterance mean": [
        layer("utterance_mean", shrinkage=2),
        layer(
            "parallel", inputs=[5, 7], branches=[[layer("utterance_mean", divide=False), "tanh"], ["tanh"]]
        ),
    ],
    "mixture": [layer("mixture", bases=3)],
    "tanh recurrent": [layer("recurrent", units=3, function="tanh")],
    "swish and gelu": ["swish", "gelu", "shift", "swish", layer("linear", units=8), "gelu"],
    "glu": ["glu", layer("linear", units=16), "glu"],
    "layer norm": ["layer_norm", layer("linear", units=8), "layer_norm"],
    "residual": [
        layer("residual", layers=[layer("linear", units=12), "tanh"]),
        layer("residual", layers=[layer("splice", offsets=[-1, 2]), "glu"], scale=0.5, bypass=0.66),
        layer("residual", layers=[layer("linear", units=12), "swish"], learning_rate_factor=0),
    ],
    "lowest residual": [
        layer("residual", layers=["shift", layer("residual", layers=[layer("lstm", cells=3)]), "layer_norm"])
    ],
    "attention": [
        layer("attention", heads=2),
        layer("splice", offsets=[-2]),
        layer("attention", heads=4, rotary=False, window=[2, 1]),
    ],
    "depthwise conv": [layer("depthwise_conv", size=4), "tanh", layer("depthwise_conv", size=3, causal=True)],
    "encoder blocks": [
        layer("conformer", heads=3, size=3, hidden=5, dropout=0),
        layer("tdnnf", spacing=2, learning_rate_factor=0),
    ],
    "batch norm": ["batch_norm", "tanh", layer("batch_norm", learning_rate_factor=0)],
    "batch norm by channel": [
        IMAGE,
        layer("conv", filters=3, size=[2, 1]),
        "batch_norm",
        "relu",
        layer("max_pool", size=1),
    ],
}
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


def build(name, last="softmax"):
    """The layers under test lie between two that learn, so that errors pass through them both ways."""
    front = [layer("splice", offsets=[-1, 2]), "normalize", layer("linear", units=WIDTH)]
    front = [] if "embedding" in name or "lowest" in name else front
    return make_network(3, [*front, *CASES[name], layer("linear", units=5), last])


def inputs(name):
    random, shape = np.random.default_rng(1), (sum(LENGTHS), 3)
    return random.integers(-1, 6, shape) if "embedding" in name else random.normal(size=shape)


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
