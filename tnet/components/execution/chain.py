"""Records the forward and backward passes of a chain of layers, for a plan or a container."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

from numpy.typing import DTypeLike

from tnet.backends.arguments import Array, Rows
from tnet.components.base import Component, Nesting, Step
from tnet.components.columns import Gather, Ivector
from tnet.components.embedding import Embedding
from tnet.components.execution.fusion import Stage, fuse, leaves_bias, subsampled_early, unfused
from tnet.components.normalize import ShiftScale
from tnet.components.sequence.edges import RepeatEdges, layers_beyond_edges
from tnet.components.softmax import LogSoftmax, Softmax
from tnet.components.splice import Splice, Subsample
from tnet.components.timing import Timing


def without_identities(layers: Sequence[Component], training: bool) -> list[Component]:
    """Return the layers that do some work, leaving out those that only pass their input on."""
    return [layer for layer in layers if not layer.is_identity(training)]


def _full_precision(layers: list[Component]) -> set[int]:
    """Return the indices of the layers that need their input in full precision.

    Those inputs are ids, logits, and features on their way to be normalised.
    """
    moving = (Splice, Subsample, RepeatEdges, Ivector, Gather, ShiftScale)
    fixed = list(takewhile(lambda layer: isinstance(layer, moving) and not layer.rate_factor, layers))
    last = max(
        (
            index
            for index, layer in enumerate(layers)
            if isinstance(layer, Embedding) or (isinstance(layer, ShiftScale) and index < len(fixed))
        ),
        default=-1,
    )
    logits = (index for index, layer in enumerate(layers) if isinstance(layer, Softmax | LogSoftmax))
    return {*range(last + 1), *logits}


def _rows_after(step: Step, timing: Timing) -> Rows:
    """Return the rows of a stage's output. If the stage drops rows, their frames get a new list."""
    rows = step.rows.without_context(*timing.context)
    if timing.pools:
        return replace(rows, frames=rows.frames[:, :1])
    if timing.stride == 1:
        return rows
    chunks, length = rows.frames.shape
    kept = step.ops.zeros((chunks, length // timing.stride), rows.frames.dtype)
    return replace(rows, frames=kept, stride=rows.stride * timing.stride)


class Chain:
    """Runs layers one after another, fused into stages, and manages the buffers between them.

    `step` describes the input. `positions` numbers the layers, for their random numbers and their state; by
    default the stages are numbered. `feeds_bias` says that the kernel after the chain can add a bias. If the
    chunks are `whole` utterances, they carry only the context that unclamped splices use up.
    """

    def __init__(
        self,
        layers: Sequence[Component],
        step: Step,
        positions: Iterator[int] | None = None,
        feeds_bias: bool = False,
        whole: bool = False,
    ) -> None:
        layers = without_identities(layers, step.training)
        streaming = step.ops.cheap_calls and not step.backward and step.rows.frames.shape[0] == 1
        self.stages: list[Stage] = (
            fuse(subsampled_early(layers, step.training), feeds_bias, streaming)
            if step.fused
            else [*map(unfused, layers)]
        )
        self._full_precision, self._arena = (
            _full_precision([stage.layer for stage in self.stages]),
            step.arena,
        )
        #: One for each stage, and one that describes the output.
        self.steps: list[Step] = []
        numbers, carried = count(), step.carried
        beyond = layers_beyond_edges([stage.layer for stage in self.stages])
        for stage in self.stages:
            position, *_ = [next(positions) for _ in stage.layers] if positions else [next(numbers)]
            stage_step = replace(
                step, position=position, saved={}, carried=carried.setdefault(str(position), {})
            )
            self.steps.append(stage_step)
            timing = Timing.of(stage.layers)
            step = replace(step, rows=_rows_after(stage_step, timing), length=step.length // timing.stride)
            if whole and len(self.steps) == beyond:
                step = replace(step, rows=replace(step.rows, whole=True))
        self.steps.append(replace(step, position=len(self.stages), saved={}))

    def dtype(self, index: int) -> DTypeLike:
        """Return the element type of a stage's input."""
        ops = self.steps[0].ops
        return ops.master_dtype if index in self._full_precision else ops.dtype

    def bias(self) -> Array | None:
        """Return the bias of the last product, if `feeds_bias` left it to the kernel after the chain."""
        last = self.stages[-1] if self.stages else None
        return last.bias(self.steps[-1]) if leaves_bias(last) else None

    def forward(self, x: Array, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
        """Record the forward pass and return the output, which may be written into `out`.

        The output has the type `dtype`, or by default the activations' type.
        """
        self.values, self._taken = [x], []
        for index, (stage, step, after) in enumerate(
            zip(self.stages, self.steps, self.steps[1:], strict=False)
        ):
            # A subsample may have moved down from a layer of another width.
            widths = (layer.output_width for layer in stage.layers if not isinstance(layer, Subsample))
            *_, width = x.shape[1], *widths
            last = index + 1 == len(self.stages)
            buffer = step.scratch if stage.writes_all else step.ops.zeros
            given = last and out is not None and stage.writes_all
            y = out if given else buffer((after.rows.count, width), dtype if last else self.dtype(index + 1))
            mark = len(self._arena.taken)
            stride = after.rows.stride // step.rows.stride
            if stride > 1:
                listed = step.rows.without_context(*stage.layer.context_frames).frames
                strides = listed.reshape((*after.rows.frames.shape, stride), copy=False)
                step.ops.copy(strides[:, :, :1], after.rows.frames)
            stage.forward(step, x, y)
            self._taken.append([*([] if given else [y]), *self._arena.taken[mark:]])
            if not step.backward:
                self._arena.release([*self._arena.taken[mark:], *([x] if index else [])])
            self.values.append(y)
            x = y
        return x

    def backward(self, dy: Array, to_input: bool, overwrite: bool = False) -> Array:
        """Record the backward pass from `dy`, the derivative at the output, and let the layers learn.

        It returns the derivative at the input if `to_input` is true. With `overwrite` it may overwrite `dy`.
        """
        learning = self.steps[0].learning
        learners = (index for index, stage in enumerate(self.stages) if learning and stage.layer.rate_factor)
        lowest = 0 if to_input else next(learners, len(self.stages))
        for index in reversed(range(lowest, len(self.stages))):
            stage, step, (x, y) = self.stages[index], self.steps[index], self.values[index : index + 2]
            buffer = step.scratch if stage.writes_all else step.ops.zeros
            dx = buffer(x.shape) if index > lowest or to_input else None
            mark, error = len(self._arena.taken), stage.error(step, y, dy, overwrite)
            if isinstance(stage.layer, Nesting):
                stage.layer.descend(step, x, error, dx)
            else:
                if dx is not None:
                    stage.backward(step, x, y, error, dx)
                if learning and stage.layer.rate_factor:
                    with learning(stage.layer):
                        stage.gradients(step, x, error)
            # Where gradients run in the background, reusing their buffers would make the step wait for them.
            if not step.ops.runs_concurrently:
                self._arena.release(
                    [*self._taken[index], *self._arena.taken[mark:], *([dy] if overwrite else [])]
                )
            dy, overwrite = dx, True
        return dy
