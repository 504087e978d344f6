"""Groups layers into stages that share one pass over memory and one output buffer."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from tnet.backends.arguments import Array
from tnet.backends.functions import FUNCTIONS
from tnet.components.activations import Activation, Relu
from tnet.components.base import Biased, Component, Nesting, Step, walk
from tnet.components.execution.guarded import guarded, guarded_step, is_plugin
from tnet.components.images import MaxPool
from tnet.components.linear import Linear
from tnet.components.normalize import ShiftScale
from tnet.components.norms.batch_norm import BatchNorm
from tnet.components.sequence.edges import UnclampedSplice
from tnet.components.splice import Splice, Subsample


class Stage:
    """Runs one layer. Its subclasses also run some following layers, which have no parameters that learn."""

    writes_all = True  # of y and dx, so that they may be scratch space

    def __init__(self, layer: Component, *fused: Component) -> None:
        self.layer, self.layers = layer, [layer, *fused]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self.layer.forward(step, x, y)

    def error(self, step: Step, y: Array, dy: Array, overwrite: bool) -> Array:
        """Return the derivative that `backward` and `gradients` start from, in `dy` if `overwrite` allows."""
        return dy

    def backward(self, step: Step, x: Array, y: Array, error: Array, dx: Array) -> None:
        self.layer.backward(step, x, y, error, dx)

    def gradients(self, step: Step, x: Array, error: Array) -> None:
        self.layer.gradients(step, x, error)


class PluginStage(Stage):
    """Runs a component from outside tnet, with buffers that refuse anything but ops."""

    writes_all = False

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self.layer.forward(guarded_step(step, self.layer), guarded(x), guarded(y))

    def backward(self, step: Step, x: Array, y: Array, error: Array, dx: Array) -> None:
        self.layer.backward(guarded_step(step, self.layer), *map(guarded, (x, y, error, dx)))

    def gradients(self, step: Step, x: Array, error: Array) -> None:
        self.layer.gradients(guarded_step(step, self.layer), guarded(x), guarded(error))


class StridedSplice(Stage):
    """Runs a splice and the subsampling above it, and computes only the rows that are kept."""

    def __init__(self, splice: Splice, subsample: Subsample) -> None:
        super().__init__(splice, subsample)
        self._splice, self._stride = splice, subsample.factor

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.splice(x, self._splice.rows(step), self._splice.times, y, self._stride)

    def backward(self, step: Step, x: Array, y: Array, error: Array, dx: Array) -> None:
        step.ops.splice_gradient(error, self._splice.rows(step), self._splice.times, dx, self._stride)


class BareProduct(Stage):
    """Runs a layer without its bias, which the next kernel adds: a rectified pooling or the cross-entropy."""

    def __init__(self, biased: Biased, *fused: Component) -> None:
        super().__init__(biased, *fused)
        self._biased = biased

    def bias(self, step: Step) -> Array:
        return step[self._biased.bias].value

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self._biased.multiply(step, x, y)


class ActivatedProduct(BareProduct):
    """Runs a layer, and then adds its bias and applies the activation in one pass."""

    def __init__(self, biased: Biased, activation: Activation) -> None:
        super().__init__(biased, activation)
        self._function = activation.function

    def forward(self, step: Step, x: Array, y: Array) -> None:
        kept = step.backward and FUNCTIONS[self._function].needs_input
        product = step.saved["product"] = step.scratch(y.shape, y.dtype) if kept else y
        super().forward(step, x, product)
        step.ops.activate(self._function, product, self.bias(step), y)

    def error(self, step: Step, y: Array, dy: Array, overwrite: bool) -> Array:
        error, product = dy if overwrite else step.scratch(dy.shape, dy.dtype), step.saved["product"]
        step.ops.activation_gradient(
            self._function, product, dy, error, None if product is y else self.bias(step)
        )
        return error


class NormalizedProduct(ActivatedProduct):
    """Also applies a fixed normalisation above the activation, in the same buffer.

    It has no backward pass.
    """

    def __init__(self, biased: Biased, activation: Activation, normalization: ShiftScale) -> None:
        super().__init__(biased, activation)
        self.layers.append(normalization)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        super().forward(step, x, y)
        self.layers[-1].forward(step, y, y)


class ShiftedProducts(Stage):
    """Runs a splice and a linear layer as one product for each offset, so that no frames are copied.

    It takes one chunk, and has no backward pass.
    """

    def __init__(self, splice: UnclampedSplice, linear: Linear) -> None:
        super().__init__(splice, linear)
        self._splice, self._linear = splice, linear

    def forward(self, step: Step, x: Array, y: Array) -> None:
        weights, width = step[self._linear.weights].operand, x.shape[1]
        for index, time in enumerate(self._splice.times):
            rows = x[self._splice.context_frames[0] + time :][: y.shape[0]]
            step.ops.matmul(rows, weights[:, index * width : (index + 1) * width].mT, y, float(index > 0))
        step.ops.activate("identity", y, step[self._linear.bias].value, y)


class RectifiedPool(Stage):
    """Runs a ReLU and max pooling in one pass, with the bias of the layer below if that left it out."""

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
    """Tell whether a stage leaves its bias for the next kernel to add."""
    return type(stage) is BareProduct


def _row_by_row(layer: Component, training: bool) -> bool:
    """Tell whether each output row depends on its own input row alone."""
    mixes = any(isinstance(inner, BatchNorm) and training and inner.rate_factor for inner in walk([layer]))
    return not (
        mixes
        or layer.memory
        or any(layer.context_frames)
        or layer.gap
        or layer.stride > 1
        or is_plugin(layer)
    )


def after_subsampling(layer: Component, factor: int, training: bool) -> Component | None:
    """Return what `layer` becomes when a `subsample` moves from above it to below it; None if it cannot."""
    if _row_by_row(layer, training):
        return layer
    if not isinstance(layer, Nesting):
        return layer.after_subsampling(factor)
    chains = [[after_subsampling(inner, factor, training) for inner in chain] for chain in layer.chains]
    if is_plugin(layer) or not all(map(all, chains)):
        return None
    moved = copy.copy(layer)  # with the same parameters
    moved.chains = [list(filter(None, chain)) for chain in chains]
    return moved


def subsampled_early(layers: Sequence[Component], training: bool) -> list[Component]:
    """Move each `subsample` as low as it can go without changing the result, so fewer rows are computed."""
    moved: list[Component] = []
    for layer in layers:
        passed: list[Component] = []
        while isinstance(layer, Subsample) and moved:
            replacement = after_subsampling(moved[-1], layer.factor, training)
            if replacement is None:
                break
            passed.insert(0, replacement)
            moved.pop()
        moved += [layer, *passed]
    return moved


def unfused(layer: Component) -> Stage:
    """Return the stage that runs one layer by itself."""
    return PluginStage(layer) if is_plugin(layer) else Stage(layer)


def fuse(layers: Sequence[Component], feeds_bias: bool, streaming: bool = False) -> list[Stage]:
    """Group the layers into stages.

    `feeds_bias` says that the kernel after the last stage can add a bias. `streaming` says that one chunk
    goes forwards only, on a device with `cheap_calls`.
    """
    stages: list[Stage] = []
    done = 0
    while done < len(layers):
        match layers[done : done + 3]:
            case [Biased() as biased, Relu(), MaxPool(divides_overlaps=False)]:
                stages.append(BareProduct(biased))
            case [Relu() as relu, MaxPool(divides_overlaps=False) as pool, *_]:
                below = stages[-1] if stages else None
                stages.append(RectifiedPool(relu, pool, below if leaves_bias(below) else None))
            case [Biased() as biased, Activation() as activation, ShiftScale() as normalization] if streaming:
                stages.append(NormalizedProduct(biased, activation, normalization))
            case [Biased() as biased, Activation() as activation, *_]:
                stages.append(ActivatedProduct(biased, activation))
            case [Biased() as biased] if feeds_bias:
                stages.append(BareProduct(biased))
            case [Splice() as splice, Subsample() as subsample, *_]:
                stages.append(StridedSplice(splice, subsample))
            case [UnclampedSplice() as splice, Linear(kind="linear") as linear, UnclampedSplice()] if (
                streaming
            ):
                stages.append(ShiftedProducts(splice, linear))  # the narrow half of a factorised layer
            case _:
                stages.append(unfused(layers[done]))
        done += len(stages[-1].layers)
    return stages
