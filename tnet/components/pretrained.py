"""Defines the layers of pretrained encoders that lie below their first hidden state.

They never learn, and no recipe or file has them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.base.options import options
from tnet.components.base import Biased, Component, Memory, Step
from tnet.components.norms.layer_norm import LayerNorm

_TAPS = 8  # filter taps in one product; taking all at once would need a copy of the input for each


@options
class StridedConv(Biased):
    """Convolves over time. Each row holds several positions, and the next row goes on from there.

    Patches are therefore read where they lie. Outputs whose patches pass the last row mean nothing.
    """

    kind = "strided_conv"
    channels: int
    filters: int
    size: int
    hop: int  # positions from one patch to the next

    def build(self, input_width: int) -> int:
        self.weights = self.add_constant("weights", (self.filters, self.size * self.channels))
        self.add_bias(self.filters)
        positions = input_width // (self.channels * self.hop)
        # Not the first convolution, of one channel, whose weights may change with each utterance.
        pairs = (self.size, self.hop, positions % 2) == (3, 2, 0) and self.channels > 1
        self._ends = self.add_constant("ends", (self.filters, self.channels)) if pairs else None
        return positions * self.filters

    def fill(self, weights: NDArray[np.float32]) -> None:
        """Set the weights from an array with the axes filter, channel and time."""
        self.weights.value[...] = weights.mT.reshape(self.filters, -1)
        if self._ends:
            self._ends.value[...] = weights[..., 0] + weights[..., 2]

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        ops, weights, width = step.ops, step[self.weights].operand, self.channels * self.hop
        count = x.shape[0] * x.shape[1] // width
        with ops.writing(y, (count, self.filters)) as out:
            if ops.any_strides and self._ends:
                self._in_pairs(
                    step, x.reshape((count // 2, 4, -1), copy=False), step[self._ends].operand, out
                )
                return
            if ops.any_strides:
                patches = sliding_window_view(x.reshape(-1, copy=False), weights.shape[1])[::width]
                ops.matmul(patches, weights.mT, out[: len(patches)])
                return
            hops = ops.reshaped(x, (count, width))
            # The rows of an operand cannot overlap here, so there is a product for each hop of the filter.
            for ahead, first in enumerate(range(0, weights.shape[1], width)):
                taps = weights[:, first : first + width]
                ops.matmul(hops[ahead:, : taps.shape[1]], taps.mT, out[: count - ahead], float(ahead > 0))

    def _in_pairs(self, step: Step, x: Array, ends: Array, out: Array) -> None:
        """Convolve with size 3 and hop 2 by Winograd's method, which takes five products in place of six.

        Two outputs share (w0 + w2) x2, and add w0 (x0 - x2) + w1 x1 and w2 (x4 - x2) + w1 x3.
        """
        ops, (w0, w1, w2) = step.ops, np.split(step[self.weights].operand, 3, axis=1)
        first, second, shared, difference = out[::2], out[1::2], x[:, 2], step.scratch(x[:, 2].shape)
        ops.matmul(shared, ends.mT, first)
        ops.copy(first, second)
        for outer, weights, target in ((x[:, 0], w0, first), (x[1:, 0], w2, second[:-1])):
            rows = len(outer)
            if rows:
                ops.add(outer, shared[:rows], difference[:rows], 1, -1)
                ops.matmul(difference[:rows], weights.mT, target, 1.0)
        ops.matmul(x.reshape((len(out), 2, -1), copy=False)[:, 1], w1.mT, out, 1.0)


@options
class ChannelNorm(LayerNorm):
    """Applies layer normalisation of each position in a row."""

    kind = "channel_norm"
    channels: int

    def build(self, input_width: int) -> int:
        super().build(self.channels)
        return input_width

    def forward(self, step: Step, x: Array, y: Array) -> None:
        tall = x.shape[0] * x.shape[1] // self.channels, self.channels
        with step.ops.writing(y, tall) as out:
            super().forward(step, step.ops.reshaped(x, tall), out)


@options
class Positions(Component):
    """Adds a vector for each frame's place in its utterance, which may have so many `frames`."""

    kind = "positions"
    frames: int

    def build(self, input_width: int) -> int:
        self.table = self.add_constant("table", (self.frames, input_width))
        self.table.in_products = False
        return input_width

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE

    def forward(self, step: Step, x: Array, y: Array) -> None:
        ops, (chunks, length), width = step.ops, step.rows.frames.shape, self.input_width
        # With each chunk as one row, the table is a bias. Any rows beyond its end are padding.
        bias, filled = ops.zeros((length * width,), ops.master_dtype), min(length, self.frames)
        ops.copy(step[self.table].value[:filled], bias[: filled * width].reshape((filled, width), copy=False))
        with ops.writing(y, (chunks, length * width)) as out:
            ops.activate("identity", ops.reshaped(x, (chunks, length * width)), bias, out)


@options
class PositionalConv(Component):
    """Computes x + function(a grouped convolution of x over time), with zeros beyond the utterance."""

    kind = "positional_conv"
    size: int
    groups: int
    function: str

    def build(self, input_width: int) -> int:
        self._products, self._channels = -(-self.size // _TAPS), input_width // self.groups
        shape = self._products * self.groups, self._channels, _TAPS * self._channels
        self.weights, self.bias = (
            self.add_constant("weights", shape),
            self.add_constant("bias", (input_width,)),
        )
        return input_width

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE

    @property
    def filters(self) -> NDArray[np.float32]:
        """Return the weights with the axes output, input within the group, and time."""
        parts = self.weights.value.reshape(self._products, self.input_width, _TAPS, self._channels)
        return parts.transpose(1, 3, 0, 2).reshape(self.input_width, self._channels, -1)[..., : self.size]

    @filters.setter
    def filters(self, values: NDArray[np.float32]) -> None:
        parts = self.weights.value.reshape(self._products, self.input_width, _TAPS, self._channels)
        for part, first in zip(parts, range(0, self.size, _TAPS), strict=True):
            part[:, : self.size - first] = values[..., first : first + _TAPS].mT

    def forward(self, step: Step, x: Array, y: Array) -> None:
        ops, (chunks, length), (rows, width) = step.ops, step.rows.frames.shape, x.shape

        # With the utterances interleaved, a shift in time is one slice of the rows.
        def by_time(batch: Array) -> Array:
            return batch.reshape((chunks, length, width), copy=False).swapaxes(0, 1)

        def by_group(batch: Array) -> Array:
            return batch.reshape((batch.shape[0], self.groups, self._channels), copy=False).swapaxes(0, 1)

        reached = rows + (self._products - 1) * _TAPS * chunks
        masked, padded = step.scratch(x.shape), ops.zeros((reached + (_TAPS - 1) * chunks, width))
        ops.mask(x, step.rows, masked)
        ops.copy(by_time(masked), padded[self.size // 2 * chunks :][:rows])
        patches = step.scratch((self.groups, reached, _TAPS * self._channels))
        for tap in range(_TAPS):
            columns = slice(tap * self._channels, (tap + 1) * self._channels)
            ops.copy(by_group(padded[tap * chunks :][:reached]), patches[:, :, columns])
        sums = step.scratch(x.shape, ops.master_dtype)
        for index in range(self._products):
            first, weights = index * _TAPS * chunks, step[self.weights].operand[index * self.groups :]
            ops.matmul(
                patches[:, first : first + rows], weights[: self.groups].mT, by_group(sums), float(index > 0)
            )
        ops.activate(self.function, sums, step[self.bias].value, sums)
        ops.copy(sums, by_time(y))
        ops.add(x, y, y)
