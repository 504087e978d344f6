"""Lays out the buffers for one batch shape, and records the ops of a step over them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Array, Cursor, Rows, Targets
from tnet.backends.ops.graphs import Graphs
from tnet.backends.ranks import ALONE
from tnet.components.base import Memory, Step
from tnet.components.execution.chain import Chain
from tnet.components.execution.fusion import leaves_bias
from tnet.components.network import Network
from tnet.components.sequence.edges import check_edges, layers_beyond_edges
from tnet.components.timing import Timing
from tnet.engine.front_end import FrontEnd, split_front_end
from tnet.engine.optimizers.base import Optimizer
from tnet.engine.weights import Weights

FAR_OUTSIDE = 1 << 60  # a frame so far away that no context reaches back into the data set


@dataclass(frozen=True)
class Transcribed:
    """Holds the transcripts of the utterances on the device, and the network's best units for them."""

    graphs: Graphs
    most_states: int  # of one graph
    owners: Array  # int32 (frames,): the graph of each frame's utterance, or -1
    guesses: Array  # int32 (frames,): each step writes the best unit of the frames that have an output
    aligned_weight: Array  # float32 (1,): of the second loss in this epoch


@dataclass(frozen=True)
class Frames:
    """Holds unspliced frames on the device."""

    features: Array
    reach: Array  # for each frame, how many frames of its utterance lie before and after it; see `Rows`
    targets: Targets | None
    offsets: NDArray[np.int64]  # on the host
    transcribed: Transcribed | None = None


@dataclass(frozen=True)
class Top:
    """Says what an objective takes over from the top of the network."""

    layers: int = 0
    bias: bool = False  # of the product below those
    exact: bool = True  # it reads full precision


