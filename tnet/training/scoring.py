"""Loss and accuracy of a finished network."""

from pathlib import Path

from tnet.backends.ops import Ops
from tnet.corpus import labelled
from tnet.corpus.frames import host_targets, place
from tnet.engine.plan import Objective
from tnet.engine.weights import Weights
from tnet.network import Network
from tnet.training.assembly import output_blocks
from tnet.training.passes import Pass, Score


def score_archive(ops: Ops, network: Network, path: Path) -> Score:
    """Cross-entropy for a network that ends in a softmax; otherwise squared error."""
    objective: Objective = "xent" if network.softmax else "mse"
    data, blocks = (
        labelled.read_labelled(path, objective),
        output_blocks(network, objective),
    )
    labelled.check_features(data, network)
    labelled.check_classes(data, network.classes, "the network")
    labelled.check_targets(data, blocks, objective == "xent")
    frames = place(ops, data, host_targets(data, blocks))
    network = network.for_inference()
    score = Pass(network, Weights(ops, network), frames, objective).run("scoring")
    return score.with_perplexity() if network.softmax and network.vocabulary else score
