"""The log lines that scripts parse."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.compat.tnet.cache import NO_FRAME
from tnet.engine.objectives.base import Score

ConfusionMode = Literal["no", "max", "soft", "dmax", "dsoft"]


def objective_line(loss: float, frames: int, correct: int | None = None) -> str:
    """Word a pass's summed loss: as cross-entropy if `correct` is given, else as squared error."""
    # The schedule scripts read digits and dots only, so these two figures never take an exponent.
    mean, percent = (
        np.format_float_positional(value / frames, 6, fractional=False, trim="-")
        for value in (loss, 100 * (correct or 0))
    )
    figures = f"{loss:g} frames:{frames} err/frm:{mean}"
    return f"Mse:{figures}" if correct is None else f"Xent:{figures} correct[{percent}%]"


def gpu_ending(activity: str, seconds: float, frames: int) -> str:
    speed = frames / seconds
    return f"===== {activity} FINISHED ( {seconds:g}s ) [FPS:{speed:g},RT:{100 / speed:g}] ====="


class Tally:
    """Adds up the scores of the pieces of a pass."""

    def __init__(self, network_name: str) -> None:
        self._name, self.loss, self.correct, self.frames = network_name, 0.0, 0, 0

    def add(self, score: Score) -> None:
        if not np.isfinite(score.loss):
            raise TnetError(
                f"{self._name}: the loss is no longer finite, so nothing was written; "
                "lower LEARNINGRATE, or normalise the features"
            )
        self.loss += score.loss * score.frames
        self.correct += round((score.accuracy or 0) * score.frames)
        self.frames += score.frames


class ConfusionReport:
    """Counts which classes are taken for which, as CONFUSIONMODE asks."""

    def __init__(self, mode: ConfusionMode, classes: list[str]) -> None:
        self._soft, self._whole, self._classes = mode.endswith("soft"), not mode.startswith("d"), classes
        self._counts, self._diagonal = np.zeros((2, len(classes)))
        self._matrix = np.zeros((len(classes) if self._whole else 0, len(classes)))

    def add(self, labels: NDArray[np.int32], outputs: NDArray[np.float32]) -> None:
        labels, outputs = labels[labels != NO_FRAME], outputs[labels != NO_FRAME]
        if not self._soft:
            outputs = np.arange(len(self._classes)) == outputs.argmax(axis=1)[:, None]
        np.add.at(self._counts, labels, 1)
        np.add.at(self._diagonal, labels, outputs[np.arange(len(labels)), labels])
        if self._whole:
            np.add.at(self._matrix, labels, outputs)

    def __str__(self) -> str:
        lines = ["Row:label Col:hyp", f"m {len(self._classes)} {len(self._classes)}"] if self._whole else []
        lines += [" ".join(f"{value:g}" for value in row) for row in self._matrix]
        for name, right, count in zip(self._classes, self._diagonal, self._counts, strict=True):
            lines.append(f"{name:>30} {100 * right / (count or 1):10g}% [{right:g}/{count:.0f}]")
        return "\n".join(lines)
