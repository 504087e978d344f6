"""Defines the softmax over a row, or over each of its blocks."""

from typing import Annotated

from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import Width
from tnet.components.base import Component, Step, component


@component("softmax")
class Softmax(Component):
    """Probabilities over the whole row."""

    #: TNet hands the error back untouched, so that squared error through a softmax trains as cross-entropy.
    passes_error_through = False

    @property
    def blocks(self) -> list[int]:
        return [self.input_width]

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.softmax(x, self.blocks, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        if self.passes_error_through:
            step.ops.copy(dy, dx)
        else:
            step.ops.softmax_gradient(y, dy, self.blocks, dx)


@component("block_softmax")
class BlockSoftmax(Softmax):
    """A softmax for each block. Only blocks that hold a target get an error."""

    sizes: Annotated[list[Width], Field(min_length=1)]
    """The width of each block."""

    def build(self, input_width: int) -> int:
        if sum(self.sizes) != input_width:
            raise TnetError(
                f"the softmax blocks add up to {sum(self.sizes)} but the input has {input_width} values; "
                "make them equal"
            )
        return input_width

    @property
    def blocks(self) -> list[int]:
        return self.sizes


@component("log_softmax")
class LogProbabilities(Softmax):
    """Log probabilities, as nnet3's networks give. As a last layer it trains and is scored as a softmax, and
    `--log` changes nothing.
    """

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.softmax(x, self.blocks, y, log=True)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, sums = step.ops, step.ops.zeros(dy.shape[:1], step.ops.master_dtype)
        ops.row_sums(dy, sums, scale=-1)
        ops.softmax(x, self.blocks, dx)
        ops.scale_rows(dx, sums, dx)
        ops.add_scaled(dy, 1, dx)


class LogSoftmax(Component):
    """Replaces a last softmax when logarithms are asked for. It has no backward pass.

    It works from the logits, and so stays exact where the softmax underflows.
    """

    kind = "log_softmax"

    def __init__(self, softmax: Softmax) -> None:
        super().__init__()
        self.blocks = softmax.blocks
        self.connect(softmax.input_width)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.softmax(x, self.blocks, y, log=True)
