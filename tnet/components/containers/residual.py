"""Defines the residual layer: a chain of layers with a skip connection around it."""

from collections.abc import Sequence
from typing import Any

from tnet.backends.arguments import Array, Joining
from tnet.base.errors import TnetError
from tnet.components.base import Component, Step, component
from tnet.components.containers.container import (
    Container,
    Entries,
    entries_of,
    positions_from,
    without_context,
)
from tnet.components.dropout import Dropout
from tnet.components.execution.chain import Chain, without_identities


@component("residual")
class Residual(Container):
    """bypass * x + scale * layers(x)."""

    layers: Entries
    """Layers that give as many values as they take. They may hold splices, but no `subsample`, `file`,
    `hamming_dct` or `embedding`, and no `normalize` to be estimated.
    """
    scale: float = 1.0
    """The factor on the layers' output."""
    bypass: float = 1.0
    """The factor on the input."""

    keeps_shape = True

    @classmethod
    def of(cls, chain: Sequence[Component], **options: Any) -> "Residual":
        """Return a connected layer with the options and values of `chain`."""
        layer = cls(layers=entries_of(chain), **options)
        return layer.connect(chain[0].input_width, chain[0].given_shape).adopt([chain])

    def build(self, input_width: int) -> int:
        self.chains = [self.connected(self.layers, input_width, "", self.given_shape)]
        self.layers = entries_of(self.chains[0])
        width = self.chains[0][-1].output_width
        if width != input_width:
            raise TnetError(
                f"the layers take {input_width} values but give {width}, so the two cannot be added; "
                f"end them in {{type: linear, units: {input_width}}}"
            )
        return input_width

    def _uses_context(self, step: Step) -> bool:
        """Tell whether the chain gives fewer rows than it takes, so that the bypass must be trimmed."""
        return any(self.context_frames) and not step.rows.whole

    def forward(self, step: Step, x: Array, y: Array) -> None:
        """Run the chain and add the bypass. A last bias and dropout share one pass with the sum."""
        inside, positions, skip = self.inside(step), positions_from(~step.position), x
        layers, rate = without_identities(self.chains[0], inside.training), 0.0
        if step.fused and len(layers) > 1 and isinstance(layers[-1], Dropout):
            rate = layers[-1].rate
            layers = layers[:-1]
        chain = step.saved["chain"] = Chain(layers, inside, positions, feeds_bias=True)
        drawn = step.saved["drawn"] = step.cursor, next(positions), rate
        if self._uses_context(step) and x.dtype == y.dtype and step.rows.frames.shape[0] == 1:
            skip = x[self.context_frames[0] :][: y.shape[0]]
        elif self._uses_context(step) or x.dtype != y.dtype:
            skip = step.scratch(y.shape, y.dtype)
            step.ops.copy(without_context(x, step.rows, self.context_frames), skip)
        # A product's backward pass does not read its output, which the sum may therefore overwrite.
        bias = chain.bias()
        inner = chain.forward(x, y.dtype, None if bias is None and step.backward else y)
        step.ops.dropout(inner, *drawn, y, Joining(bias, self.scale, skip, self.bypass))

    def descend(self, step: Step, x: Array, dy: Array, dx: Array | None) -> None:
        """Pass `dy` back through the dropout and the chain, and add the bypass's derivative."""
        ops, error, (cursor, salt, rate) = step.ops, dy, step.saved["drawn"]
        if rate or self.scale != 1:
            error = step.scratch(dy.shape, dy.dtype)
            ops.dropout(dy, cursor, salt, rate, error, Joining(scale=self.scale))
        error = step.saved["chain"].backward(error, to_input=dx is not None, overwrite=error is not dy)
        if dx is not None:
            if self._uses_context(step):
                dy, inner_rows = ops.zeros(dx.shape), dy
                ops.copy(inner_rows, without_context(dy, step.rows, self.context_frames))
            ops.add(error, dy, dx, 1, self.bypass)
