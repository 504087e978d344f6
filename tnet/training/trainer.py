"""The epoch loop. The best network so far is the one on disk, so memory holds only the one in training."""

import logging
import math
import time
from pathlib import Path

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.normalize import Normalize, Shift
from tnet.corpus.frames import place
from tnet.engine.plan import Frames
from tnet.engine.sgd import Rule, Sgd
from tnet.engine.weights import Weights
from tnet.errors import TnetError
from tnet.formats.networks import read_network
from tnet.network import Network
from tnet.training.assembly import Assembly, assemble
from tnet.training.folder import RunFolder
from tnet.training.passes import Pass, Score, output_statistics
from tnet.training.recipe import NOISE, SHUFFLE, Recipe
from tnet.training.schedules import Schedule

log = logging.getLogger(__name__)


def estimate_normalization(layer: Normalize, network: Network, weights: Weights, frames: Frames) -> None:
    nothing = Shift()
    nothing.connect(layer.input_width)
    below = Network(network.layers[: network.layers.index(layer)] or [nothing])
    layer.fit(*output_statistics(below, Weights(weights.ops, below), frames))
    weights.push()


class Trainer:
    def __init__(self, recipe: Recipe, assembly: Assembly, ops: Ops) -> None:
        self.network = network = assembly.network
        self._settings = settings = recipe.settings
        options = settings.sgd
        self._weights = weights = Weights(ops, network)
        self._frames = frames = place(ops, *assembly.train)
        self._to_estimate = [layer for layer in recipe.entries if isinstance(layer, Normalize)]
        divisor = math.prod(assembly.shape) if options.gradient == "mean" else 1
        samples = options.samples if settings.objective == "sampled_softmax" else 0
        rule = Rule(divisor, options.momentum, options.weight_decay, options.clip_norm, samples, options.l1)
        self._sgd = Sgd(network, weights, rule)
        self.training = Pass(network, weights, frames, settings.loss, assembly.shape, self._sgd)
        self.plans = self.training.replayer.prepare(self.training.arrange())
        self._words = settings.loss == "xent" and bool(samples or network.vocabulary)
        self._schedule = Schedule(settings.schedule, options.learning_rate)
        self._has_valid = assembly.valid is not None
        judged = (
            place(ops, *assembly.valid) if assembly.valid else frames if self._schedule.can_reject else None
        )
        self._judge = judged and Pass(network, weights, judged, settings.loss)

    def _figure(self, score: Score) -> float:
        return 100 * (score.accuracy or 0) if self._settings.schedule.score == "accuracy" else score.loss

    def run(self, folder: RunFolder) -> None:
        for layer in self._to_estimate:
            estimate_normalization(layer, self.network, self._weights, self._frames)
        schedule = self._schedule
        if self._judge and schedule.can_reject:
            if not self._has_valid:
                log.warning("there is no validation data, so newbob goes by the training data")
            schedule.best = self._figure(self._judge.run("validation"))
        folder.save(self.network)
        improved = []
        while not schedule.finished:
            improved.append(self._epoch(folder))
        if improved and not improved[-1] and not schedule.can_reject:
            self._restore(folder)
        if improved and not any(improved):
            log.warning(
                "no epoch beat the initial network, so that is the result; try a lower sgd.learning_rate"
            )
        folder.save(self.network, self._settings.export)
        log.info("the best network is in %s", folder.model)

    def _restore(self, folder: RunFolder) -> None:
        for own, best in zip(self.network.parameters(), read_network(folder.model).parameters(), strict=True):
            own.value[...] = best.value
        self._weights.push()
        self._sgd.forget()

    def _epoch(self, folder: RunFolder) -> bool:
        schedule, settings = self._schedule, self._settings
        epoch, rate, start = schedule.epoch, schedule.rate, time.perf_counter()
        random = np.random.default_rng([settings.seed, SHUFFLE, epoch]) if settings.sgd.shuffle else None
        key = int(np.random.default_rng([settings.seed, NOISE, epoch]).integers(1 << 32))
        order = self.training.arrange(random)
        train = self.training.run(f"epoch {epoch}", order, schedule.step_rates(len(order.turns)), key)
        seconds = time.perf_counter() - start
        judged = self._judge.run("validation") if self._judge and math.isfinite(train.loss) else None
        if not math.isfinite((judged or train).loss):
            self._restore(folder)
            folder.save(self.network, settings.export)
            raise TnetError(
                f"epoch {epoch}: the loss is no longer finite; "
                "lower sgd.learning_rate, or add a normalize layer "
                f"or sgd.clip_norm. The best network so far is in {folder.model}"
            )
        improved = schedule.judge(self._figure(judged) if judged else None)
        accepted, valid = improved or not schedule.can_reject, judged if self._has_valid else None
        valid = valid.with_perplexity() if valid and self._words else valid
        if improved:
            self._weights.pull()
            folder.save(self.network)
        elif not accepted:
            self._restore(folder)
        folder.add_metrics(
            {
                "epoch": epoch,
                "learning_rate": rate,
                "train_loss": train.loss,
                "train_accuracy": train.accuracy,
                "valid_loss": valid and valid.loss,
                "valid_accuracy": valid and valid.accuracy,
                "accepted": accepted,
                "frames": train.frames,
                "seconds": seconds,
            }
            | ({"valid_perplexity": valid and valid.perplexity} if self._words else {})
        )
        parts = [f"epoch {epoch}", f"rate {rate:.4g}", f"train {train}", f"valid {valid}" if valid else ""]
        parts += [f"{train.frames / seconds:,.0f} frames/s", "accepted" if accepted else "rejected"]
        log.info(" | ".join(filter(None, parts)))
        return improved


def run_recipe(recipe: Recipe, output: Path | None, ops: Ops) -> Network:
    folder = RunFolder(output, recipe.name)
    trainer = Trainer(recipe, assemble(recipe), ops)
    folder.begin(recipe.resolved())
    trainer.run(folder)
    return trainer.network
