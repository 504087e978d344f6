"""Averages the weights that the last epochs of a run ended with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.components.network import Network


class WeightAverage:
    """Keeps a running mean of a network's weights on the host."""

    def __init__(self, network: Network) -> None:
        self._parameters = list(network.parameters())
        #: What a checkpoint keeps: the number of epochs, and the mean of each parameter by its place.
        self.state: dict[str, NDArray[Any]] = {}

    def with_current(self) -> list[NDArray[np.float32]]:
        """Return the mean of the added epochs and the current weights. A constant stays exact."""
        share = np.float32(1 / (self.state.get("count", 0) + 1))
        means = (
            self.state.get(str(index), parameter.value) for index, parameter in enumerate(self._parameters)
        )
        return [
            mean + share * (parameter.value - mean)
            for mean, parameter in zip(means, self._parameters, strict=True)
        ]

    def add(self) -> None:
        """Add the current weights to the mean."""
        count = np.array([self.state.get("count", 0) + 1]).reshape(1)
        self.state = {"count": count} | {str(index): mean for index, mean in enumerate(self.with_current())}
