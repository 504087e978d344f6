"""Declares an optimiser's steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tnet.backends.arguments import AdamUpdate, Array, Penalty, Update


class UpdateOps(ABC):
    """Clips gradients and updates parameters."""

    @abstractmethod
    def clip_factor(self, gradients: Sequence[Array], limit: float, out: Array) -> None:
        """Compute out[0] = min(1, limit / the norm of all gradients together)."""

    @abstractmethod
    def update(
        self, value: Array, operand: Array, velocity: Array, gradient: Array | None, rule: Update
    ) -> None:
        """Take one step on `value` and refresh `operand`, its copy in the products' precision."""

    @abstractmethod
    def penalize(self, value: Array, velocity: Array, rate: Array, rows: Array, penalty: Penalty) -> None:
        """Apply Kaldi's L2 and L1 penalties, both times `rows[0]`, ahead of `update`.

        A weight that L1 and the coming step would carry across 0 becomes 0, and so does its velocity.
        """

    @abstractmethod
    def sparsify(
        self, value: Array, operand: Array, mask: Array, rate: Array, l1: float, decay: float
    ) -> None:
        """Zero the masked weights, move the rest rate * l1 towards 0, and then decay them."""

    @abstractmethod
    def count_adam_step(self, steps: Array, betas: tuple[float, float], corrections: Array) -> None:
        """Add 1 to `steps`, and set the factors that unbias the mean and the root of the square."""

    @abstractmethod
    def adam_update(
        self, value: Array, operand: Array, mean: Array, square: Array, gradient: Array, rule: AdamUpdate
    ) -> None:
        """Run `update` for AdamW, with its two moments."""
