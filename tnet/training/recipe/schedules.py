"""Declares the options of a learning-rate schedule; `training/progress.py` follows them."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tnet.base.options import AnyCase, NonNegative, fixed_options
from tnet.engine.objectives.base import Figure

Count = Annotated[int, Field(ge=0)]
_MOST_SIZED_EPOCHS, _LONGEST_WARMUP = 100, 0.2


@fixed_options
class ScheduleOptions:
    """Each epoch's rate, and when to stop."""

    type: Annotated[Literal["newbob", "constant", "cosine"], AnyCase] = "newbob"
    """`newbob` lowers the rate once the gains are small; `cosine` falls epoch by epoch along half a cosine.
    """
    epochs: Count = 20
    """The most epochs."""
    updates: Count = 0
    """Sizes the run to the data, unless `epochs` is given: it gets the epochs that make about this many
    updates, but at least `min_epochs` and at most 100. A pretrained encoder's features get a quarter of
    them.
    """
    average: Count = 0
    """The last epoch ends with the mean of the weights after this many last epochs. That is the result,
    unless it validates over a tenth worse than the best epoch. Not with `newbob`.
    """
    warmup: NonNegative = 0.0
    """Epochs, whole or not, over which the rate rises step by step from 0."""
    warmup_updates: Count = 0
    """Without `warmup`: the rate rises over about this many updates, but at most a fifth of the run."""
    validate_every: Count = 0
    """Also validates, logs and keeps the best network every so many updates, within the epochs."""
    score: Annotated[Figure | None, BeforeValidator(lambda v: "loss" if v == "xent" else v), AnyCase] = None
    """What makes one network better than another: by default `accuracy` for `xent` without an embedding,
    `error_rate` (of characters) for `ctc`, and otherwise `loss`.
    An override that changes it resets both halving thresholds.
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
    """How often in a run a loss that blows up, or stops being finite, sends it back to the best network at
    a lower rate.
    """

    def __post_init__(self) -> None:
        if self.average > 1 and self.type == "newbob":
            raise ValueError(
                "newbob does not know its last epochs beforehand; set average to 0, or use cosine"
            )

    def sized(self, updates_per_epoch: int) -> "ScheduleOptions":
        """Return a copy with the number of epochs that makes about `updates`."""
        wanted = round(self.updates / updates_per_epoch)
        return replace(self, epochs=max(1, self.min_epochs, min(wanted, _MOST_SIZED_EPOCHS)))

    def warmed_up(self, updates_per_epoch: int) -> "ScheduleOptions":
        """Return a copy with the `warmup` that makes about `warmup_updates`."""
        return replace(
            self, warmup=min(self.warmup_updates / updates_per_epoch, _LONGEST_WARMUP * self.epochs)
        )

    def resolved(self, figure: Figure) -> "ScheduleOptions":
        """Return a copy with the defaults that depend on the objective, whose own score is `figure`."""
        score = self.score or figure
        start, end = (0.5, 0.1) if score == "accuracy" else (0.01, 0.001)
        return replace(
            self,
            score=score,
            start_halving=start if self.start_halving is None else self.start_halving,
            end_halving=end if self.end_halving is None else self.end_halving,
        )
