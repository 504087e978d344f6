"""Fits a new network to the scale of its data: its `normalize` layers, and a regression's last bias."""

from functools import partial
from itertools import chain
from operator import attrgetter

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.engine.batching import Batching, cut_long
from tnet.engine.plan import Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader, stored_bytes
from tnet.training.data.shards import Shards

_SPANS, _SPAN_FRAMES = 32, 256
SAMPLED_FRAMES, _LONGEST_SAMPLED, _SAMPLE_BUDGET = 1_000_000, 2048, 16 << 20


def _scoring_loader(loader: Loader, below: Network, ops: Ops) -> Loader:
    """Give the training frames in batches for `below`; of very many, a sample from all over the data."""
    dataset = loader.dataset
    if dataset.frames <= 4 * SAMPLED_FRAMES:
        return loader.for_scoring(Batching.for_inference(below, loader.shards.offsets, ops))
    dataset = dataset.cut(cut_long(dataset.offsets, _LONGEST_SAMPLED, _LONGEST_SAMPLED))
    lots = np.random.default_rng(0).random(len(dataset.places))
    dataset = dataset.select(lots < SAMPLED_FRAMES / dataset.frames)
    batching = Batching.for_inference(below, dataset.offsets, ops)
    capacity = max(
        _SAMPLE_BUDGET // stored_bytes(dataset, loader.blocks),
        2 * _LONGEST_SAMPLED + sum(below.timing.context),
    )
    shards = Shards.for_scoring(batching, dataset.offsets, capacity, ops.ranks.size)
    return Loader(ops, dataset, loader.blocks, shards, shared=True)


def estimate_normalization(layer: Normalize, network: Network, weights: Weights, loader: Loader) -> None:
    """Fit a `normalize` layer to its input over the training frames."""
    ops, below = weights.ops, network.below(network.layers.index(layer))
    loader = _scoring_loader(loader, below, ops)
    shards = loader.shards
    sums, squares = (ops.zeros((layer.input_width,), np.float64) for _ in range(2))
    # Measured from the first frame, a constant column has a variance of exactly 0, however large its value.
    origin, first = ops.zeros((layer.input_width,), ops.master_dtype), None

    def add(plan: Plan) -> None:
        plan.forward()
        ops.shift_scale(plan.output, origin, None, plan.output)
        ops.mask(plan.output, plan.steps[-1].rows, plan.output)
        ops.column_sums(plan.output, sums, keep=1)
        ops.column_sums(plan.output, squares, keep=1, times=plan.output)

    make_plan = partial(
        Plan, below, Weights(ops, below), loader.frames, whole=shards.batching.whole, split=True
    )
    replayer = Replayer(ops, make_plan, add)
    windows = chain.from_iterable(map(loader.windows, shards.draw(None)))
    for window in loader.serve(windows, attrgetter("shard")):
        if first is None:
            first = ops.ranks.allgather(ops.read(next(replayer.run(window.order))[0].output[:1])[0])[0]
            for values, buffer in ((-first, origin), (0 * first, sums), (0 * first, squares)):
                ops.write(values, buffer)
        if not window.steps.start:
            steps = replayer.run(window.order)
        for _ in window.steps:
            next(steps)
    moments = np.array([ops.read(sums), ops.read(squares)])
    ops.ranks.all_sum(moments)
    mean, square = moments / int(below.timing.outputs(np.diff(shards.offsets)).sum())
    layer.fit(mean + first, square - mean**2)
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
