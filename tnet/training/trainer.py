"""Runs the epochs of a recipe. The best network so far stays on disk, so memory holds only one."""

import gc
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.base.signals import leaving, noting_signals
from tnet.components.initial import Initial
from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.engine.objectives.base import Score
from tnet.formats.hdf5.checkpoint import Checkpoint
from tnet.training.assembly import Assembly, assemble
from tnet.training.budget import make_loaders, peak_memory
from tnet.training.checkpointer import Checkpointer
from tnet.training.learner import Learner
from tnet.training.loop.epoch import Epoch, Position
from tnet.training.normalization import estimate_normalization, start_at_mean
from tnet.training.progress import Progress, Schedule
from tnet.training.rate_search import search_rate
from tnet.training.recipe.building import draw_weights
from tnet.training.recipe.resuming import as_begun
from tnet.training.recipe.settings import Recipe
from tnet.training.transcripts import warn_if_stuck
from tnet.training.wording import epoch_text

log = logging.getLogger(__name__)


#: One odd utterance can raise a validation's loss a long way, so its ceiling is so much higher.
_VALIDATION_LEEWAY = 1e6
_TRIAL_STEPS = 50
_SECONDS_BETWEEN_LINES = 300  # in the log of a long epoch
_NOT_FINITE = "the loss is no longer finite"


class _Diverged(Exception):
    """The loss has blown up, so the epoch must be tried again at a lower rate."""

    pass


