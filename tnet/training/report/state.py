"""Says in sentences whether a run has ended and why, which epoch is its result, and what is amiss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tnet.training.progress import Progress
from tnet.training.report.drawing import text
from tnet.training.wording import epoch_text, plural, without_folders

Line = Mapping[str, Any]

_ACCURACY_GAP, _LOSS_RATIO, _NEGLIGIBLE_LOSS = 0.1, 2, 0.05
_HARDER = " The training data is augmented, so its figures may be worse than those of validation."


@dataclass(frozen=True)
class RunState:
    """Describes how a run stands."""

    progress: Progress
    augmented: bool = False
    interruption: str | None = None  # why the run was cut short

    @property
    def shown(self) -> Line | None:
        """Return the metrics of the epoch that final.h5 holds, or of the last if it holds no trained one."""
        metrics, number = self.progress.metrics, self.progress.best_epoch
        return next((line for line in metrics if line["epoch"] == number), metrics[-1] if metrics else None)

    def _ending(self) -> str:
        schedule = self.progress.schedule
        done, planned = schedule.epoch - 1, schedule.options.epochs
        if self.interruption:
            reason = without_folders(self.interruption)  # the page is meant to be shared
            return f"The run was cut short after {done} of {planned} epochs: {reason}."
        if not schedule.finished:
            return (
                f"The run had not ended when this page was written, after {done} of {planned} epochs. "
                "If it is no longer running, go on with --resume."
            )
        if done < planned:
            return (
                f"The run ended early, after {done} epochs, because a lower learning rate no longer helped."
            )
        return f"The run ended after the {plural(planned, 'epoch')} that it was given."

    def _result(self) -> str:
        number, options = self.progress.best_epoch, self.progress.schedule.options
        if not self.progress.improved:
            return "final.h5 holds the network as it was before training."
        count = min(options.average, number - self.progress.first_epochs)
        if number == options.epochs and count > 1:
            return f"final.h5 holds the mean of the weights after the last {count} epochs."
        return f"final.h5 holds the network of epoch {epoch_text(number)}." if number else ""

    def _lag(self) -> str | None:
        """Say how far validation lags behind training, if that is far."""
        last = next((line for line in reversed(self.progress.metrics) if line["accepted"]), None)
        if not last or last["valid_loss"] is None:
            return None
        start = f"Validation lags far behind training: in epoch {epoch_text(last['epoch'])}, its"
        if last["train_accuracy"] is not None and last["valid_accuracy"] is not None:
            figures = (
                f"accuracy is {last['valid_accuracy']:.0%}, against {last['train_accuracy']:.0%} in training"
            )
            lags = last["train_accuracy"] - last["valid_accuracy"] >= _ACCURACY_GAP
        else:
            figures = f"loss is {last['valid_loss']:.3g}, against {last['train_loss']:.3g} in training"
            lags = last["valid_loss"] > _LOSS_RATIO * last["train_loss"] + _NEGLIGIBLE_LOSS
        return f"{start} {figures}." if lags else None

    def _hints(self) -> Iterator[str]:
        """Yield advice on what went wrong."""
        progress = self.progress
        if progress.metrics and not progress.improved:
            yield "No epoch has beaten the untrained network. Try a lower sgd.learning_rate."
        retries = progress.schedule.retries
        if retries:
            times = "once" if retries == 1 else f"{retries} times"
            yield (
                f"The loss blew up {times}, and each time the run went back to its best network and lowered "
                "the learning rate. Those attempts are not drawn. A lower sgd.learning_rate, or a "
                "normalize layer for features that are not normalised, avoids them."
            )
        lag = self._lag()
        if lag:
            others = "dropout" if self.augmented else "augment, dropout"
            yield (
                f"{lag} The network is learning its training data by heart, or the validation data is of "
                "another kind. More data, from more speakers and microphones, helps most; otherwise try "
                f"{others}, sgd.weight_decay or a smaller network."
            )

    def notes(self) -> str:
        """Return the paragraphs at the top of the report."""
        kind = "hint" if self.interruption else "state"
        hints = (f'<p class="hint">{text(hint, 1000)}</p>' for hint in self._hints())
        result = self._result() + _HARDER if self.augmented else self._result()
        return f'<p class="{kind}">{text(self._ending(), 1000)} {result}</p>{"".join(hints)}'
