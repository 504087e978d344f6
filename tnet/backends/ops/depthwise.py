"""Declares the ops that convolve each column over time."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array, Rows


class DepthwiseOps(ABC):
    """Computes a depthwise convolution and its derivatives.

    Row k of the float32 `taps` weighs the row k - `left` later, if that lies in the same utterance. `rows`
    describes the input, whose context is used up as by a splice. Padding gives and gets 0.
    """

    @abstractmethod
    def depthwise_conv(self, x: Array, rows: Rows, taps: Array, left: int, out: Array) -> None:
        """Filter each column of `x` with its column of `taps`."""

    @abstractmethod
    def depthwise_conv_gradient(self, dy: Array, rows: Rows, taps: Array, left: int, out: Array) -> None:
        """Compute the derivative at the input."""

    @abstractmethod
    def depthwise_taps_gradient(self, x: Array, dy: Array, rows: Rows, left: int, out: Array) -> None:
        """Compute the derivative at the taps."""
