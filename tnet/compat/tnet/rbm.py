"""TRbmCu: one pass of contrastive divergence."""

import time

from tnet.base.errors import TnetError
from tnet.base.options import Fraction, NonNegative, options
from tnet.compat.sgd import Variant, VariantSgd
from tnet.compat.tnet.learner import Cached, FeatureTransform
from tnet.compat.tnet.program import Job, OnGpu
from tnet.compat.tnet.report import Tally, gpu_ending, objective_line
from tnet.components.network import Network
from tnet.components.rbm import Rbm
from tnet.corpus.frames import place
from tnet.engine.batching import Order
from tnet.engine.objectives.contrastive import ContrastiveDivergence
from tnet.engine.optimizers.base import Rule
from tnet.engine.weights import Weights
from tnet.training.loop.runner import Runner


@options
class TRbmCu(Cached, OnGpu):
    """Pre-trains one RBM for one pass. The layers below it go into FEATURETRANSFORM."""

    tool = "TRBM"

    learning_rate: NonNegative = 0.1
    momentum: Fraction = 0.5
    weight_cost: NonNegative = 0.0002

    def rule(self, network: Network) -> Rule:
        rbm, *others = network.layers
        if others or not isinstance(rbm, Rbm):
            raise TnetError(
                f"{self.source_mmf} must hold exactly one RBM; put other layers into FEATURETRANSFORM"
            )
        ContrastiveDivergence().prepare(network, {})
        rbm.sparsity_factor = 1 / (self.learning_rate or 1)
        return Rule(self.bunch_size, self.momentum, self.weight_cost)

    def run(self, job: Job) -> None:
        target = self.checked_target(job)
        transform, network, whole = self.read_networks()
        rule, tally = self.rule(network), Tally(self.source_mmf)
        print("===== TRbmCu TRAINING STARTED =====", flush=True)
        start, (lengths, _) = time.perf_counter(), self.read_headers(job)
        front = FeatureTransform(job, transform, network, whole)
        weights = Weights(job.ops, front.network)
        variant = Variant(damped=False, decays="in the gradient")
        sgd = VariantSgd(weights, rule, dict.fromkeys(network.parameters(), variant))
        for piece in self.pieces(job, front, lengths, self.bunches(job, lengths)):
            frames, order = place(job.ops, piece.data, None), Order.of_frames(piece.bunches)
            runner = Runner(front.network, weights, frames, ContrastiveDivergence(), optimizer=sgd)
            tally.add(runner.run("pre-training", order, self.learning_rate, self.seed + tally.frames))
        self.save(network, weights, target)
        print(gpu_ending("TRbmCu TRAINING", time.perf_counter() - start, tally.frames))
        print(objective_line(tally.loss, tally.frames))
