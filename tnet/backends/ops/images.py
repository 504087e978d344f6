"""Declares the ops of convolution and pooling over images."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array
from tnet.backends.geometry import Pooling, Windowing


class ImageOps(ABC):
    """Cuts images into patches (im2col), and pools them."""

    @abstractmethod
    def unfold(self, x: Array, windows: Windowing, out: Array) -> None:
        """Write a row of `out` for each window of each row of `x`. The windows span all of z."""

    @abstractmethod
    def fold(self, patches: Array, windows: Windowing, out: Array) -> None:
        """Compute the adjoint of `unfold`."""

    @abstractmethod
    def pool(self, x: Array, pooling: Pooling, bias: Array | None, out: Array) -> None:
        """Compute the maximum or mean of each window. A rectified pooling works on relu(x + bias)."""

    @abstractmethod
    def pool_gradient(
        self, x: Array, y: Array, dy: Array, pooling: Pooling, bias: Array | None, out: Array
    ) -> None:
        """Compute the derivative at the input of `pool`.

        Every input that equals its window's maximum gets the window's whole derivative.
        """