class Trainer:
    """Trains a network epoch by epoch, by its recipe's schedule.

    It validates each epoch, keeps the best network, goes back to that when the loss blows up, and saves
    checkpoints when it is time or when a signal comes. Creating one allocates the device's memory and draws
    the first weights.
    """

    def __init__(self, assembly: Assembly, ops: Ops) -> None:
        self._loaders, memory = make_loaders(assembly, ops)
        self.assembly = replace(assembly, recipe=assembly.recipe.changed(data={"memory": memory}))
        self.network, self._recipe, self._ops = assembly.network, self.assembly.recipe, ops
        self._settings, self._has_valid = self._recipe.settings, assembly.valid is not None
        draw_weights(self._recipe, self.network, assembly.listed_classes)
        self._figures = assembly.objective.further_figures(self.network)
        self._progress = Progress(Schedule(self._settings.schedule, self._settings.sgd.learning_rate or 0.0))
        self._timed_since: float | None = None
        self._make_learner()

    def _make_learner(self) -> None:
        """Put the network and a new optimiser on the device, and record the steps."""
        self.learner = Learner(self.assembly, self._ops, *self._loaders)
        for loop in self.learner.loops:
            loop.prepare()
        self.plans = self.learner.training.steps.replayer.plans

    def peak_memory(self) -> tuple[int, int]:
        """Work out the most memory that the run will take on its device, and this process on its host."""
        return peak_memory(self.assembly, self._ops, self.learner)

    def _figure(self, score: Score) -> float:
        """Return the figure by which the schedule compares networks."""
        figures = {"accuracy": 100 * (score.accuracy or 0), "error_rate": score.character_error_rate or 0}
        return figures.get(self._settings.schedule.score or "", score.loss)

    def fit_to_data(self) -> None:
        """Before a new run, fit the network to the data's scale, and find a rate if none is given."""
        last, train = self._recipe.entries[-1], self.assembly.train
        dense = "targets" in train.head.columns
        if dense and isinstance(last, Linear) and last.rate_factor and vars(last.init) == vars(Initial()):
            start_at_mean(last, train, any("norm" in layer.kind for layer in self.network.layers))
            self.learner.weights.push()
        for layer in self._recipe.entries:
            if isinstance(layer, Normalize):
                estimate_normalization(
                    layer, self.network, self.learner.weights, self.learner.training.loader
                )
        if ("sgd", "learning_rate") in self._recipe.inferred and self._settings.schedule.epochs:
            rate = search_rate(self._progress.schedule.rate, self._try_rate)
            log.info("short trials chose sgd.learning_rate=%.3g", rate)
            self._progress.schedule = Schedule(self._settings.schedule, rate)
            self.assembly = replace(self.assembly, recipe=self._recipe.changed(sgd={"learning_rate": rate}))

    def _try_rate(self, rate: float) -> list[float]:
        """Take the run's first steps twice at a rate, undo them, and return both losses."""
        first_values = [parameter.value.copy() for parameter in self.network.parameters()]
        epoch = Epoch(
            self._settings.seed, 1, self._settings.sgd.shuffle, lambda done: np.full_like(done, rate)
        )
        title = f"trying rate {rate:.3g}"
        losses = [self.learner.training.run(title, epoch, most_steps=_TRIAL_STEPS).loss for _ in range(2)]
        self._set_weights(first_values)
        self._renew_learner()
        return losses

    def _renew_learner(self) -> None:
        """Make every buffer anew, since NaN gets into state and padding that no step overwrites."""
        del self.learner, self.plans
        gc.collect()
        self._make_learner()

    def run(self, checkpointer: Checkpointer, saved: Checkpoint | None) -> None:
        """Train to the end, from the start or from a `saved` checkpoint, and export the best network."""
        self._checkpointer, progress = checkpointer, self._progress
        start = self._resume(saved) if saved else None
        if not saved:
            self._begin()
        with noting_signals() as self._signals:
            self._saved_at, self._saved_in_validation = time.monotonic(), False
            self._logged_at = self._saved_at
            while not progress.schedule.finished:
                try:
                    self._epoch(start)
                    diverged = ""
                except _Diverged as error:
                    diverged = str(error)
                if diverged:  # outside the handler, whose traceback holds the old buffers
                    self._retry(diverged)
                start = None
                if not progress.schedule.finished:  # a short epoch has no pause
                    self._stop_for(max(self._ops.ranks.allgather(max(self._signals, default=0))))
        if progress.schedule.epoch <= self._settings.schedule.epochs:
            log.info("newbob ends the run, since a lower rate gained less than schedule.end_halving")
        if self.network.checksum() != progress.best:
            self._set_weights(checkpointer.read_best(progress.best))
        if progress.metrics and not progress.improved:
            log.warning(
                "no epoch beat the initial network, so that is the result; try a lower sgd.learning_rate"
            )
        checkpointer.export(self.network, self._settings.export or [])
        log.info("the best network is in %s", checkpointer.model)

    def _begin(self) -> None:
        """Start a new run: the untrained network is the first to beat."""
        learner, schedule = self.learner, self._progress.schedule
        if learner.validation and schedule.can_reject:
            if not self._has_valid:
                log.warning("there is no validation data, so newbob goes by the training data")
            schedule.best = self._figure(learner.validate())
        self._progress.best = self.network.checksum()
        self._checkpointer.publish(learner, self._progress, best=True)

    def _resume(self, saved: Checkpoint) -> Position | None:
        """Restore a checkpoint. Return its position, if it was saved within an epoch."""
        self._set_weights(saved.parameters)
        self.learner.restore_optimizer(saved.under("optimizer/"))
        self.learner.average.state = saved.under("average/")
        start = self._checkpointer.restore(saved, self._progress, self._loaders[0].shards.capacity)
        schedule, self.learner.training.updates = self._progress.schedule, self._progress.updates
        saved.arrays.clear()  # they are as large as the network
        saved.parameters.clear()
        log.info(
            "the run is finished already" if schedule.finished else f"resuming in epoch {schedule.epoch}"
        )
        # A checkpoint is written first, so the files that follow it may be missing.
        self._checkpointer.publish(
            self.learner, self._progress, self.network.checksum() == self._progress.best
        )
        return start

    def _set_weights(self, values: Sequence[NDArray[np.float32]]) -> None:
        """Set the network's parameters, on the host and on the device."""
        for parameter, value in zip(self.network.parameters(), values, strict=True):
            parameter.value[...] = value
        self.learner.weights.push()

    def _pull(self) -> None:
        """Copy the weights to the host, and check that they are finite."""
        self.learner.weights.pull()
        try:
            self.network.check_finite()
        except TnetError:
            raise _Diverged(_NOT_FINITE) from None

    def _save(self, position: Position | None = None) -> None:
        """Write a checkpoint, within an epoch if there is a position."""
        self._progress.updates = self.learner.training.updates
        self._checkpointer.save(self.learner, self._progress, position)
        self._saved_at, self._saved_in_validation = (
            time.monotonic(),
            bool(position) and self._timed_since is None,
        )

    def _pause(self) -> None:
        """Between updates, log and save if it is time, and stop if a signal came to any rank."""
        training = self.learner.training
        if not self._progress.first_loss:  # the first pause follows the first update
            self._progress.first_loss = training.steps.score().loss
        if time.monotonic() - self._logged_at >= _SECONDS_BETWEEN_LINES:
            self._logged_at, number = time.monotonic(), self._progress.schedule.epoch
            log.info(
                "%.0f%% of epoch %d | update %s | train %s",
                100 * training.done,
                number,
                f"{training.updates:,}",
                training.steps.latest,
            )
        due = time.monotonic() - self._saved_at >= 60 * self._settings.checkpoint_minutes
        reasons = self._ops.ranks.allgather((max(self._signals, default=0), due))
        number, due = (max(values) for values in zip(*reasons, strict=True))
        if (number or due) and not self._saved_in_validation:  # which changes nothing that is saved
            self._count_time()
            self._pull()
            self._save(self.learner.training.position())
        self._stop_for(number)

    def _stop_for(self, number: int) -> None:
        """End the process for a signal's number, unless that is 0. The run must have been saved."""
        if number:
            log.warning("stopped by %s and saved; go on with --resume", signal.Signals(number).name)
            raise leaving(number)

    def _count_time(self) -> None:
        """Add to the seconds of the epoch's training pass, if that is still running."""
        if self._timed_since is not None:
            before, self._timed_since = self._timed_since, time.perf_counter()
            self._progress.seconds += self._timed_since - before

    def _epoch(self, start: Position | None) -> None:
        """Train and validate one epoch, accept or reject it, and save the run."""
        progress, settings, learner = self._progress, self._settings, self.learner
        schedule, planned = progress.schedule, progress.planned_epochs
        epoch = Epoch(settings.seed, schedule.epoch, settings.sgd.shuffle, schedule.step_rates, planned)
        epoch = replace(epoch, fades_from=progress.fades_from())
        rate, self._timed_since = schedule.rate, time.perf_counter()
        transcribed = learner.training.loader.frames.transcribed
        if transcribed:
            weight = self.assembly.objective.aligned_weight(epoch.number, planned)
            self._ops.write(np.array([weight]), transcribed.aligned_weight)
        within = self._validate_within if settings.schedule.validate_every else object
        train = learner.training.run(f"epoch {epoch.number}", epoch, start, self._pause, before_update=within)
        self._count_time()
        self._timed_since = None
        self._check_loss(train)
        validated = self._validate()
        improved = schedule.step(self._figure(validated) if validated else None)
        accepted = improved or not schedule.can_reject
        if not accepted:
            self._set_weights(self._checkpointer.read_best(progress.best))
            learner.optimizer.forget()
        train, progress.noted_sums = self._since_last_line()[0], []
        self._publish(epoch.number, rate, train, validated, improved, accepted)
        if validated:
            warn_if_stuck(validated, epoch.number, settings.schedule.epochs)

    def _validate_within(self) -> None:
        """Validate, keep the best network and save, if `schedule.validate_every` asks for that now."""
        progress, learner = self._progress, self.learner
        schedule, progress.updates = progress.schedule, learner.training.updates
        if not (progress.validation_is_due and learner.training.done):
            return
        train, sums = self._since_last_line()
        self._count_time()
        self._timed_since = None
        self._check_loss(train)
        validated = self._validated(self._pause) if self._has_valid else None
        self._pull()
        improved, progress.noted_sums = schedule.note(self._figure(validated) if validated else None), sums
        done = learner.training.done
        rate, position = float(schedule.step_rates(np.array(done))), learner.training.position()
        self._publish(schedule.epoch - 1 + float(done), rate, train, validated, improved, True, position)
        self._timed_since, self._saved_in_validation = time.perf_counter(), False

    def _since_last_line(self) -> tuple[Score, list[float]]:
        """Return the score of the steps since the last line of the metrics, and the totals of the epoch."""
        steps = self.learner.training.steps
        sums = steps.sums()[0]
        return steps.score(sums - (self._progress.noted_sums or 0)), sums.tolist()

    def _publish(
        self,
        epoch: float,
        rate: float,
        train: Score,
        validated: Score | None,
        improved: bool,
        accepted: bool,
        position: Position | None = None,
    ) -> None:
        """Add a line to the run's metrics and its log, and write its files."""
        progress, learner, valid = self._progress, self.learner, validated if self._has_valid else None
        valid = valid.with_perplexity() if valid and "perplexity" in self._figures else valid
        if improved:
            progress.best, progress.improved, progress.best_epoch = self.network.checksum(), True, epoch
            progress.answers = learner.best_paths.samples() if learner.best_paths else []
        updates = progress.validated_updates = learner.training.updates
        line: dict[str, Any] = {
            "epoch": epoch,
            "learning_rate": rate,
            "train_loss": train.loss,
            "train_accuracy": train.accuracy,
            "valid_loss": valid and valid.loss,
            "valid_accuracy": valid and valid.accuracy,
            "accepted": accepted,
            "frames": train.frames,
            "seconds": progress.seconds,
        }
        line |= {f"valid_{name}": valid and getattr(valid, name) for name in self._figures}
        line |= {"updates": updates} if self._recipe.setup_version > 2 else {}  # earlier runs did not count
        progress.metrics.append(line)
        progress.seconds = 0
        self._save(position)
        self._checkpointer.publish(learner, progress, improved)
        self._log_line(line, train, valid)

    def _log_line(self, line: dict[str, Any], train: Score, valid: Score | None) -> None:
        unit = "utterances" if self.network.timing.pools else "frames"
        counted = self._settings.schedule.validate_every or self._settings.sgd.accumulate > 1
        parts = [f"epoch {epoch_text(line['epoch'])}"]
        parts += [f"update {line['updates']:,}"] if counted and "updates" in line else []
        parts += [
            f"rate {line['learning_rate']:.4g}",
            f"train {train}",
            *([f"valid {valid}"] if valid else []),
        ]
        parts.append(f"{train.frames / line['seconds']:,.0f} {unit}/s")
        log.info(" | ".join([*parts, "accepted" if line["accepted"] else "rejected"]))
        self._logged_at = time.monotonic()

    def _check_loss(self, score: Score, leeway: float = 1) -> None:
        """Raise `_Diverged` for a loss that is not finite or, if the run may retry, far too high."""
        # Guessing among 400 million classes costs 20. Squared error has no such scale, and varies more.
        first = self._progress.first_loss
        ceiling = leeway * (max(20, 2 * first) if self.network.softmax else 100 * max(1, first))
        if not math.isfinite(score.loss):
            raise _Diverged(_NOT_FINITE)
        if score.loss > ceiling and self._settings.schedule.retries:
            raise _Diverged(f"the loss has blown up to {score.loss:.3g}")

    def _validated(self, pause: Callable[[], object]) -> Score:
        score = self.learner.validate(pause)
        self._check_loss(score, _VALIDATION_LEEWAY)
        return score

    def _validate(self) -> Score | None:
        """Validate the network after an epoch's steps, and leave its weights on the host."""
        learner, schedule = self.learner, self._progress.schedule
        ends_averaged = schedule.averages and schedule.epoch == schedule.options.epochs
        if ends_averaged:
            self._pull()
            self._set_weights(learner.average.with_current())
        # A checkpoint within that validation would hold the mean, and a resumed run would average it again.
        validated = self._validated(object if ends_averaged else self._pause) if learner.validation else None
        self._pull()
        if schedule.averages and not ends_averaged:
            learner.average.add()
        else:
            learner.average.state.clear()
        return validated

    def _retry(self, reason: str) -> None:
        """Go back to the best network at a lower rate, or fail if the retries are used up."""
        schedule = self._progress.schedule
        self._set_weights(self._checkpointer.read_best(self._progress.best))
        # A loss that stays finite comes down only slowly with the rate, and the retries are few.
        if not schedule.retry(2 if reason == _NOT_FINITE else 4):
            self._checkpointer.export(self.network, self._settings.export or [])
            raise TnetError(
                f"epoch {schedule.epoch}: {reason}; lower sgd.learning_rate, or add a "
                f"normalize layer or sgd.clip_norm. The best network so far is in {self._checkpointer.model}"
            )
        log.warning(
            "epoch %d: %s; going back to the best network, at rate %.4g (retry %d of %d)",
            schedule.epoch,
            reason,
            schedule.rate,
            schedule.retries,
            schedule.options.retries,
        )
        self._renew_learner()
        self._progress.seconds, self._progress.noted_sums = 0, []
        self.learner.training.updates = self._progress.updates = self._progress.validated_updates
        self._save()


def run_recipe(recipe: Recipe, output: Path | None, ops: Ops, resume: bool = False) -> Network:
    """Train the network of a recipe, write the run's files, and return the best network.

    The files go to `output`, by default a new folder in runs/. With `resume`, the run goes on from the
    checkpoint there, if there is one.
    """
    with Checkpointer(recipe, output, resume, ops) as checkpointer:
        saved = checkpointer.read_checkpoint()
        if resume and not saved:
            log.info("there is no checkpoint yet, so the run starts from the beginning")
        if saved:
            recipe = as_begun(recipe, saved.state)
        trainer = Trainer(assemble(recipe, ops.ranks, saved).aligned(ops, saved), ops)
        if not saved:
            trainer.fit_to_data()
        checkpointer.begin(trainer.assembly, saved)
        trainer.run(checkpointer, saved)
    return trainer.network
