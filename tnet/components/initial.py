"""The `init` option: how a layer's first weights are drawn."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from tnet.components.base import Component
from tnet.options import AnyCase, NonNegative, options

# Sigmoid has a slope of 1/4, and ReLU drops half the variance.
_GAINS = {"sigmoid": 4.0, "relu": 2**0.5}


@options
class Initial:
    weights: Annotated[Literal["auto", "normal", "uniform", "zeros"], AnyCase] = "auto"
    scale: NonNegative | None = None
    per_input: bool = False
    bias: Annotated[
        tuple[float, float], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v))
    ] = (0.0, 0.0)

    def draw_weights(
        self,
        random: np.random.Generator,
        out: NDArray[np.float32],
        fans: int,
        above: Component | None,
    ) -> None:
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


Init = Annotated[Initial, BeforeValidator(lambda v: {"weights": v} if isinstance(v, str) else v)]
