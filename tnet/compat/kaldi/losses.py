"""nnet1's objectives: their weighting of frames, and the figures that they report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Targets, Total
from tnet.base.errors import TnetError
from tnet.components.containers.parallel import spans
from tnet.speech.frames import FrameBatch

Steps = list[NDArray[np.int64]]  # the frame in each row of each step; -1 for padding
_TASK = r",(xent|mse),([1-9][0-9]{0,8}),([0-9]+\.?[0-9]*(?:e-?[0-9])?|\.[0-9]+)"


@dataclass(frozen=True)
class TaskLoss:
    """One task of --objective-function: xent or mse on some of the output columns."""

    kind: str
    columns: slice
    weight: float = 1.0


def tasks_of(objective: str, outputs: int) -> list[TaskLoss]:
    """Parse the value of --objective-function."""
    if objective in ("xent", "mse"):
        return [TaskLoss(objective, slice(0, outputs))]
    separated = objective.replace(":", ",")
    if not re.fullmatch(f"multitask({_TASK})+", separated):
        raise TnetError(
            f"--objective-function={objective} is unknown; use xent, mse, or multitask,xent,WIDTH,WEIGHT,..."
        )
    kinds, widths, weights = zip(*re.findall(_TASK, separated), strict=True)
    sizes = list(map(int, widths))
    if sum(sizes) != outputs:
        raise TnetError(
            f"--objective-function covers {sum(sizes)} outputs but the network has {outputs}; make them equal"
        )
    return list(map(TaskLoss, kinds, spans(sizes), map(float, weights)))


def _within(data: FrameBatch, columns: slice) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Give the target ids and weights that fall in some columns, counted from the first of those."""
    ids = data.columns["target_ids"]
    inside = (ids >= columns.start) & (ids < columns.stop)
    return np.where(inside, ids - columns.start, -1), data.columns["target_weights"] * inside


def mse_report(loss: float, width: int, frames: int, progress: Sequence[float] = ()) -> str:
    """Give Kaldi's log lines about half the mean squared error."""
    rms, earlier = (loss / width) ** 0.5, "".join(f"{value:g} " for value in progress)
    return f"AvgLoss: {loss:g} (Mse), [RMS {rms:g}, frames {frames}]\nprogress: [{earlier}]\n"


class Loss:
    """Holds one task's targets: `scored` for its totals, and `derivatives` for spans of its columns."""

    def __init__(self, task: TaskLoss, data: FrameBatch, alone: bool, blocks: list[int]) -> None:
        self.task, (ids, values), weights = task, _within(data, task.columns), data.columns["weights"]
        if task.kind == "xent":
            weights = weights * values.sum(axis=1)
        elif alone:
            ids[:, 0] = ids[:, 0].clip(0)  # a frame without targets is to give zeros
        self._weights = weights = weights * (ids >= 0).any(axis=1)
        self._values = values
        self.scored = Targets(
            ids, values, weights if task.kind == "xent" else weights**3, log_loss=task.kind == "xent"
        )
        if task.kind == "xent" and alone and len(blocks) > 1:
            # A softmax block without a target learns nothing.
            self.derivatives = [(span, Targets(*_within(data, span), weights)) for span in spans(blocks)]
        elif (task.kind, task.weight) == ("xent", 1):
            self.derivatives = [(task.columns, self.scored)]
        else:
            self.derivatives = [(task.columns, Targets(ids, values, weights * task.weight))]

    def report(self, totals: NDArray[Any], steps: Steps) -> tuple[float, str]:
        """Give the mean loss, and Kaldi's log lines about it."""
        used = [frames[frames >= 0] for frames in steps]
        if self.task.kind == "mse":
            count = sum(int(self._weights[frames].sum()) for frames in used)
            loss = totals[Total.LOSS] / 2 / (count or 1)
            return loss, mse_report(loss, self.task.columns.stop - self.task.columns.start, count)
        frames = np.concatenate(used)
        weights, values = self._weights[frames].astype(np.float64), self._values[frames]
        mass = weights @ values.sum(axis=1) or 1
        xent = totals[Total.LOSS] / mass
        entropy = 0 - weights @ (values * np.log(values + 1e-20)).sum(axis=1) / mass
        return xent - entropy, (
            f"AvgLoss: {xent - entropy:g} (Xent), [AvgXent: {xent:g}, AvgTargetEnt: {entropy:g}]\n"
            f"progress: []\nFRAME_ACCURACY >> {100 * totals[Total.CORRECT] / mass:g}% <<\n"
        )


def multitask_report(tasks: list[TaskLoss], reports: list[tuple[float, str]]) -> str:
    overall = sum(task.weight * loss for task, (loss, _) in zip(tasks, reports, strict=True))
    return "\n".join(
        [
            f"MultiTaskLoss, with {len(tasks)} parallel loss functions.",
            *(f"Loss {number}, {text}" for number, (_, text) in enumerate(reports, 1)),
            f"Loss (OVERALL), AvgLoss: {overall:g} (MultiTaskLoss), "
            f"weights {' '.join(f'{task.weight:g}' for task in tasks)} , "
            f"values {' '.join(f'{loss:g}' for loss, _ in reports)} \n",
        ]
    )
