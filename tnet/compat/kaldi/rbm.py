"""The programs that pre-train an RBM, and turn it into ordinary layers."""

import time
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array, Total
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs
from tnet.base.options import Fraction, NonNegative, options
from tnet.compat.kaldi.losses import Steps, mse_report
from tnet.compat.kaldi.program import Writing, files_of, read_model
from tnet.compat.kaldi.training import Count, Learning, check_target, minibatches
from tnet.compat.sgd import Variant, VariantSgd
from tnet.components.network import Network
from tnet.components.rbm import Rbm
from tnet.corpus.extractor import feature_stream
from tnet.corpus.frames import place
from tnet.corpus.labelled import check_features, join
from tnet.corpus.reading import open_corpus
from tnet.engine.batching import Order
from tnet.engine.objectives.contrastive import ContrastiveDivergence
from tnet.engine.optimizers.base import Rule
from tnet.engine.plan import Frames
from tnet.engine.weights import Weights
from tnet.formats.kaldi.network import SEED
from tnet.formats.kaldi.nnet1 import Record
from tnet.formats.kaldi.nnet1_export import records_of
from tnet.speech.frames import FrameBatch, Item, grouped
from tnet.speech.types import Corpus
from tnet.training.loop.runner import Runner

# A Gaussian RBM is about to explode once its reconstruction spreads so much more than the data.
_WIDEST_SPREAD, _SLOWDOWN = 2, 0.9


def _read_rbm(location: str) -> Rbm:
    rbm, *others = read_model(location).layers
    if others or not isinstance(rbm, Rbm):
        raise TnetError(f"{location} must hold exactly one <Rbm>; put other layers into --feature-transform")
    return rbm


@options
class RbmToNnet(Writing):
    """Turns an RBM into <AffineTransform> and, for Bernoulli hidden units, <Sigmoid>."""

    name, usage, takes = "rbm-convert-to-nnet", "<rbm-in> <nnet-out>", range(2, 3)

    def run(self, *arguments: str) -> None:
        rbm = _read_rbm(arguments[0])
        values = [rbm.weights.value, rbm.bias.value]
        records = [Record("<AffineTransform>", rbm.units, rbm.input_width, items=values)]
        if rbm.hidden == "bern":
            records.append(Record("<Sigmoid>", rbm.units, rbm.units))
        self.write(records, arguments[1], Inputs(files_of(arguments[0])))


class _Watched(ContrastiveDivergence):
    """Also measures how far each batch and its reconstruction spread."""

    def __init__(self, ops: Ops, width: int) -> None:
        self._ops, self._moments = ops, ops.zeros((4, width), ops.master_dtype)

    def observe(self, ops: Ops, data: Array, reconstruction: Array) -> None:
        for row, values in enumerate((data, reconstruction)):
            ops.column_sums(values, self._moments[row], scale=1 / values.shape[0])
            ops.column_sums(values, self._moments[2 + row], times=values, scale=1 / values.shape[0])

    def shrinkage(self) -> float | None:
        """Give the factor that brings the last reconstruction down to the data, if it was too wide."""
        means, squares = self._ops.read(self._moments).mean(axis=1, dtype=np.float64).reshape(2, 2)
        data, reconstruction = np.maximum(squares - means**2, 0) ** 0.5
        return data / reconstruction if reconstruction > _WIDEST_SPREAD * data else None


class _Pretraining:
    """Takes steps of contrastive divergence, at a rate and a momentum that change now and then."""

    def __init__(self, ops: Ops, network: Network, frames: Frames, rbm: Rbm) -> None:
        self._ops, self._network, self._frames = ops, network, frames
        gaussian = rbm.visible == "gauss"
        self._objective = _Watched(ops, rbm.input_width) if gaussian else ContrastiveDivergence()
        self._objective.prepare(network, {})
        self.weights = Weights(ops, network)
        # What the last step took from each parameter. Kaldi's momentum carries this on, whatever the rate.
        self._moves = {parameter: np.zeros_like(parameter.value) for parameter in rbm.parameters.values()}
        #: How many steps have been taken, and their squared error.
        self.steps, self.loss = 0, 0.0

    def run(self, steps: Steps, rule: Rule, rate: float) -> float | None:
        """Take the steps. One that threatens to explode is the last, and its shrinkage is given."""
        variants = dict.fromkeys(self._moves, Variant(damped=False, decays="in the gradient"))
        sgd, shrinkage = VariantSgd(self.weights, rule, variants), None
        for parameter, move in self._moves.items():
            self._ops.write(move * rule.frames / (rate or 1), sgd.state[parameter]["velocity"])
        runner = Runner(self._network, self.weights, self._frames, self._objective, optimizer=sgd)
        for _ in runner.start(Order.of_frames(np.concatenate(steps)), rate, SEED + self.steps):
            self.steps += 1
            shrinkage = self._objective.shrinkage() if isinstance(self._objective, _Watched) else None
            if shrinkage is not None:
                break
        self.loss += runner.sums()[0, Total.LOSS]
        self.weights.pull()
        for parameter, move in self._moves.items():
            move[...] = self._ops.read(sgd.state[parameter]["velocity"]) * (rate / rule.frames)
            if shrinkage is not None:  # the step is undone, and the momentum forgotten
                parameter.value[...], move[...] = (parameter.value + move) * shrinkage, 0
        self.weights.push(self._moves)
        return shrinkage


