"""The mean of the weights that the last epochs ended with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.components.network import Network


class WeightAverage:
    def __init__(self, network: Network) -> None:
        self._parameters = list(network.parameters())
        #: What a checkpoint keeps: the number of epochs, and the mean of each parameter by its place.
        self.state: dict[str, NDArray[Any]] = {}

    def with_current(self) -> list[NDArray[np.float32]]:
        """The mean of the epochs that were added and of the weights on the host. A constant stays exact."""
        share = np.float32(1 / (self.state.get("count", 0) + 1))
        means = (self.state.get(str(index), each.value) for index, each in enumerate(self._parameters))
        return [
            mean + share * (each.value - mean) for mean, each in zip(means, self._parameters, strict=True)
        ]

    def add(self) -> None:
        count = np.array([self.state.get("count", 0) + 1]).reshape(1)
        self.state = {"count": count} | {str(index): mean for index, mean in enumerate(self.with_current())}
