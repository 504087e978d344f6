"""The buffers of one batch shape, and the ops of a step over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tnet.backends.ops import Array, Cursor, Rows, Targets
from tnet.components.base import Component, Step
from tnet.components.softmax import LogSoftmax, Softmax
from tnet.engine.fusion import FrontEnd, Stage, fuse, leaves_bias, split_front_end
from tnet.engine.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.network import Network

Objective = Literal["xent", "mse"]


@dataclass(frozen=True)
class Frames:
    """Unspliced frames on the device."""

    features: Array
    reach: Array
    targets: Targets | None = None


def total_reach(layers: Sequence[Component]) -> tuple[int, int]:
    return sum(layer.reach[0] for layer in layers), sum(layer.reach[1] for layer in layers)


def _working(layers: Sequence[Component], training: bool) -> list[Component]:
    return [layer for layer in layers if not layer.is_identity(training)]


def carried_context(network: Network) -> tuple[int, int]:
    """The frames that each chunk must carry on either side, for splices that gathering does not cover."""
    layers = _working(network.layers, training=True)
    return total_reach(layers[len(split_front_end(layers).layers) :])


class Plan:
    """A batch is `chunks` runs of `length` frames, which may cross from one utterance to the next.

    Each run is widened by the context that the splices need, and each splice uses its share up.
    """

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        shape: tuple[int, int],
        steps: int,
        objective: Objective | None = None,
        *,
        training: bool = False,
        fused: bool = True,
    ) -> None:
        self.ops = ops = weights.ops
        self._frames, self._softmax = frames, network.softmax if objective == "xent" else None
        self._network = network
        layers = _working(network.layers[:-1] if self._softmax else network.layers, training)
        self.front_end = split_front_end(layers) if fused else FrontEnd()
        layers = layers[len(self.front_end.layers) :]
        self.stages = fuse(layers, self._softmax is not None) if fused else list(map(Stage, layers))
        self._left, right = total_reach(layers)

        chunks, length = shape
        self.cursor = Cursor(
            step=ops.zeros((1,), np.int64),
            starts=ops.zeros((steps * chunks,), np.int64),
            rates=ops.zeros((steps,), ops.master_dtype),
            rate=ops.zeros((1,), ops.master_dtype),
            key=ops.zeros((1,), np.int64),
        )
        rows = Rows(ops.zeros((chunks, self._left + length + right), np.int64), frames.reach)
        self.steps: list[Step] = []
        self.values: list[Array] = []
        for stage in [*self.stages, None]:
            # Outputs and logits keep full precision.
            exact = stage is None or isinstance(stage.layer, Softmax | LogSoftmax)
            width = stage.layer.input_width if stage else network.output_width
            self.steps.append(Step(ops, rows, weights.buffers, self.cursor, training, len(self.steps)))
            self.values.append(ops.zeros((rows.count, width), ops.master_dtype if exact else ops.dtype))
            rows = rows.without_context(*total_reach(stage.layers if stage else []))
        self.output = self.values[-1]

    def describe(self) -> list[str]:
        """A line for each stage, with a plus between layers that share one pass."""
        names = dict(zip(self._network.layers, self._network.names, strict=True))
        lines = [["gather", *(names[layer] for layer in self.front_end.layers)]]
        handed_on: list[str] = []
        for stage in self.stages:
            lines.append([*handed_on, *(names[layer] for layer in stage.layers)])
            handed_on = [f"bias of {names[stage.layer]}"] if leaves_bias(stage) else []
        lines.append(
            [*handed_on, names[self._softmax], "cross-entropy"] if self._softmax else ["squared error"]
        )
        return [" + ".join(line) for line in lines]

    def rewind(self, starts: np.ndarray, rates: np.ndarray | None = None, key: int = 0) -> None:
        """Prepare a pass over the chunks whose first output frames are `starts`."""
        self.ops.write(np.array([-1]), self.cursor.step)
        self.ops.write(starts - self._left, self.cursor.starts)
        self.ops.write(np.array([key]), self.cursor.key)
        if rates is not None:
            self.ops.write(rates, self.cursor.rates)

    def forward(self) -> None:
        first, (splice, shift_scale) = self.steps[0], (self.front_end.splice, self.front_end.shift_scale)
        shift, scale = shift_scale.vectors(first) if shift_scale else (None, None)
        offsets = splice.times if splice else [0]
        self.ops.advance(self.cursor)
        self.ops.gather(self._frames.features, self.cursor, first.rows, offsets, shift, scale, self.values[0])
        for index, stage in enumerate(self.stages):
            stage.forward(self.steps[index], *self.values[index : index + 2])

    def score(self, totals: Array, sgd: Sgd | None = None) -> None:
        """Run forward and add the results to `totals`; with `sgd`, learn from them too."""
        self.forward()
        step, targets = self.steps[-1], self._frames.targets
        assert targets is not None
        dy = self.ops.zeros(self.output.shape) if sgd else None
        if self._softmax:
            last = self.stages[-1] if self.stages else None
            bias = last.bias(step) if leaves_bias(last) else None
            self.ops.cross_entropy(self.output, bias, self._softmax.blocks, step.rows, targets, totals, dy)
        else:
            self.ops.squared_error(self.output, step.rows, targets, totals, dy)
        if sgd:
            self._backward(dy, sgd)

    def _backward(self, dy: Array, sgd: Sgd) -> None:
        lowest = min(index for index, stage in enumerate(self.stages) if stage.layer.rate_factor)
        for index in reversed(range(lowest, len(self.stages))):
            stage, step, (x, y) = self.stages[index], self.steps[index], self.values[index : index + 2]
            error = stage.error(step, y, dy)
            if index > lowest:
                # A buffer of its own, because the work set aside may read `error` until the step ends.
                dy = self.ops.zeros(x.shape)
                stage.backward(step, x, y, error, dy)
            if stage.layer.rate_factor:
                with sgd.learning(stage.layer, self.cursor.rate):
                    stage.layer.gradients(step, x, error)
        sgd.finish(self.cursor.rate)
