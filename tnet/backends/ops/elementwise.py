"""Declares the ops on each element or each row by itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import UNJOINED, Array, Cursor, Function, Joining


class ElementwiseOps(ABC):
    """Computes activations, softmax, dropout and simple arithmetic."""

    @abstractmethod
    def activate(self, function: Function, x: Array, bias: Array | None, out: Array) -> None:
        """Compute out = function(x + bias). A bias shorter than the row is repeated. `out` may be `x`."""

    @abstractmethod
    def activation_gradient(
        self, function: Function, y: Array, dy: Array, out: Array, bias: Array | None = None
    ) -> None:
        """Compute out = dy * function', given the function's output. `out` may be `dy`.

        A function that `needs_input` is given the x and the bias of `activate` instead.
        """

    @abstractmethod
    def shift_scale(self, x: Array, shift: Array | None, scale: Array | None, out: Array) -> None:
        """Compute out = (x + shift) * scale, column by column. Short vectors are repeated."""

    @abstractmethod
    def softmax(self, x: Array, sizes: Sequence[int], out: Array, log: bool = False) -> None:
        """Compute the softmax, or its logarithm, of each consecutive block of columns."""

    @abstractmethod
    def softmax_gradient(self, y: Array, dy: Array, sizes: Sequence[int], out: Array) -> None:
        """Compute out = y * (dy - sum(y * dy)) in each block."""

    @abstractmethod
    def dropout(
        self, x: Array, cursor: Cursor, salt: int, rate: float, out: Array, joining: Joining = UNJOINED
    ) -> None:
        """Zero a share `rate` of x and scale the rest up. The cursor and `salt` alone decide which.

        `out` may be `x`.
        """

    @abstractmethod
    def add(self, a: Array, b: Array, out: Array, a_scale: float = 1.0, b_scale: float = 1.0) -> None:
        """Compute out = a_scale * a + b_scale * b, for matrices or vectors. `out` may be either."""

    def add_scaled(self, x: Array, scale: float, out: Array) -> None:
        """Add scale * x to `out`."""
        self.add(x, out, out, scale)

    @abstractmethod
    def multiply(self, a: Array, b: Array, out: Array) -> None:
        """Compute out = a * b, element by element. `out` may be either."""

    @abstractmethod
    def take_columns(self, x: Array, columns: NDArray[np.int64], out: Array) -> None:
        """Set column j of `out` to the sum of the columns of x that columns[:, j] names; -1 names none."""

    @abstractmethod
    def draw_noise(self, cursor: Cursor, gaussian: bool, out: Array) -> None:
        """Draw numbers that are uniform between 0 and 1, or standard normal."""

    @abstractmethod
    def exceeds(self, x: Array, threshold: Array, out: Array) -> None:
        """Write 1 where x is above `threshold`, which is float32, and 0 elsewhere."""

    @abstractmethod
    def scale_rows(self, x: Array, factors: Array, out: Array) -> None:
        """Multiply each row by its own factor."""

    @abstractmethod
    def clamp(self, x: Array, low: float, high: float, out: Array) -> None:
        """Clip each element of a matrix or vector to the bounds. `out` may be `x`."""

    @abstractmethod
    def inverse_root(self, x: Array, out: Array) -> None:
        """Compute out = 1 / sqrt(x), but 0 where x is 0 or less. `out` may be `x`."""


def check_alike(a: Array, b: Array, out: Array) -> None:
    """Refuse operands whose shapes or types an element-wise op cannot combine."""
    if not a.shape == b.shape == out.shape or b.dtype != out.dtype:
        raise ValueError(
            f"cannot combine {a.shape} with {b.shape} of {b.dtype} into {out.shape} of {out.dtype}"
        )
