"""Declares matrix products."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tnet.backends.arguments import Array


class ProductOps(ABC):
    """Multiplies matrices."""

    @abstractmethod
    def matmul(self, a: Array, b: Array, out: Array, keep: float = 0.0) -> None:
        """Compute out = keep * out + a @ b, for matrices or equal stacks of them; `a` and `b` may be
        transposed.
        """

    @abstractmethod
    def grouped_matmul(self, products: Sequence[tuple[Array, Array, Array]], keep: float = 0.0) -> None:
        """Run `matmul` for each (a, b, out), whatever their sizes."""

    def prepack(self, weights: Array, scratch: Callable[[tuple[int, ...]], Array] | None = None) -> Array:
        """Return `weights` for use as the `b` of several products, so that a device may pack them once.

        They must never change again; or, given a step's `scratch`, not between those products.
        """
        return weights


def check_product(a: Array, b: Array, out: Array) -> None:
    """Refuse shapes that do not match, since BLAS would read or write out of bounds."""
    stack, (rows, columns), inner = out.shape[:-2], out.shape[-2:], a.shape[-1]
    if a.shape != (*stack, rows, inner) or b.shape != (*stack, inner, columns):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {out.shape}")
