"""Tracks how far a run has come: each epoch's rate, whether its result is kept, and when to stop."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.training.recipe.schedules import ScheduleOptions

_STATE = ("epoch", "rate", "best", "retries", "_first_rate", "_halving", "_converged", "_best_before")
_MEAN_ALLOWANCE = 1.1
_TRIAL_SHARE, _LEARNABLE_ACCURACY = 0.15, 0.5


class Schedule:
    """Sets each epoch's rate from the scores so far. Epochs count from 1.

    A score is an accuracy in percent, an error rate or a loss.
    """

    def __init__(self, options: ScheduleOptions, rate: float) -> None:
        self.options, self._first_rate = options, rate
        self.epoch, self.rate = 1, rate
        self.retries = 0
        self.best: float | None = None
        self._halving = self._converged = False
        self._best_before: float | None = (
            None  # of the earlier epochs, once one within this epoch has beaten it
        )

    @property
    def finished(self) -> bool:
        return self._converged or self.epoch > self.options.epochs

    @property
    def can_reject(self) -> bool:
        return self.options.type == "newbob"

    @property
    def averages(self) -> bool:
        """Tell whether this epoch's weights are part of the last epoch's mean."""
        return self.options.average > 1 and self.epoch > self.options.epochs - self.options.average

    def step_rates(self, done: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the rate at each share of this epoch. It rises evenly during the warm-up."""
        warmup = self.options.warmup
        return self.rate * (np.minimum(1, (self.epoch - 1 + done) / warmup) if warmup else np.ones_like(done))

    def retry(self, divisor: int = 2) -> bool:
        """Lower all rates to come after an epoch diverged. Return False if no retry is left."""
        if self.retries >= self.options.retries:
            return False
        self.retries += 1
        self.rate, self._first_rate = self.rate / divisor, self._first_rate / divisor
        return True

    def _beats(self, score: float, best: float) -> bool:
        return score >= best if self.options.score == "accuracy" else score < best

    def note(self, score: float | None) -> bool:
        """Say whether a network from within an epoch is the best so far. Newbob needs a score for that."""
        if score is None:
            return not self.can_reject
        if self.best is not None and not self._beats(score, self.best):
            return False
        self._best_before, self.best = self.best if self._best_before is None else self._best_before, score
        return True

    def follow_cosine(self) -> None:
        """Set this epoch's rate, if its place in the run decides that."""
        if self.options.type == "cosine" and self.options.epochs:
            self.rate = (
                self._first_rate * (1 + math.cos(math.pi * (self.epoch - 1) / self.options.epochs)) / 2
            )

    def step(self, score: float | None) -> bool:
        """End an epoch, and say whether its network is the best so far. Without a score it always is."""
        options, previous = self.options, self.best
        held = self.can_reject and self.epoch <= max(options.hold_epochs, options.warmup)
        if score is None or previous is None or held:
            improved = True
        elif self.averages and self.epoch == options.epochs:
            # The best of many epochs owes part of its score to luck, and a mean is the safer choice.
            errors, fewest = (
                (100 - score, 100 - previous) if options.score == "accuracy" else (score, previous)
            )
            improved = errors <= _MEAN_ALLOWANCE * fewest
        else:
            improved = self._beats(score, previous)
        if improved:
            self.best = score
        if self.can_reject and not held and score is not None and previous is not None:
            if self._best_before is None:
                self._halve(self._gain(score, previous), improved)
            else:
                self._halve(self._gain(score if improved else previous, self._best_before), True)
        self.epoch, self._best_before = self.epoch + 1, None
        self.follow_cosine()
        return improved

    def _gain(self, score: float, previous: float) -> float:
        """Return the improvement: in points of accuracy, or as a fraction of the previous loss."""
        if self.options.score == "accuracy":
            return score - previous
        return 1 - score / previous if previous else 0.0

    def _halve(self, gain: float, improved: bool) -> None:
        """Apply newbob's rule: lower the rate once the gain is small, and stop once it stalls."""
        options = self.options
        assert options.start_halving is not None and options.end_halving is not None
        stalled = (gain if improved else 0) < options.end_halving
        if self._halving and stalled and self.epoch > options.min_epochs:
            self._converged = True
        self._halving = self._halving or gain < options.start_halving
        if self._halving:
            self.rate *= options.factor


@dataclass
class Progress:
    """Holds the state of a run besides its weights and its optimiser."""

    schedule: Schedule
    metrics: list[dict[str, Any]] = field(default_factory=list)
    best: int = 0  # the checksum of the best network
    improved: bool = False  # whether that is a trained one
    best_epoch: float = 0  # which gave it, with a fraction if that was within one; 0 if it is not known
    first_loss: float = 0.0  # of the run's first batch
    seconds: float = 0.0  # of training since the last line of the metrics
    #: For a recogniser: some validation transcripts, each with the answer of the best network.
    answers: list[tuple[str, str]] = field(default_factory=list)
    updates: int = 0
    validated_updates: int = 0  # at the last line of the metrics
    noted_sums: list[float] = field(
        default_factory=list
    )  # the epoch's totals at that line, if it lies within it
    first_epochs: int = 0  # of a cosine run that has been given more

    @property
    def planned_epochs(self) -> int:
        """Return the length of run by which what fades is timed. More epochs must not bring it back."""
        return min(self.first_epochs or self.schedule.options.epochs, self.schedule.options.epochs)

    @property
    def validation_is_due(self) -> bool:
        every = self.schedule.options.validate_every
        return bool(every) and self.updates // every > self.validated_updates // every

    def fades_from(self) -> float:
        """Return the epoch from which augmentation fades: never, if the network learns well despite it."""
        trial = math.ceil(_TRIAL_SHARE * self.planned_epochs)
        line = next((line for line in self.metrics if line["epoch"] == trial), None)
        if not line or (line["train_accuracy"] or 0) >= _LEARNABLE_ACCURACY:
            return math.inf
        return trial + 2  # an epoch is arranged while the one before it runs

    def state(self) -> dict[str, Any]:
        """Return plain values that a checkpoint can store."""
        return vars(self) | {"schedule": {name.lstrip("_"): getattr(self.schedule, name) for name in _STATE}}

    def restore(self, run: dict[str, Any]) -> None:
        """Take the values in a checkpoint's state. Those that an older one lacks keep their defaults."""
        state, schedule = run["progress"], self.schedule
        vars(self).update({name: state[name] for name in vars(self) if name != "schedule" and name in state})
        for name in _STATE:
            setattr(schedule, name, state["schedule"].get(name.lstrip("_"), getattr(schedule, name)))
        former = run["recipe"]["schedule"]["epochs"]
        if schedule.options.type == "cosine" and former != schedule.options.epochs:
            self.first_epochs = self.first_epochs or former
            schedule.follow_cosine()
