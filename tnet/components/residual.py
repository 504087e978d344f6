"""A chain of layers with a connection around it."""

from collections.abc import Sequence
from typing import Any

from tnet.backends.arguments import Array, Joining
from tnet.base.errors import TnetError
from tnet.components.base import Component, Step, component
from tnet.components.chain import Chain, working
from tnet.components.container import Container, Entries, entries_of, positions_from, window
from tnet.components.dropout import Dropout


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
        """A connected layer with the options and values of `chain`."""
        layer = cls(layers=entries_of(chain), **options)
        return layer.connect(chain[0].input_width, chain[0].given_shape).adopt([chain])

    def build(self, input_width: int) -> int:
        self.chains = [self.connected(self.layers, input_width, "", self.given_shape)]
        self.layers = entries_of(self.chains[0])
        if (width := self.chains[0][-1].output_width) != input_width:
            raise TnetError(
                f"the layers take {input_width} values but give {width}, so the two cannot be added; "
                f"end them in {{type: linear, units: {input_width}}}"
            )
        return input_width

    def _uses_context(self, step: Step) -> bool:
        return any(self.reach) and not step.rows.whole

    def forward(self, step: Step, x: Array, y: Array) -> None:
        """A last bias and dropout share one pass with the sum."""
        inside, positions, skip = self.inside(step), positions_from(~step.position), x
        layers, rate = working(self.chains[0], inside.training), 0.0
        if step.fused and len(layers) > 1 and isinstance(last := layers[-1], Dropout):
            layers, rate = layers[:-1], last.rate
        chain = step.saved["chain"] = Chain(layers, inside, positions, feeds_bias=True)
        drawn = step.saved["drawn"] = step.cursor, next(positions), rate
        if self._uses_context(step) and x.dtype == y.dtype and step.rows.frames.shape[0] == 1:
            skip = x[self.reach[0] :][: y.shape[0]]
        elif self._uses_context(step) or x.dtype != y.dtype:
            step.ops.copy(window(x, step.rows, self.reach), skip := step.scratch(y.shape, y.dtype))
        # A product's backward pass does not read its output, which the sum may therefore overwrite.
        bias = chain.bias()
        inner = chain.forward(x, y.dtype, None if bias is None and step.backward else y)
        step.ops.dropout(inner, *drawn, y, Joining(bias, self.scale, skip, self.bypass))

    def descend(self, step: Step, x: Array, dy: Array, dx: Array | None) -> None:
        ops, error, (cursor, salt, rate) = step.ops, dy, step.saved["drawn"]
        if rate or self.scale != 1:
            error = step.scratch(dy.shape, dy.dtype)
            ops.dropout(dy, cursor, salt, rate, error, Joining(scale=self.scale))
        error = step.saved["chain"].backward(error, to_input=dx is not None, spare=error is not dy)
        if dx is not None:
            if self._uses_context(step):
                dy, inner_rows = ops.zeros(dx.shape), dy
                ops.copy(inner_rows, window(dy, step.rows, self.reach))
            ops.add(error, dy, dx, 1, self.bypass)
