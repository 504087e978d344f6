"""Defines the blocks of well-known encoders, each as a chain of simpler layers that its options decide.

A file names a block's parameters by their places in that chain, so the chain must never change.
"""

from typing import Annotated, Any

from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.options import Fraction, Width, as_plain, options
from tnet.components.base import Step, component
from tnet.components.containers.container import Container, positions_from
from tnet.components.execution.chain import Chain
from tnet.components.initial import BY_INPUTS
from tnet.components.sequence.attention import Attention, Window
from tnet.components.sequence.depthwise import Ahead, Taps
from tnet.components.splice import MAX_OFFSET

Entry = dict[str, Any]


def _layer(kind: str, **values: Any) -> Entry:
    return {"type": kind, **values}


def _linear(units: int) -> Entry:
    return _layer("linear", units=units, init=as_plain(BY_INPUTS))


@options
class Block(Container):
    """This is the base class of layers that repeat a fixed chain of simpler layers."""

    blocks: Annotated[int, Field(ge=1, le=200)] = 1
    """How many such blocks follow each other, each with its own weights."""
    dropout: Fraction = 0.1
    """The share that is dropped from each branch before it is added, in training."""

    def entries(self, width: int) -> list[Entry]:
        """Return the layers of one block."""
        raise NotImplementedError

    def branch(self, *layers: Entry, **factors: float) -> Entry:
        """Return the entry of a residual branch that runs `layers` and then dropout."""
        return _layer("residual", layers=[*layers, _layer("dropout", rate=self.dropout)], **factors)

    def build(self, input_width: int) -> int:
        self.chains = [self.connected(self.entries(input_width) * self.blocks, input_width, "")]
        return input_width

    def forward(self, step: Step, x: Array, y: Array) -> None:
        chain = step.saved["chain"] = Chain(self.chains[0], self.inside(step), positions_from(~step.position))
        chain.forward(x, y.dtype, y)

    def descend(self, step: Step, x: Array, dy: Array, dx: Array | None) -> None:
        error = step.saved["chain"].backward(dy, to_input=dx is not None)
        if dx is not None:
            step.ops.copy(error, dx)


@component("tdnnf")
class Tdnnf(Block):
    """A factorised time-delay layer (Povey and others, 2018): a narrow linear layer that looks back, a wide
    one that looks ahead, ReLU, batch normalisation and dropout, with a bypass. It keeps its input's width.
    """

    bottleneck: Width | None = None
    """The narrow layer's units. By default they are 3/8 of the width."""
    spacing: Annotated[int, Field(ge=0, le=MAX_OFFSET)] = 1
    """How many frames it looks back and ahead. With 0 it sees one frame."""
    bypass: float = 0.66
    """The factor on the input."""

    def entries(self, width: int) -> list[Entry]:
        self.bottleneck = self.bottleneck or max(1, width * 3 // 8)
        back, ahead = (
            [_layer("splice", offsets=offsets)] if self.spacing else []
            for offsets in ([-self.spacing, 0], [0, self.spacing])
        )
        products = [*back, _linear(self.bottleneck), *ahead, _linear(width)]
        return [self.branch(*products, _layer("relu"), _layer("batch_norm"), bypass=self.bypass)]


@component("conformer")
class Conformer(Block):
    """A Conformer block (Gulati and others, 2020): half a feed-forward step, attention, a convolution and
    another half step, each added to its input, and then layer normalisation. It keeps its input's width.
    """

    heads: Width = 4
    """Of the attention."""
    window: Window | None = None
    """How many frames the attention sees on each side, or `[before, after]`. By default it sees all."""
    size: Taps = 15
    """How many frames the convolution covers."""
    ahead: Ahead | None = None
    """How many of those are later ones. By default, half are."""
    hidden: Width | None = None
    """The units inside a feed-forward step. By default they are four times the width."""

    def entries(self, width: int) -> list[Entry]:
        Attention(heads=self.heads).connect(width)  # so that a mistake is not blamed on a layer inside
        self.hidden = self.hidden or 4 * width
        norm, swish = _layer("layer_norm"), _layer("swish")
        half_step = self.branch(norm, _linear(self.hidden), swish, _linear(width), scale=0.5)
        attention = self.branch(norm, _layer("attention", heads=self.heads, window=self.window))
        gated = [norm, _linear(2 * width), _layer("glu")]
        convolution = self.branch(
            *gated,
            _layer("depthwise_conv", size=self.size, ahead=self.ahead),
            norm,
            swish,
            _linear(width),
        )
        return [half_step, attention, convolution, half_step, norm]
