"""Loss and accuracy of a finished network."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.corpus.labelled import check_head
from tnet.engine.batching import Batching
from tnet.engine.objectives.base import Score
from tnet.engine.objectives.cross_entropy import CrossEntropy
from tnet.engine.objectives.squared_error import SquaredError
from tnet.engine.weights import Weights
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader, frame_bytes
from tnet.training.data.shards import Shards, smallest_shard
from tnet.training.data.source import Source
from tnet.training.data.statistics import scan
from tnet.training.loop.epoch import EpochLoop
from tnet.training.loop.runner import Runner

_BUDGET = 128 << 20


def score_archive(ops: Ops, network: Network, path: Path) -> Score:
    """Cross-entropy for a network that ends in a softmax; otherwise squared error."""
    objective = CrossEntropy() if network.softmax else SquaredError()
    source, blocks = Source(path, objective.targets), objective.blocks(network)
    check_head(source.head, network, objective, "the network")
    dataset = Dataset.of([source])
    scan([dataset], network, objective)
    network = network.for_inference()
    batching = Batching.for_inference(network, dataset.offsets, ops)
    # No utterance is cut for a network that minds where it begins, since that would change its score.
    longest = int(np.diff(dataset.offsets).max()) if batching.by_utterance else 1
    capacity = max(
        _BUDGET // frame_bytes(dataset, blocks, batching.by_utterance)[1],
        smallest_shard(replace(batching, shape=(1, batching.timing.strides(longest)))),
    )
    loader = Loader(ops, dataset, blocks, Shards.for_scoring(batching, dataset.offsets, capacity))
    runner = Runner(network, Weights.frozen(ops, network), loader.frames, objective, loader.shards.batching)
    score = EpochLoop(loader, runner).run("scoring")
    return score.with_perplexity() if "perplexity" in objective.further_figures(network) else score
