"""Fits a new network to the scale of its data: its `normalize` layers, and a regression's last bias."""

from functools import partial

import numpy as np

from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.engine.batching import Batching
from tnet.engine.plan import Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shards

_SPANS, _SPAN_FRAMES = 32, 256


def estimate_normalization(layer: Normalize, network: Network, weights: Weights, loader: Loader) -> None:
    """Fit a `normalize` layer to its input over all training frames."""
    ops, below = weights.ops, network.below(network.layers.index(layer))
    offsets = loader.shards.offsets
    batching = Batching.for_inference(below, offsets, ops)
    shards = Shards.for_scoring(batching, offsets, loader.shards.capacity)
    loader = loader.unaugmented(shards)
    sums, squares = (ops.zeros((layer.input_width,), np.float64) for _ in range(2))
    # Measured from the first frame, a constant column has a variance of exactly 0, however large its value.
    origin, first = ops.zeros((layer.input_width,), ops.master_dtype), None

    def add(plan: Plan) -> None:
        plan.forward()
        ops.shift_scale(plan.output, origin, None, plan.output)
        ops.mask(plan.output, plan.steps[-1].rows, plan.output)
        ops.column_sums(plan.output, sums, keep=1)
        ops.column_sums(plan.output, squares, keep=1, times=plan.output)

    replayer = Replayer(
        ops, partial(Plan, below, Weights(ops, below), loader.frames, whole=batching.whole), add
    )
    for shard in loader.serve(shards.draw(None)):
        order = shards.arrange(shard)
        if first is None:
            first = ops.read(next(replayer.run(order))[0].output[:1])[0]
            for values, buffer in ((-first, origin), (0 * first, sums), (0 * first, squares)):
                ops.write(values, buffer)
        for _ in replayer.run(order):
            pass
    rows = int(below.timing.outputs(np.diff(shards.offsets)).sum())
    mean = ops.read(sums) / rows
    layer.fit(mean + first, ops.read(squares) / rows - mean**2)
    weights.push()


def start_at_mean(layer: Linear, dataset: Dataset, normalized: bool) -> None:
    """Make a last layer answer the mean of the dense targets, estimated from spans all over the data.

    Outputs far from the targets would give first steps that wreck the layers below. `normalized`
    says that the network normalises its features.
    """
    step = max(_SPAN_FRAMES, dataset.frames // _SPANS)
    spans = [(first, min(first + _SPAN_FRAMES, dataset.frames)) for first in range(0, dataset.frames, step)]
    pieces = [piece.columns for piece, _ in dataset.read(spans)]
    sample = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    features = sample["features"].astype(np.float64)
    if not normalized and np.square(features.mean(axis=0)).sum() > features.var(axis=0).sum():
        return  # such features act as a bias themselves, and zero weights would learn from them very slowly
    weights = sample.get("weights", np.ones(len(features))).astype(np.float64)
    layer.weights.value[...] = 0
    layer.bias.value[...] = weights @ sample["targets"] / (weights.sum() or 1)
