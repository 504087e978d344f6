"""The buffers of one batch shape, and the ops of a step over them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Cursor, Rows, Targets
from tnet.backends.ranks import ALONE
from tnet.components.base import Component, Memory, Step, total_reach
from tnet.components.columns import Gather
from tnet.components.embedding import Embedding
from tnet.components.linear import Linear
from tnet.components.normalize import ShiftScale
from tnet.components.rbm import Rbm
from tnet.components.softmax import LogSoftmax, Softmax
from tnet.components.splice import Splice
from tnet.engine.contrastive import contrast
from tnet.engine.fusion import FrontEnd, Stage, fuse, leaves_bias, split_front_end
from tnet.engine.sampled import learn_from_samples
from tnet.engine.sgd import Sgd
from tnet.engine.weights import Weights
from tnet.network import Network

Objective = Literal["xent", "mse", "rbm"]
FAR_OUTSIDE = 1 << 60  # a frame so far away that no context reaches back into the corpus


@dataclass(frozen=True)
class Frames:
    """Unspliced frames on the device."""

    features: Array
    reach: Array
    targets: Targets | None
    offsets: NDArray[np.int64]  # on the host


def _working(layers: Sequence[Component], training: bool) -> list[Component]:
    return [layer for layer in layers if not layer.is_identity(training)]


def carried_context(network: Network) -> tuple[int, int]:
    """The frames that each chunk must carry on either side, for splices that gathering does not cover."""
    layers = _working(network.layers, training=True)
    return total_reach(layers[len(split_front_end(layers).layers) :])


class Plan:
    """A batch is `chunks` runs of `length` frames, which may cross from one utterance to the next.

    Each run is widened by the context that the splices need, and each splice uses its share up. With `sgd`
    the plan trains. Plans that are given the same `carried` continue each other's recurrent state.
    A `split` plan works only this rank's part of the chunks.
    """

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        shape: tuple[int, int],
        steps: int,
        objective: Objective | None = None,
        sgd: Sgd | None = None,
        *,
        fused: bool = True,
        carried: dict[int, dict[str, Array]] | None = None,
        split: bool = False,
    ) -> None:
        self.ops = ops = weights.ops
        self._network, self._frames, self._sgd = network, frames, sgd
        self._softmax = network.softmax if objective == "xent" else None
        self._sampled = bool(sgd and sgd.rule.samples)
        self._rbm = network.layers[-1] if objective == "rbm" else None
        in_objective = 2 if self._sampled else 1 if self._softmax or self._rbm else 0
        layers = _working(network.layers[: len(network.layers) - in_objective], training=sgd is not None)
        self.front_end = split_front_end(layers) if fused else FrontEnd()
        layers = layers[len(self.front_end.layers) :]
        self.stages = (
            fuse(layers, bool(self._softmax) and not self._sampled) if fused else list(map(Stage, layers))
        )
        self._context = total_reach(layers)

        self._ranks = ranks = ops.ranks if split else ALONE
        chunks, length, listed = -(-shape[0] // ranks.size), shape[1], network.memory > Memory.NONE
        rows = Rows(ops.zeros((chunks, length + sum(self._context)), np.int64), frames.reach)
        self.cursor = Cursor(
            step=ops.zeros((1,), np.int64),
            starts=ops.zeros((steps * (rows.count if listed else chunks),), np.int64),
            rates=ops.zeros((steps,), ops.master_dtype),
            rate=ops.zeros((1,), ops.master_dtype),
            key=ops.zeros((1,), np.int64),
            listed=listed,
            part=ranks.rank,
        )
        carried = defaultdict(dict) if carried is None else carried
        last_width = network.layers[-in_objective].input_width if in_objective else network.output_width
        share = min(1, shape[0] * length / sgd.rule.frames) if sgd else 1
        share *= chunks * ranks.size / shape[0]  # the rows that even out the ranks' parts count for nothing
        self.steps: list[Step] = []
        self.values: list[Array] = []
        for index, stage in enumerate([*self.stages, None]):
            self.steps.append(
                Step(
                    ops,
                    rows,
                    weights.buffers,
                    self.cursor,
                    sgd is not None,
                    index,
                    share,
                    length,
                    carried[index],
                    parts=ranks.size if sgd and sgd.exchanges else 1,
                )
            )
            width = stage.layer.input_width if stage else last_width
            self.values.append(
                ops.zeros((rows.count, width), ops.master_dtype if self._exact(index) else ops.dtype)
            )
            rows = rows.without_context(*total_reach(stage.layers if stage else []))
        self.output = self.values[-1]

    def _exact(self, index: int) -> bool:
        """Ids, logits and outputs keep full precision, and so do features on their way to be normalised."""
        layers = [stage.layer for stage in self.stages]
        if index == len(layers):
            return not (self._sampled or self._rbm)
        fixed = takewhile(
            lambda each: isinstance(each, Splice | Gather | ShiftScale) and not each.rate_factor, layers
        )
        return (
            isinstance(layers[index], Softmax | LogSoftmax)
            or any(isinstance(each, Embedding) for each in layers[index:])
            or any(isinstance(each, ShiftScale) for each in list(fixed)[index:])
        )

    def describe(self) -> list[str]:
        """A line for each stage, with a plus between layers that share one pass."""
        names = dict(zip(self._network.layers, self._network.names, strict=True))
        lines = [["gather", *(names[layer] for layer in self.front_end.layers)]]
        handed_on: list[str] = []
        for stage in self.stages:
            lines.append([*handed_on, *(names[layer] for layer in stage.layers)])
            handed_on = [f"bias of {names[stage.layer]}"] if leaves_bias(stage) else []
        handed_on = [f"samples of {self._network.names[-2]}"] if self._sampled else handed_on
        if last := self._softmax or self._rbm:
            lines.append(
                [*handed_on, names[last], "contrastive divergence" if self._rbm else "cross-entropy"]
            )
        else:
            lines.append(["squared error"])
        return [" + ".join(line) for line in lines]

    def rewind(
        self, table: NDArray[np.int64], rates: NDArray[np.float64] | None = None, key: int = 0, taken: int = 0
    ) -> None:
        """Prepare a pass. `table` has each chunk's first output frame; for a network with a memory it has
        every output frame, or -1, in the shape (steps, chunks, length). The first `taken` steps are left out.
        """
        if self._ranks.size > 1:
            table = self._own_part(table)
        self._begin(
            self._with_context(table).ravel() if self.cursor.listed else table.ravel() - self._context[0],
            key,
            taken,
        )
        if rates is not None:
            self.ops.write(rates, self.cursor.rates[: len(rates)])

    def _own_part(self, table: NDArray[np.int64]) -> NDArray[np.int64]:
        chunks = self.steps[0].rows.frames.shape[0]
        own = table[:, self._ranks.rank * chunks :][:, :chunks]
        part = np.full((len(table), chunks, *table.shape[2:]), -1 if self.cursor.listed else FAR_OUTSIDE)
        part[:, : own.shape[1]] = own
        return part

    def continue_from(self, frame: int) -> None:
        """Prepare one step of one chunk, whose context is the frames around it."""
        count = self.steps[0].rows.count if self.cursor.listed else 1
        self._begin(frame - self._context[0] + np.arange(count), 0)

    def _begin(self, starts: NDArray[np.int64], key: int, taken: int = 0) -> None:
        self.ops.write(np.array([taken - 1]), self.cursor.step)
        self.ops.write(np.array([key]), self.cursor.key)
        self.ops.write(starts, self.cursor.starts[: len(starts)])

    def _with_context(self, table: NDArray[np.int64]) -> NDArray[np.int64]:
        _, chunks, length = table.shape
        if self._network.memory is Memory.WHOLE:
            return np.pad(table, ((0, 0), (0, 0), self._context), constant_values=-1)
        streams = np.pad(
            table.swapaxes(0, 1).reshape(chunks, -1), ((0, 0), self._context), constant_values=-1
        )
        return sliding_window_view(streams, length + sum(self._context), axis=1)[:, ::length].swapaxes(0, 1)

    def forward(self) -> None:
        first, (splice, shift_scale) = self.steps[0], (self.front_end.splice, self.front_end.shift_scale)
        shift, scale = shift_scale.vectors(first) if shift_scale else (None, None)
        offsets = splice.times if splice else [0]
        self.ops.advance(self.cursor)
        self.ops.gather(self._frames.features, self.cursor, first.rows, offsets, shift, scale, self.values[0])
        for index, stage in enumerate(self.stages):
            stage.forward(self.steps[index], *self.values[index : index + 2])

    def score(self, totals: Array) -> None:
        """Run forward and add the results to `totals`; a plan that trains learns from them too."""
        self.forward()
        step, targets, sgd, network = self.steps[-1], self._frames.targets, self._sgd, self._network
        if isinstance(self._rbm, Rbm):
            contrast(self._rbm, step, self.output, totals, sgd)
            return
        assert targets is not None
        if sgd and self._sampled:
            layer = network.layers[-2]
            assert isinstance(layer, Linear) and network.priors is not None
            self.backward(
                learn_from_samples(layer, network.priors, step, self.output, targets, totals, sgd), sgd
            )
            return
        dy = self.ops.zeros(self.output.shape) if sgd else None
        if self._softmax:
            last = self.stages[-1] if self.stages else None
            bias = last.bias(step) if leaves_bias(last) else None
            self.ops.cross_entropy(self.output, bias, self._softmax.blocks, step.rows, targets, totals, dy)
        else:
            self.ops.squared_error(self.output, step.rows, targets, totals, dy)
        if sgd:
            self.backward(dy, sgd)

    def backward(self, dy: Array, sgd: Sgd) -> None:
        """Learn from `dy`, the derivative at `output`."""
        learning = [index for index, stage in enumerate(self.stages) if stage.layer.rate_factor]
        lowest = min(learning, default=len(self.stages))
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