@options
class RbmTrainer(Learning):
    """Pre-trains one RBM by contrastive divergence. The layers before it go into --feature-transform."""

    name, usage, takes = "rbm-train-cd1-frmshuff", "<model-in> <feature-rspecifier> <model-out>", range(3, 4)

    binary: bool = False
    l2_penalty: NonNegative = 0.0002
    learn_rate: NonNegative = 0.4
    max_frames: Count = 6000
    minibatch_size: Count = 100
    momentum: Fraction = 0.5
    momentum_max: Fraction = 0.9
    momentum_step_period: Count = 500_000
    momentum_steps: Count = 40
    num_iters: Count = 1
    randomizer_seed: Annotated[int, Field(ge=0)] = SEED
    randomizer_size: Count = 32_768
    with_bug: bool = True

    def _kept(self, features: Corpus) -> Iterator[Item]:
        self._skipped = 0
        for key, values in (pair for group in feature_stream(features).batches() for pair in group.each()):
            if 0 < len(values) <= self.max_frames:
                yield key, {"features": values}
            else:
                self._skipped += 1
                self.log(
                    f"Skipping {key}, of {len(values)} frames (--max-frames {self.max_frames})", "WARNING"
                )

    def _steps(self, data: FrameBatch) -> Steps:
        """Cut every pass into minibatches. What one leaves over opens the next."""
        random, steps = np.random.default_rng(self.randomizer_seed), Steps()
        left: NDArray[np.int64] = np.arange(0)
        for _ in range(self.num_iters):
            frames, ends = np.append(left, np.arange(len(data.features))), len(left) + data.offsets[1:]
            own = minibatches(frames, ends, self.minibatch_size, self.randomizer_size, random)
            steps += own
            left = frames[len(own) * self.minibatch_size :]
        return steps

    def _train(self, training: _Pretraining, steps: Steps) -> list[float]:
        """Follow the schedule of the momentum, and give the loss of each whole --loss-report-frames."""
        size, period, rate, losses = self.minibatch_size, -1, 0.0, [0.0]
        span = self.loss_report_frames // size + 1 if self.loss_report_frames > 0 else len(steps) + 1
        phases = groupby(
            range(len(steps)), lambda step: (step * size // self.momentum_step_period, step // span)
        )
        for (now, _), numbers in phases:
            momentum = float(np.interp(now, [0, self.momentum_steps], [self.momentum, self.momentum_max]))
            if now > period:
                period, rate = now, self.learn_rate * (1 - momentum)
            rule, end = (
                Rule(size, self.momentum_max if self.with_bug else momentum, self.l2_penalty),
                max(numbers) + 1,
            )
            while training.steps < end:
                shrinkage = training.run(steps[training.steps : end], rule, rate)
                if shrinkage is not None:
                    rate *= _SLOWDOWN if training.steps > 1 else 1  # Kaldi sets it anew after the first step
                    self.log(
                        f"Danger of weight explosion: scaling the weights by {shrinkage:g}, "
                        f"and going on at the learning rate {rate:g}",
                        "WARNING",
                    )
            if end % span == 0:
                losses.append(training.loss / 2 / (span * size))
        return [later - earlier for earlier, later in pairwise(losses)]

    def run(self, *arguments: str) -> None:
        model, source, target = arguments
        rbm, features = _read_rbm(model), open_corpus(source, allow_commands=True)
        rbm.sparsity_cost = None  # nnet1 has no such penalty
        inputs = Inputs([*files_of(model, self.feature_transform), *features.files])
        check_target(target, inputs)
        self.log("RBM TRAINING STARTED")
        start = time.perf_counter()
        network, groups = self.behind_transform(Network([rbm]), grouped(source, self._kept(features)))
        parts = list(groups)
        if sum(len(part.features) for part in parts) * self.num_iters < self.minibatch_size:
            raise TnetError(f"{source}: its usable frames do not fill one batch; lower --minibatch-size")
        data = join(parts)
        data.check_finite()
        check_features(data, network)
        training = _Pretraining(self.ops, network, place(self.ops, data, None), rbm)
        progress = self._train(training, self._steps(data))
        with located(target):
            network.check_finite()
        self.write(records_of([rbm]), target, inputs)
        seconds, frames = time.perf_counter() - start, training.steps * self.minibatch_size
        self.log(
            f"Done {self.num_iters} iterations, {len(data.names) * self.num_iters} files, "
            f"skipped {self._skipped * self.num_iters} files. "
            f"[{seconds / 60:g} min, processing {frames / seconds:g} frames per sec.]"
        )
        self.log(mse_report(training.loss / 2 / frames, rbm.input_width, frames, progress))
