"""Declares the ops of layer normalisation."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array, LayerNormState


class NormalizationOps(ABC):
    """Computes layer normalisation and its derivative."""

    @abstractmethod
    def layer_norm(self, x: Array, state: LayerNormState, bias: Array, epsilon: float, out: Array) -> None:
        """Compute out = normalized * gain + bias; each row of `normalized` has mean 0 and variance 1."""

    @abstractmethod
    def layer_norm_gradient(self, dy: Array, state: LayerNormState, out: Array) -> None:
        """Compute the derivative at the input of `layer_norm`."""
