"""Compares a component's derivatives with finite differences."""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.base import Component, Parameter
from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.corpus.frames import host_targets, place
from tnet.engine.batching import Batching
from tnet.engine.objectives.squared_error import SquaredError
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.loop.runner import Runner

Matrix = NDArray[np.float64]
_FRAMES = 11
#: A long step meets curvature and kinks, and a short one drowns in float32's rounding, so one must agree.
_STEPS = (1e-2, 3e-3, 1e-3, 3e-4)
_RANDOM_DIRECTIONS = 4
_TOLERANCE = 0.01  # of the gradient's length


def _behind_its_input(layer: Component, width: int, random: np.random.Generator) -> Network:
    """Return a network of a linear layer and a random copy of `layer`.

    On one-hot frames, the first layer's weights are the input of `layer`, and their gradient is its dx.
    """
    source, layer = Linear(units=width).connect(_FRAMES), copy.deepcopy(layer).connect(width)
    source.weights.value[...] = random.normal(size=source.weights.value.shape)
    layer.initialize(random, None)
    # First values such as 0 and 1 would hide a missing term or factor.
    for parameter in layer.learning():
        parameter.value += random.normal(0, 0.5 * (parameter.value.std() or 1), parameter.value.shape)
    return Network([source, layer])


def _disagreement(
    parameter: Parameter, gradient: Matrix, run: Callable[[], Matrix], dy: Matrix, random: np.random.Generator
) -> tuple[float, float] | None:
    """Return the claimed and the measured slope of the loss in a direction where they differ, if any."""
    start, length = parameter.value.copy(), float(np.linalg.norm(gradient))
    rounding = 4 * float(np.finfo(np.float32).eps * np.linalg.norm(run() * dy)) / max(_STEPS)

    def slope(direction: Matrix, step: float) -> float:
        ends = []
        for distance in (step, -step):
            parameter.value[...] = start + distance * direction
            ends.append(run())
        parameter.value[...] = start
        return float(np.vdot(ends[0] - ends[1], dy)) / (2 * step)

    # Each direction weighs every element. The gradient's own is the most sensitive to a wrong factor.
    for direction in (gradient / (length or 1), *random.normal(size=(_RANDOM_DIRECTIONS, *start.shape))):
        claimed, slopes = float(np.vdot(gradient, direction)), [slope(direction, step) for step in _STEPS]
        if not any(abs(measured - claimed) <= _TOLERANCE * length + rounding for measured in slopes):
            return claimed, slopes[1]
    return None


def check(layer: Component, input_width: int, ops: Ops) -> None:
    """Raise an error if a layer's `backward` or `gradients` disagrees with its `forward`."""
    random = np.random.default_rng(0)
    network = _behind_its_input(layer, input_width, random)
    source, layer = network.layers
    columns = {"features": np.eye(_FRAMES), "targets": random.normal(size=(_FRAMES, layer.output_width))}
    data = FrameBatch("random data", columns, offsets_of([_FRAMES]), ["random"])
    weights, frames = Weights(ops, network), place(ops, data, host_targets(data, [layer.output_width]))
    timing = network.timing
    batching, kept = Batching.of(network, (1, timing.strides(_FRAMES))), timing.kept(data.offsets)
    runner = Runner(network, weights, frames, SquaredError(), batching, Sgd(weights, Rule(1)), fused=False)

    def run() -> Matrix:
        """Return the output of a training step at the rate 0."""
        weights.push()
        for _ in runner.start(batching.arrange(data.offsets)):
            pass
        return np.array(ops.read(runner.replayer.plans[0][0].output), np.float64)[: len(kept)]

    y = run()
    if not (np.isfinite(y).all() and np.array_equal(y, run())):
        raise TnetError(f"{layer.kind}: it gives NaN or infinity, or another output in each step; correct it")
    checked = {"`backward` gives a wrong derivative of the input": source.parameters["weights"]} | {
        f"`gradients` gives a wrong gradient of '{name}'": parameter
        for name, parameter in layer.parameters.items()
        if parameter in layer.learning()
    }
    # They are those of the second step, so that a buffer that is added to and never cleared shows.
    gradients = [
        np.array(ops.read(weights.buffers[parameter].gradient), np.float64) for parameter in checked.values()
    ]
    complaints, dy = [], y - columns["targets"][kept]
    for (complaint, parameter), gradient in zip(checked.items(), gradients, strict=True):
        slopes = _disagreement(parameter, gradient, run, dy, random)
        if slopes:
            complaints.append(
                f"{complaint} (a slope of {slopes[0]:.4g} where finite differences give {slopes[1]:.4g})"
            )
    if complaints:
        raise TnetError(f"{layer.kind}: {', and '.join(complaints)}")
