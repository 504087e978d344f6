"""Defines self-attention over the frames of an utterance."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.backends.arguments import Array, Rows
from tnet.backends.ops.attention import MAX_DISTANCE, MAX_HEAD_WIDTH, Distances, Heads
from tnet.base.errors import TnetError
from tnet.base.options import Width, one_or_pair
from tnet.components.base import Biased, Component, Memory, Step, component
from tnet.components.initial import BY_INPUTS

UNLIMITED = 1 << 30
_Frames = Annotated[int, Field(ge=0, le=UNLIMITED)]
Window = Annotated[tuple[_Frames, _Frames], one_or_pair(int)]
Distance = Annotated[int, Field(ge=0, le=MAX_DISTANCE)]


def rotary_rates(head_width: int) -> NDArray[np.float64]:
    """Return the angle by which each pair of columns rotates per frame (Su and others, 2021)."""
    return 1e4 ** -(np.arange(head_width // 2) / (head_width // 2))


@lru_cache(maxsize=1)  # the layers of a plan share one table
def _rotations(length: int, head_width: int) -> NDArray[np.float32]:
    """Return the cosines and sines of the rotary angles, with a row for each frame."""
    angles = np.outer(np.arange(length), rotary_rates(head_width))
    return np.hstack([np.cos(angles), np.sin(angles)], dtype=np.float32)


@component("attention")
class Attention(Biased):
    """Self-attention with several heads: each frame takes a weighted mean of its utterance's frames. It has
    its own matrices and biases for the queries, keys, values and output.
    """

    heads: Width = 4
    """Each has an equal share of the columns, which may be up to 256."""
    rotary: bool = True
    """Rotary positions tell a head how far apart two frames are. Without them it knows no order."""
    window: Window | None = None
    """How many frames a frame sees on each side, or `[before, after]`. By default it sees all."""
    distances: Annotated[tuple[Distance, Distance], one_or_pair(int)] | None = None
    """Learnt relative positions (Shaw and others, 2018): the heads tell apart so many distances on each side,
    or `[before, after]`, up to 127. All frames farther away count as equally far. It needs `rotary: false`.
    """

    def build(self, input_width: int) -> int:
        self.head_width, rest = divmod(input_width, self.heads)
        if rest or self.head_width > MAX_HEAD_WIDTH or (self.rotary and self.head_width % 2):
            raise TnetError(
                f"{input_width} values do not divide into {self.heads} heads of "
                f"{'an even' if self.rotary else 'one'} width of up to {MAX_HEAD_WIDTH}; "
                "change 'heads' or the width of the layer below"
            )
        if self.rotary and self.distances:
            raise TnetError("'distances' take the place of rotary positions; add 'rotary: false'")
        #: The queries' rows, then the keys', then the values'.
        self.input_weights = self.add_parameter("input_weights", (3 * input_width, input_width))
        self.input_bias = self.add_parameter("input_bias", (3 * input_width,), decay=False)
        self.weights = self.add_parameter("weights", (input_width, input_width))
        self.add_bias(input_width)
        if self.distances:
            shape = sum(self.distances) + 1, self.head_width
            self.distance_table = self.add_parameter("distance_table", shape)
        self.input_weights.accumulates = self.input_bias.accumulates = self.weights.accumulates = True
        return input_width

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        for matrix in (self.input_weights.value, self.weights.value):
            BY_INPUTS.draw_weights(random, matrix, 0, above)
        if self.distances:
            self.distance_table.value[...] = random.normal(0, 0.5, self.distance_table.value.shape)

    @property
    def memory(self) -> Memory:
        return Memory.WHOLE

    def _distances(self, step: Step) -> Distances | None:
        if not self.distances:
            return None
        table = step[self.distance_table].operand
        gradient = step.scratch(table.shape, step.ops.master_dtype) if step.backward else None
        return Distances(table, self.distances[0], gradient)

    def heads_over(self, step: Step, rows: Rows) -> Heads:
        """Return what the attention ops need to know of these rows."""
        length, window = rows.frames.shape[1], self.window or (UNLIMITED, UNLIMITED)
        rotations = step.ops.constant(_rotations(length, self.head_width)) if self.rotary else None
        return Heads(rows, self.heads, window, rotations, step.scratch, self._distances(step))

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        ops, heads = step.ops, self.heads_over(step, step.rows)
        projected, mixed = step.scratch((x.shape[0], 3 * self.input_width)), step.scratch(x.shape)
        ops.matmul(x, step[self.input_weights].operand.mT, projected)
        ops.attend(projected, step[self.input_bias].value, heads, mixed)
        ops.matmul(mixed, step[self.weights].operand.mT, y)
        step.saved.update(heads=heads, projected=projected, mixed=mixed)

    def _projected_error(self, step: Step, dy: Array) -> Array:
        """Return the derivative at the queries, keys and values, which both backward methods need."""

        def record() -> Array:
            projected, mixed = step.saved["projected"], step.saved["mixed"]
            mixed_error, error = step.scratch(mixed.shape), step.scratch(projected.shape)
            step.ops.matmul(dy, step[self.weights].operand, mixed_error)
            step.ops.attention_gradient(projected, mixed, mixed_error, step.saved["heads"], error)
            return error

        return step.once("error", record)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        step.ops.matmul(self._projected_error(step, dy), step[self.input_weights].operand, dx)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        for weights, bias, below, error in (
            (step[self.input_weights], step[self.input_bias], x, self._projected_error(step, dy)),
            (step[self.weights], step[self.bias], step.saved["mixed"], dy),
        ):
            step.ops.matmul(error.mT, below, weights.gradient, weights.keep)
            step.ops.column_sums(error, bias.gradient, bias.keep)
        if self.distances:
            step.ops.copy(step.saved["heads"].distances.gradient, step[self.distance_table].gradient)
