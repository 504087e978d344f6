"""Grouping layers into stages that share one pass over memory and one output buffer."""

from collections.abc import Sequence
from dataclasses import dataclass

from tnet.backends.ops import Array
from tnet.components.activations import Activation
from tnet.components.base import Component, Step
from tnet.components.linear import Affine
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
    match layers:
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
        """The derivative at the output of `layer`, given that at the stage's output. It may reuse `dy`."""
        return dy


class ActivatedProduct(Stage):
    def __init__(self, affine: Affine, activation: Activation) -> None:
        super().__init__(affine, activation)
        self._affine, self._function = affine, activation.function

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._affine.multiply(step, x, y)
        step.ops.activate(self._function, y, step[self._affine.bias].value, y)

    def error(self, step: Step, y: Array, dy: Array) -> Array:
        step.ops.activation_gradient(self._function, y, dy, dy)
        return dy


class Logits(Stage):
    """The last product, whose bias the cross-entropy kernel adds."""

    def __init__(self, affine: Affine) -> None:
        super().__init__(affine)
        self.affine = affine

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self.affine.multiply(step, x, y)


def fuse(layers: Sequence[Component], feeds_cross_entropy: bool) -> list[Stage]:
    stages: list[Stage] = []
    while layers:
        match layers:
            case [Affine() as affine, Activation() as activation, *_]:
                stages.append(ActivatedProduct(affine, activation))
            case [Affine() as affine] if feeds_cross_entropy:
                stages.append(Logits(affine))
            case _:
                stages.append(Stage(layers[0]))
        layers = layers[len(stages[-1].layers) :]
    return stages
