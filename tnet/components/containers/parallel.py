"""Defines the layer that runs chains side by side, each on its own consecutive columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated

from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import Width
from tnet.components.base import Component, Step, component
from tnet.components.containers.container import (
    Container,
    Entries,
    entries_of,
    positions_from,
    without_context,
)
from tnet.components.execution.chain import Chain
from tnet.components.timing import Timing


def spans(widths: Sequence[int]) -> list[slice]:
    """Return the columns of blocks that lie side by side."""
    return [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]


@component("parallel")
class Parallel(Container):
    """Chains of layers side by side, each on its own consecutive columns."""

    inputs: Annotated[list[Width], Field(min_length=1)]
    """The width that each branch takes."""
    branches: list[Entries]
    """A list of layers for each branch. Branches may nest, but hold no `file`, `hamming_dct` or `embedding`,
    and no `normalize` to be estimated.
    """

    @classmethod
    def of(cls, chains: Sequence[Sequence[Component]]) -> "Parallel":
        """Return a connected layer with the options and values of `chains`."""
        layer = cls(inputs=[chain[0].input_width for chain in chains], branches=[*map(entries_of, chains)])
        return layer.connect(sum(layer.inputs)).adopt(chains)

    def build(self, input_width: int) -> int:
        if len(self.inputs) != len(self.branches) or sum(self.inputs) != input_width:
            raise TnetError(
                f"{len(self.branches)} branches are given {input_width} values, but 'inputs' is "
                f"{self.inputs}; "
                "list the width that each branch takes"
            )
        self.chains = [
            self.connected(entries, width, f"{number}.")
            for number, (entries, width) in enumerate(zip(self.branches, self.inputs, strict=True))
        ]
        self.branches = [*map(entries_of, self.chains)]
        return sum(chain[-1].output_width for chain in self.chains)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        positions, (left, right) = positions_from(step.position), self.context_frames
        outputs = spans([chain[-1].output_width for chain in self.chains])
        step.saved["runs"] = []
        for layers, taken, given in zip(self.chains, spans(self.inputs), outputs, strict=True):
            timing = Timing.of(layers)
            unused = left - timing.left, right - timing.right  # context that only other branches need
            rows = step.rows.without_context(*unused)
            chain = Chain(layers, replace(self.inside(step), rows=rows), positions)
            value = step.scratch((rows.count, layers[0].input_width))
            step.ops.copy(without_context(x, step.rows, unused, taken), value)
            step.ops.copy(chain.forward(value), y[:, given])
            step.saved["runs"].append((chain, unused, taken, given))

    def descend(self, step: Step, x: Array, dy: Array, dx: Array | None) -> None:
        if dx is not None and any(self.context_frames):
            step.ops.copy(step.ops.zeros(dx.shape), dx)  # unused context has no derivative
        for chain, unused, taken, given in step.saved["runs"]:
            error = step.scratch(dy[:, given].shape)
            step.ops.copy(dy[:, given], error)
            error = chain.backward(error, to_input=dx is not None, overwrite=True)
            if dx is not None:
                step.ops.copy(error, without_context(dx, step.rows, unused, taken))
