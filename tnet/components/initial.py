"""Defines the `init` option: how a layer's first weights are drawn."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from tnet.base.options import AnyCase, NonNegative, one_or_pair, options
from tnet.components.base import Component

# Sigmoid has a slope of 1/4, and ReLU drops half the variance.
_GAINS = {"sigmoid": 4.0, "relu": 2**0.5}
Kind = Annotated[Literal["auto", "normal", "uniform", "zeros"], AnyCase]


@options
class Initial:
    """How a layer's first weights are drawn."""

    weights: Kind = "auto"
    """With S the `scale`: `auto` is uniform in ±S * sqrt(6 / (inputs + outputs)), `normal` has the deviation
    S, and `uniform` lies in ±S.
    """
    scale: NonNegative | None = None
    """By default 0.1. For `auto` it is 4 below a sigmoid, sqrt(2) below a ReLU, and otherwise 1."""
    per_input: bool = False
    """Divides the scale, then 3 by default, by sqrt(inputs)."""
    bias: Annotated[tuple[float, float], one_or_pair(float)] = (0.0, 0.0)
    """A number, or a range `[low, high]` to draw from."""

    def draw_weights(
        self,
        random: np.random.Generator,
        out: NDArray[np.float32],
        fans: int,
        above: Component | None,
    ) -> None:
        """Fill `out` with random weights. `fans` is fan-in plus fan-out, and `above` is the next layer."""
        scale = 0.1 if self.scale is None else self.scale
        if self.per_input:
            scale = (3 if self.scale is None else self.scale) / out.shape[1] ** 0.5
        elif self.weights == "auto":
            gain = _GAINS.get(above.kind if above else "", 1.0) if self.scale is None else self.scale
            scale = gain * (6 / fans) ** 0.5
        if self.weights == "normal":
            random.standard_normal(dtype=np.float32, out=out)
            out *= scale
        elif self.weights != "zeros":
            random.random(dtype=np.float32, out=out)
            out -= 0.5
            out *= 2 * scale

    def draw_bias(self, random: np.random.Generator, out: NDArray[np.float32]) -> None:
        out[:] = random.uniform(min(self.bias), max(self.bias), out.shape)


#: PyTorch's choice, whose small outputs suit the branches of a deep residual network.
BY_INPUTS = Initial(weights="uniform", per_input=True, scale=1)

Init = Annotated[
    Initial,
    BeforeValidator(
        lambda v: {"weights": v} if isinstance(v, str) else v, json_schema_input_type=Kind | Initial
    ),
]
