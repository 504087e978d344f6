"""Defines layers that pad an utterance once for all the splices above, as Kaldi's nnet3 does.

A batch lists the rows around such an utterance as outside the data set, so losses and sums leave them out.
`repeat_edges` fills them, layers that work row by row compute them like any other, and an unclamped splice
reads them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from tnet.backends.arguments import Array, Rows
from tnet.base.errors import TnetError
from tnet.components.base import Component, Step, component, walk
from tnet.components.splice import MAX_OFFSET, Splice

_FAR = 1 << 30


@component("repeat_edges")
class RepeatEdges(Component):
    """Repeats an utterance's first and last frame beyond its ends, for the `unclamped_splice` layers above.
    It gives no more outputs than it takes frames.
    """

    frames: Annotated[int, Field(ge=1, le=MAX_OFFSET)]
    """How often. It must cover the context of those layers together, on either side."""

    keeps_shape = True

    @property
    def gap(self) -> int:
        return 2 * self.frames

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.repeat_edges(x, step.rows, self.frames, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.repeat_edges_gradient(dy, step.rows, self.frames, dx)


@component("unclamped_splice")
class UnclampedSplice(Splice):
    """A splice that reads on beyond an utterance's ends, where the layers below work on the frames that
    `repeat_edges` gave them. Between the two, only `subsample` and layers that work on each frame alone may
    stand, and no `batch_norm`.
    """

    def rows(self, step: Step) -> Rows:
        """Return rows that all lie in the middle of one endless utterance, so that nothing is clamped."""

        def endless() -> Rows:
            frames = step.ops.zeros(step.rows.frames.shape, np.int64)
            return replace(step.rows, frames=frames, reach=step.ops.constant(np.full((1, 2), _FAR, np.int32)))

        return step.once("rows", endless)

    def after_subsampling(self, factor: int) -> Component | None:
        if any(time % factor for time in self.times):
            return None
        offsets = [time // factor for time in self.times]
        return UnclampedSplice(name=self.name, offsets=offsets).connect(self.input_width)


def layers_beyond_edges(layers: Sequence[Component]) -> int:
    """Count the first layers that work beyond an utterance's ends: up to the last unclamped splice."""
    reading = (any(isinstance(inner, UnclampedSplice) for inner in walk([layer])) for layer in layers)
    return max((index + 1 for index, reads in enumerate(reading) if reads), default=0)


def _passes_edges(layer: Component) -> bool:
    """Tell whether the rows outside an utterance come out right, forwards and backwards."""
    clamps = any(layer.context_frames) and not (isinstance(layer, UnclampedSplice) or any(layer.inner()))
    return not (clamps or layer.memory or layer.pools or layer.kind == "batch_norm")


def check_edges(layers: Sequence[Component], names: Sequence[str]) -> None:
    """Refuse a network in which an unclamped splice reads frames that no `repeat_edges` provides."""
    valid, stride = (0, 0), 1  # how far beyond the ends the rows are right, and a row's frames
    for layer, name in zip(layers, names, strict=True):
        if isinstance(layer, RepeatEdges):
            valid, stride = (layer.frames, layer.frames), 1
        passes = all(map(_passes_edges, walk([layer])))
        left, right = (
            frames - used * stride for frames, used in zip(valid, layer.context_frames, strict=True)
        )
        if layers_beyond_edges([layer]) and (not passes or min(left, right) < 0):
            raise TnetError(
                f"layer '{name}' reads frames beyond an utterance's ends that nothing gives it; put a "
                "repeat_edges with enough frames below it, with no splice, batch_norm or layer that has a "
                "memory in between"
            )
        valid, stride = (left, right) if passes else (0, 0), stride * layer.stride
