"""Defines the forms that attention and convolution take when one utterance is run piece by piece.

They keep their latest rows from one step to the next, so the layers below need not compute those again.
"""

import copy
from dataclasses import replace

import numpy as np

from tnet.backends.arguments import Array, Rows
from tnet.components.base import Component, Memory, Nesting, Step
from tnet.components.execution.guarded import is_plugin
from tnet.components.network import Network
from tnet.components.sequence.attention import Attention
from tnet.components.sequence.depthwise import DepthwiseConv

_WIDEST_WINDOW = 1024  # on either side; every step goes over the whole window


def _with_cache(step: Step, name: str, rows: Array, count: int) -> None:
    """Fill the first `count` rows from the step before, and keep those that the next step will need."""
    if not count:
        return
    if name not in step.carried:
        step.carried[name] = step.ops.zeros((count, rows.shape[1]), rows.dtype)
        step.ops.write(np.full((count, rows.shape[1]), -1), step.carried[name])  # as frames, they are padding
    step.ops.copy(step.carried[name], rows[:count])
    step.ops.copy(rows[step.length : step.length + count], step.carried[name])


def _rows_with_cache(step: Step, count: int) -> Rows:
    """Return the rows of the cache and of the input. Of the former, it is known only which are padding."""
    frames = step.ops.zeros((1, count + step.rows.count), np.int64)
    step.ops.copy(step.rows.frames, frames[:, count:])
    _with_cache(step, "frames", frames.mT, count)
    return replace(step.rows, frames=frames)


class CachedAttention(Attention):
    """Attention with a window, which keeps the keys and values of the frames before."""

    window: tuple[int, int]

    def __init__(self, layer: Attention) -> None:
        vars(self).update(vars(layer))

    @property
    def context_frames(self) -> tuple[int, int]:
        return 0, self.window[1]

    @property
    def memory(self) -> Memory:
        return Memory.PAST

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        ops, before = step.ops, self.window[0]
        rows = _rows_with_cache(step, before)
        projected, mixed = (step.scratch((rows.count, parts * self.input_width)) for parts in (3, 1))
        ops.matmul(x, step[self.input_weights].operand.mT, projected[before:])
        _with_cache(step, "projected", projected, before)
        ops.attend(projected, step[self.input_bias].value, self.heads_over(step, rows), mixed)
        ops.matmul(mixed[before : before + y.shape[0]], step[self.weights].operand.mT, y)


class CachedConv(DepthwiseConv):
    """A depthwise convolution that keeps the inputs of the frames before."""

    def __init__(self, layer: DepthwiseConv) -> None:
        vars(self).update(vars(layer))

    @property
    def context_frames(self) -> tuple[int, int]:
        return 0, super().context_frames[1]

    @property
    def memory(self) -> Memory:
        return Memory.PAST

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        before = super().context_frames[0]
        rows = _rows_with_cache(step, before)
        inputs = step.scratch((rows.count, x.shape[1]), x.dtype)
        step.ops.copy(x, inputs[before:])
        _with_cache(step, "inputs", inputs, before)
        step.ops.depthwise_conv(inputs, rows, step[self.weights].value, before, y)


def _cached(layer: Component) -> Component:
    if is_plugin(layer):
        return layer
    if isinstance(layer, Attention) and layer.window and max(layer.window) <= _WIDEST_WINDOW:
        return CachedAttention(layer)
    if isinstance(layer, DepthwiseConv):
        return CachedConv(layer)
    if isinstance(layer, Nesting):
        layer = copy.copy(layer)
        layer.chains = [list(map(_cached, chain)) for chain in layer.chains]
    return layer


def with_caches(network: Network) -> Network:
    """Return the network in the form for one chunk that moves through an utterance. It shares the parameters.

    Filling the carried state with -1 empties the caches.
    """
    return replace(network, layers=list(map(_cached, network.layers)))