class Plan:
    """Records a network's step for batches of one shape: a number of chunks, and the outputs in each.

    A chunk may cross from one utterance to the next. It is widened by the context that the splices need, and
    each splice uses its share up; but if the chunks are `whole` utterances, only unclamped splices need any.
    With an optimiser the plan trains. Plans that are given the same `carried` continue each other's recurrent
    state. A `split` plan computes only this rank's chunks.
    """

    def __init__(
        self,
        network: Network,
        weights: Weights,
        frames: Frames,
        shape: tuple[int, int],
        steps: int,
        arena: Arena | None = None,
        *,
        top: Top = Top(),
        optimizer: Optimizer | None = None,
        whole: bool = False,
        fused: bool = True,
        carried: dict[str, Any] | None = None,
        split: bool = False,
    ) -> None:
        self.ops = ops = weights.ops
        check_edges(network.layers, network.names)
        self.network, self.frames, self.optimizer, self._top = network, frames, optimizer, top
        layers, training = network.layers[: len(network.layers) - top.layers], optimizer is not None
        self.front_end, layers = split_front_end(layers, training) if fused else (FrontEnd(), layers)
        timing, self._stride = Timing.of(layers), self.front_end.stride
        self._memory = Memory.WHOLE if whole else network.memory
        #: In frames, whereas `timing` counts the rows that are gathered.
        left, right = Timing.of(layers[: layers_beyond_edges(layers)] if whole else layers).context
        self._context, self._gap = (left * self._stride, right * self._stride), timing.gap

        ranks = ops.ranks if split else ALONE
        chunks, length = len(ranks.part(shape[0])), shape[1] * timing.stride
        listed = bool(self._memory) or timing.stride * self._stride > 1 or bool(timing.gap)
        frame_of_row = ops.zeros((chunks, length + sum(self._context) // self._stride), np.int64)
        rows = Rows(frame_of_row, frames.reach, self._stride, whole and not layers_beyond_edges(layers))
        self.cursor = Cursor(
            step=ops.zeros((1,), np.int64),
            starts=ops.zeros((steps * (rows.count if listed else chunks),), np.int64),
            rates=ops.zeros((steps,), ops.master_dtype),
            rate=ops.zeros((1,), ops.master_dtype),
            key=ops.zeros((1,), np.int64),
            listed=listed,
            part=ranks.rank,
        )
        share = min(1, shape[0] * shape[1] / optimizer.rule.frames) if optimizer else 1
        share *= chunks * ranks.size / shape[0]  # the rows that even out the ranks' parts count for nothing
        first = Step(
            ops,
            rows,
            weights.buffers,
            self.cursor,
            training,
            arena or Arena(ops),
            0,
            share,
            length,
            {} if carried is None else carried,
            parts=ranks.size if optimizer and optimizer.exchanges else 1,
            fused=fused,
            backward=training,
            learning=partial(optimizer.learning, rate=self.cursor.rate) if optimizer else None,
        )
        self.chain = Chain(layers, first, feeds_bias=top.bias, whole=whole)
        self.steps = self.chain.steps

    def describe(self, top: list[str]) -> list[str]:
        """Return a line for each stage, with a plus between layers that share one pass.

        `top` ends the last.
        """
        names = dict(zip(self.network.layers, self.network.names, strict=True))
        lines = [["gather", *(names[layer] for layer in self.front_end.layers)]]
        handed_on: list[str] = []
        for stage in self.chain.stages:
            lines.append(
                [*handed_on, *(names.get(layer, layer.name or layer.kind) for layer in stage.layers)]
            )
            handed_on = [f"bias of {names[stage.layer]}"] if leaves_bias(stage) else []
        return [" + ".join(line) for line in [*lines, [*handed_on, *top]]]

    def rewind(
        self, table: NDArray[np.int64], rates: NDArray[np.float64] | None = None, key: int = 0, taken: int = 0
    ) -> None:
        """Prepare a pass. `table` has each chunk's first frame; with a memory or a stride it lists every
        frame but the context, or -1, in the shape (steps, chunks, frames). The first `taken` steps are
        left out.
        """
        if self.cursor.listed:
            self._begin(self._with_context(table)[..., :: self._stride].ravel(), key, taken)
        else:
            self._begin(table.ravel() - self._context[0], key, taken)
        if rates is not None:
            self.ops.write(rates, self.cursor.rates[: len(rates)])

    def continue_from(self, frame: int) -> None:
        """Prepare one step of one chunk, whose context is the frames around it."""
        count = self.steps[0].rows.count if self.cursor.listed else 1
        self._begin(frame - self._context[0] + self._stride * np.arange(count), 0)

    def _begin(self, starts: NDArray[np.int64], key: int, taken: int = 0) -> None:
        self.ops.write(np.array([taken - 1]), self.cursor.step)
        self.ops.write(np.array([key]), self.cursor.key)
        self.ops.write(starts, self.cursor.starts[: len(starts)])

    def _with_context(self, table: NDArray[np.int64]) -> NDArray[np.int64]:
        """Widen each chunk of a table that lists frames by its context, with -1 where there is none."""
        _, chunks, length = table.shape
        if self._memory is Memory.WHOLE:
            return np.pad(table, ((0, 0), (0, 0), self._context), constant_values=-1)
        if self._memory is Memory.NONE:
            (left, right), first, last = self._context, table[..., :1], table[..., -1:]
            before, after = first - np.arange(left, 0, -1), last + np.arange(1, right + 1)
            if self._gap:  # the neighbours in the data set give way to rows outside it
                reach = self.ops.read(self.frames.reach)
                before[first - before > reach[first, 0]] = after[after - last > reach[last, 1]] = -1
            return np.concatenate([before, table, np.where(last < 0, -1, after)], axis=2)
        streams = np.pad(
            table.swapaxes(0, 1).reshape(chunks, -1), ((0, 0), self._context), constant_values=-1
        )
        return sliding_window_view(streams, length + sum(self._context), axis=1)[:, ::length].swapaxes(0, 1)

    def forward(self) -> None:
        """Record the gathering of a batch and the forward pass, and leave the result in `output`."""
        ops, first, front = self.ops, self.steps[0], self.front_end
        shift, scale = front.shift_scale.vectors(first) if front.shift_scale else (None, None)
        offsets = front.splice.times if front.splice else [0]
        dtype = ops.master_dtype if self._top.exact else ops.dtype
        first.arena.begin()
        x = first.scratch(
            (first.rows.count, len(offsets) * self.network.input_width),
            self.chain.dtype(0) if self.chain.stages else dtype,
        )
        ops.advance(self.cursor)
        if self.optimizer:
            self.optimizer.begin()
        ops.gather(self.frames.features, self.cursor, first.rows, offsets, shift, scale, x)
        self.output = self.chain.forward(x, dtype)

    def backward(self, dy: Array) -> None:
        """Learn from `dy`, the derivative at `output`."""
        assert self.optimizer
        self.chain.backward(dy, to_input=False, overwrite=True)
        self.optimizer.finish(self.cursor.rate)
