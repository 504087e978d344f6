"""TNet and TNetCu: one pass of training or cross-validation."""

import re
import time
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from tnet.base.errors import TnetError
from tnet.base.options import AnyCase, NonNegative, options
from tnet.compat.tnet.cache import NO_FRAME
from tnet.compat.tnet.learner import Cached, FeatureTransform, Piece
from tnet.compat.tnet.program import Job, OnGpu, Program
from tnet.compat.tnet.report import ConfusionMode, ConfusionReport, Tally, gpu_ending, objective_line
from tnet.compat.tnet.supervised import Supervised, TargetReader
from tnet.components.base import Trainable
from tnet.components.linear import Linear, SharedLinear
from tnet.components.network import Network
from tnet.engine.batching import Order
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.objectives.base import Score
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.sgd import Sgd
from tnet.engine.plan import Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights
from tnet.formats.htk.config import Integer, Switch
from tnet.training.loop.runner import Runner

_Factors = Annotated[tuple[NonNegative, ...], BeforeValidator(lambda text: re.findall("[^:,]+", text))]


@options
class LayerFactors(Program):
    """The base of programs that take a factor on each trainable layer's rate."""

    learn_rate_factors: _Factors = ()

    def set_factors(self, network: Network) -> None:
        layers = [layer for layer in network.layers if isinstance(layer, Trainable)]
        if len(self.learn_rate_factors) not in (0, len(layers)):
            raise TnetError(
                f"LEARNRATEFACTORS has {len(self.learn_rate_factors)} factors but {self.source_mmf} has "
                f"{len(layers)} trainable layers; give one for each, as in 0:1:1"
            )
        for layer, factor in zip(layers, self.learn_rate_factors, strict=False):
            layer.learning_rate_factor = factor


@options
class TNetTrainer(Supervised, Cached):
    """The base of TNet and TNetCu, which differ in their update and their log lines."""

    squares_reported: ClassVar[float] = 1.0  # the share of the squared error that the log shows

    threads = 1  # an option only of the CPU's trainer

    def rule(self, network: Network) -> Rule:
        """Set this program's factors on the layers, and give the rule of its update."""
        raise NotImplementedError

    def ending(self, seconds: float, frames: int) -> str:
        return gpu_ending(f"TNET {self.activity}", seconds, frames)

    def confusion(self, network: Network) -> ConfusionReport | None:
        return None

    def run(self, job: Job) -> None:
        target = self.target(job)
        transform, network, whole = self.read_networks()
        if network.memory:
            raise TnetError(
                f"{self.source_mmf}: shuffled frames cannot train a recurrent layer; "
                "use TRecurrentCu or a recipe"
            )
        rule, confusion = self.rule(network), self.confusion(network)
        if target:
            self.prepare_training(network)
        print(f"===== TNET {self.activity} STARTED =====", flush=True)
        start = time.perf_counter()
        lengths, periods = self.read_headers(job)
        readers = self.targets(job, network, lengths, periods)
        table = self.bunches(job, lengths, self.threads)
        front = FeatureTransform(job, transform, network, whole)
        weights = Weights(job.ops, front.network)
        learns = target and any(layer.rate_factor for layer in network.layers)
        sgd = Sgd(weights, rule) if learns else None
        tally = Tally(self.source_mmf)
        for piece in self.pieces(job, front, lengths, table, 1 if self.mlf_transc else network.output_width):
            tally.add(self._sweep(front.network, weights, sgd, piece, _column(piece, readers), confusion))
        if target:
            self.save(network, weights, target)
        print(self.ending(time.perf_counter() - start, tally.frames))
        if self.objective_function == "xent":
            figures = objective_line(tally.loss, tally.frames, tally.correct)
        else:
            figures = objective_line(tally.loss * self.squares_reported, tally.frames)
        print("-- CV" if self.cross_validate else "-- TR", figures)
        if confusion:
            print(confusion)

    def _sweep(
        self,
        network: Network,
        weights: Weights,
        sgd: Sgd | None,
        piece: Piece,
        targets: NDArray[Any],
        confusion: ConfusionReport | None,
    ) -> Score:
        """Train or score on the bunches of one piece."""
        ops, objective = weights.ops, OBJECTIVES[self.objective_function]()
        frames, order = self.placed(ops, network, piece.data, targets), Order.of_frames(piece.bunches)
        runner = Runner(network, weights, frames, objective, optimizer=sgd)
        steps = runner.start(order, self.learning_rate, key=self.seed + piece.entries[0])
        if confusion:
            # A training step keeps no probabilities, so each bunch first goes through a plan that does.
            replayer = Replayer(ops, partial(Plan, network, weights, frames), Plan.forward)
            for plan, _, index in replayer.run(order):
                bunch = piece.bunches[index]
                confusion.add(np.where(bunch == NO_FRAME, NO_FRAME, targets[bunch]), ops.read(plan.output))
                next(steps)
        for _ in steps:
            pass
        return runner.score()


def _column(piece: Piece, readers: list[TargetReader]) -> NDArray[Any]:
    """Give a piece's targets, with a row for each of its padded frames."""
    targets = np.concatenate([readers[index]() for index in piece.entries])
    column = np.zeros((len(piece.data.features), *targets.shape[1:]), targets.dtype)
    column[piece.inner] = targets  # no bunch takes the padding
    return column


def _scale_decay(network: Network, linear: float, shared: float) -> None:
    for layer in network.layers:
        if isinstance(layer, Linear) and layer.kind in ("linear", "sparse_linear", "shared_linear"):
            layer.weights.decay_factor = shared if isinstance(layer, SharedLinear) else linear


@options
class TNet(TNetTrainer):
    """Trains for one pass on the gradient summed over each bunch, or cross-validates."""

    command_line_only = ("MOMENTUM", "MLFTRANSC")
    squares_reported = 0.5

    threads: Annotated[Integer, Field(ge=1)] = 1
    confusion_mode: Annotated[ConfusionMode, AnyCase] = "no"

    def rule(self, network: Network) -> Rule:
        if self.threads > self.bunch_size:
            raise TnetError(
                f"{self.threads} threads cannot share a bunch of {self.bunch_size}; lower THREADS"
            )
        _scale_decay(network, linear=self.bunch_size // self.threads * self.threads, shared=0)
        return Rule(1, self.momentum, self.weight_cost)

    def confusion(self, network: Network) -> ConfusionReport | None:
        if self.confusion_mode == "no":
            return None
        if self.objective_function != "xent" or not self.mlf_transc:
            raise TnetError("CONFUSIONMODE needs xent and the labels of an MLF; leave it out")
        return ConfusionReport(self.confusion_mode, self.classes(network))

    def ending(self, seconds: float, frames: int) -> str:
        speed = frames / seconds
        return f"===== TNET FINISHED ( {seconds:g}s ) [ FPS: {speed:g} RT: {100 / speed:g} ] ====="


@options
class TNetCu(TNetTrainer, LayerFactors, OnGpu):
    """Trains for one pass, by default on each bunch's mean gradient, or cross-validates."""

    grad_div_frm: Switch = True
    l1: NonNegative = 0.0

    def rule(self, network: Network) -> Rule:
        self.set_factors(network)
        _scale_decay(network, linear=1 if self.grad_div_frm else self.bunch_size, shared=1)
        return Rule(self.bunch_size if self.grad_div_frm else 1, self.momentum, self.weight_cost, l1=self.l1)
