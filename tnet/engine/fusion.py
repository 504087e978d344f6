"""Grouping layers into stages that share one pass over memory and one output buffer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeGuard

from tnet.backends.arguments import Array
from tnet.components.activations import Activation, Relu
from tnet.components.base import Biased, Component, Step
from tnet.components.images import MaxPool
from tnet.components.normalize import ShiftScale
from tnet.components.splice import Splice


@dataclass(frozen=True)
class FrontEnd:
    """The first layers, as far as gathering a batch can do their work."""

    splice: Splice | None = None
    shift_scale: ShiftScale | None = None

    @property
    def layers(self) -> list[Component]:
        return [layer for layer in (self.splice, self.shift_scale) if layer]


def split_front_end(layers: Sequence[Component]) -> FrontEnd:
    # Shifting and scaling columns commutes with splicing, so either order will do.
    match list(takewhile(lambda layer: not layer.rate_factor, layers)):
        case [Splice() as splice, ShiftScale() as affine, *_] | [
            ShiftScale() as affine,
            Splice() as splice,
            *_,
        ]:
            return FrontEnd(splice, affine)
        case [Splice() as splice, *_]:
            return FrontEnd(splice)
        case [ShiftScale() as affine, *_]:
            return FrontEnd(None, affine)
    return FrontEnd()


class Stage:
    """One layer on its own. Fused stages add layers without parameters after `layer`."""

    def __init__(self, layer: Component, *fused: Component) -> None:
        self.layer, self.layers = layer, [layer, *fused]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self.layer.forward(step, x, y)

    def error(self, step: Step, y: Array, dy: Array) -> Array:
        """The derivative that `backward` and the layer's gradients start from. It may reuse `dy`."""
        return dy

    def backward(self, step: Step, x: Array, y: Array, error: Array, dx: Array) -> None:
        self.layer.backward(step, x, y, error, dx)


class BareProduct(Stage):
    """A layer whose bias is added by the next kernel: a rectified pooling, or the cross-entropy."""

    def __init__(self, biased: Biased, *fused: Component) -> None:
        super().__init__(biased, *fused)
        self._biased = biased

    def bias(self, step: Step) -> Array:
        return step[self._biased.bias].value

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._biased.multiply(step, x, y)


class ActivatedProduct(BareProduct):
    def __init__(self, biased: Biased, activation: Activation) -> None:
        super().__init__(biased, activation)
        self._function = activation.function

    def forward(self, step: Step, x: Array, y: Array) -> None:
        super().forward(step, x, y)
        step.ops.activate(self._function, y, self.bias(step), y)

    def error(self, step: Step, y: Array, dy: Array) -> Array:
        step.ops.activation_gradient(self._function, y, dy, dy)
        return dy


class RectifiedPool(Stage):
    def __init__(self, relu: Relu, pool: MaxPool, below: BareProduct | None) -> None:
        super().__init__(relu, pool)
        self._pooling, self._below = replace(pool.pooling, rectified=True), below

    def _bias(self, step: Step) -> Array | None:
        return self._below and self._below.bias(step)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.pool(x, self._pooling, self._bias(step), y)

    def backward(self, step: Step, x: Array, y: Array, error: Array, dx: Array) -> None:
        step.ops.pool_gradient(x, y, error, self._pooling, self._bias(step), dx)


def leaves_bias(stage: Stage | None) -> TypeGuard[BareProduct]:
    return type(stage) is BareProduct


def fuse(layers: Sequence[Component], feeds_cross_entropy: bool) -> list[Stage]:
    stages: list[Stage] = []
    while layers:
        match layers:
            case [Biased() as biased, Relu(), MaxPool(divides_overlaps=False), *_]:
                stages.append(BareProduct(biased))
            case [Relu() as relu, MaxPool(divides_overlaps=False) as pool, *_]:
                below = stages[-1] if stages else None
                stages.append(RectifiedPool(relu, pool, below if leaves_bias(below) else None))
            case [Biased() as biased, Activation() as activation, *_]:
                stages.append(ActivatedProduct(biased, activation))
            case [Biased() as biased] if feeds_cross_entropy:
                stages.append(BareProduct(biased))
            case _:
                stages.append(Stage(layers[0]))
        layers = layers[len(stages[-1].layers) :]
    return stages
