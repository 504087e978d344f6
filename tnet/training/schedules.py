"""Learning-rate schedules: each epoch's rate, whether its result is kept, and when to stop."""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from tnet.options import AnyCase, NonNegative, options

Count = Annotated[int, Field(ge=0)]


@options
class ScheduleOptions:
    """Each epoch's rate, and when to stop."""

    type: Annotated[Literal["newbob", "constant", "cosine"], AnyCase] = "newbob"
    """`newbob` lowers the rate once the gains are small; `cosine` falls epoch by epoch along half a cosine.
    """
    epochs: Count = 20
    """The most epochs."""
    warmup: NonNegative = 0.0
    """Epochs, whole or not, over which the rate rises step by step from 0."""
    score: Annotated[
        Literal["accuracy", "loss"] | None, BeforeValidator(lambda v: "loss" if v == "xent" else v), AnyCase
    ] = None
    """What makes one network better than another: by default `accuracy` for `xent` without an embedding,
    otherwise `loss`. An override that changes it resets both halving thresholds.
    """
    start_halving: NonNegative | None = None
    """The gain below which newbob starts to lower the rate: in points of accuracy (0.5 by default), or as a
    fraction of the loss (0.01).
    """
    end_halving: NonNegative | None = None
    """The gain below which newbob then stops: by default 0.1 points, or 0.001 of the loss."""
    factor: Annotated[float, Field(gt=0, le=1)] = 0.5
    """What newbob multiplies the rate by."""
    min_epochs: Count = 1
    """Newbob does not stop until more epochs than this are done."""
    hold_epochs: Count = 0
    """Newbob accepts this many first epochs, and those of the warm-up, at an unchanged rate."""
    retries: Count = 5
    """How often in a run a loss that stops being finite sends it back to the best network, at half the rate.
    """

    def resolve(self, classifies: bool) -> None:
        """Fill in the defaults that depend on the objective."""
        self.score = self.score or ("accuracy" if classifies else "loss")
        start, end = (0.5, 0.1) if self.score == "accuracy" else (0.01, 0.001)
        self.start_halving = start if self.start_halving is None else self.start_halving
        self.end_halving = end if self.end_halving is None else self.end_halving


class Schedule:
    """Scores are accuracies in percent or losses. `epoch` counts from 1."""

    def __init__(self, options: ScheduleOptions, rate: float) -> None:
        self.options, self._first_rate = options, rate
        self.epoch, self.rate = 1, rate
        self.finished = options.epochs == 0
        self.best: float | None = None
        self._halving = False

    @property
    def can_reject(self) -> bool:
        return self.options.type == "newbob"

    def step_rates(self, steps: int) -> NDArray[np.float64]:
        """The rate of each step of this epoch: it rises evenly during the warm-up."""
        progress = self.epoch - 1 + np.arange(1, steps + 1) / steps
        return self.rate * (
            np.minimum(1, progress / self.options.warmup) if self.options.warmup else np.ones(steps)
        )

    def judge(self, score: float | None) -> bool:
        """End an epoch, and say whether its network is the best so far. Without a score it always is."""
        options, previous = self.options, self.best
        held = self.can_reject and self.epoch <= max(options.hold_epochs, options.warmup)
        if score is None or previous is None or held:
            improved = True
        else:
            improved = score >= previous if options.score == "accuracy" else score < previous
        if improved:
            self.best = score
        self.finished = self.epoch >= options.epochs
        if options.type == "cosine":
            self.rate = self._first_rate * (1 + math.cos(math.pi * self.epoch / options.epochs)) / 2
        elif self.can_reject and not held and score is not None and previous is not None:
            self._halve(self._gain(score, previous), improved)
        self.epoch += 1
        return improved

    def _gain(self, score: float, previous: float) -> float:
        if self.options.score == "accuracy":
            return score - previous
        return 1 - score / previous if previous else 0.0

    def _halve(self, gain: float, improved: bool) -> None:
        options = self.options
        assert options.start_halving is not None and options.end_halving is not None
        if (
            self._halving
            and (gain if improved else 0) < options.end_halving
            and self.epoch > options.min_epochs
        ):
            self.finished = True
        self._halving = self._halving or gain < options.start_halving
        if self._halving:
            self.rate *= options.factor
