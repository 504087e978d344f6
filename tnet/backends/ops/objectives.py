"""Declares the ops that compute losses, with their totals and derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tnet.backends.arguments import Array, Rows, Targets


class ObjectiveOps(ABC):
    """Compares a batch's outputs with its targets."""

    @abstractmethod
    def cross_entropy(
        self,
        logits: Array,
        bias: Array | None,
        sizes: Sequence[int],
        rows: Rows,
        targets: Targets,
        totals: Array,
        gradient: Array | None,
    ) -> None:
        """Compute the softmax of logits + bias, the loss, the accuracy and the derivative. `logits` may be
        overwritten.

        Each row adds to its own row of `totals`, float64 (rows, len(Total)), so no order of addition varies.
        """

    @abstractmethod
    def squared_error(
        self, y: Array, rows: Rows, targets: Targets, totals: Array, gradient: Array | None
    ) -> None:
        """Compute the loss sum((y - t)^2), the accuracy and, as in TNet, the derivative of half the loss.

        With `targets.log_loss` only the loss differs: it is -sum(t log(y + 1e-20)), as in Kaldi.
        """

    @abstractmethod
    def smooth_and_weigh(
        self, gradient: Array, rows: Rows, targets: Targets, smoothing: float, class_weights: Array | None
    ) -> None:
        """Apply label smoothing and class weights to the derivative that `cross_entropy` left.

        Each row has one label, which gives the share `smoothing` to all classes evenly. The row is then
        multiplied by the weight of its label.
        """
