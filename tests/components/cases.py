"""Small networks that between them have every kind of layer, and inputs for them."""

import numpy as np

from tests.helpers import layer, make_network

HALF, THIRD = layer("subsample", factor=2), layer("subsample", factor=3)
HIDDEN, TOP = [layer("linear", units=8), "tanh"], [layer("linear", units=5), "softmax"]
AROUND = layer("residual", layers=[layer("splice", offsets=[-1, 1]), layer("linear", units=8)], bypass=0.5)
EDGES, NEAR = layer("repeat_edges", frames=7), layer("unclamped_splice", offsets=[-1, 0, 2])
FAR = layer("residual", layers=[layer("unclamped_splice", offsets=[-3, 3]), *HIDDEN], bypass=0.5)
BESIDE = layer("parallel", inputs=[8, 2], branches=[[NEAR, *HIDDEN], ["identity"]])
THINNING = {
    "repeated edges": [*HIDDEN, layer("ivector", size=2), EDGES, BESIDE, *HIDDEN, FAR, THIRD, AROUND, *TOP],
    "repeated edges, streams": [EDGES, NEAR, *HIDDEN, FAR, "identity", layer("lstm", cells=3), HALF, *TOP],
    "in the front end": [layer("splice", context=2), "normalize", *HIDDEN, THIRD, AROUND, *TOP],
    "above a splice": [*HIDDEN, layer("splice", offsets=[-2, 0, 1]), *HIDDEN, THIRD, AROUND, *TOP],
    "twice": [*HIDDEN, AROUND, HALF, layer("splice", offsets=[-1, 2]), THIRD, *HIDDEN, AROUND, *TOP],
    "between lstms": [
        layer("lstm", cells=4),
        THIRD,
        layer("lstm", cells=3),
        layer("splice", context=1),
        *TOP,
    ],
    "bidirectional": [layer("lstm", cells=4, bidirectional=True), HALF, AROUND, *TOP],
    "statistics": [*HIDDEN, HALF, AROUND, layer("statistics_pool", variance_floor=0.02), *HIDDEN, *TOP],
    "means": [layer("splice", context=1), *HIDDEN, layer("statistics_pool", deviation=False), *TOP],
}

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
        layer("attention", heads=2, rotary=False, distances=[2, 1]),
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


def build(name, last="softmax"):
    """The layers under test lie between two that learn, so that errors pass through them both ways."""
    front = [layer("splice", offsets=[-1, 2]), "normalize", layer("linear", units=WIDTH)]
    front = [] if "embedding" in name or "lowest" in name else front
    return make_network(3, [*front, *CASES[name], layer("linear", units=5), last])


def inputs(name):
    random, shape = np.random.default_rng(1), (sum(LENGTHS), 3)
    return random.integers(-1, 6, shape) if "embedding" in name else random.normal(size=shape)
