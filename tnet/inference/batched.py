"""Running a network over utterances of any length, in batches of bounded size."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.corpus.frames import reach_of
from tnet.engine.batching import Batches, Batching, Order, power_of_two
from tnet.engine.plan import Frames, Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights

_STEP_ROWS = 48  # about what a step on the CPU spends on packing the weights, and in Python
#: The most output values in a group, unless that is so few frames that the products would be slow.
OUTPUT_VALUES, FEWEST_FRAMES, _MOST_FRAMES = 1 << 24, 32, 1 << 16


def frame_buffers(ops: Ops, rows: int, width: int) -> Frames:
    return Frames(
        ops.zeros((rows, width), ops.master_dtype), ops.zeros((rows, 2), np.int32), None, np.array([0, rows])
    )


def _least_padded(frames: int, most: int) -> int:
    """A batch's length. On the CPU, a row of padding costs what a frame does, and another step little."""
    lengths = (most >> halvings for halvings in range(most.bit_length()))

    def cost(length: int) -> int:
        steps, rest = divmod(frames - 1, length)
        return steps * (length + _STEP_ROWS) + power_of_two(rest + 1)

    return min(lengths, key=cost)


def _with_short_end(order: Order, total: int, stride: int) -> Order:
    """The last step of one long chunk, cut down to the power of two that holds its frames."""
    (batches,) = order.groups
    frames, table = batches.frames(-1).ravel(), batches.table
    length = power_of_two(np.flatnonzero((frames >= 0) & (frames < total))[-1] // stride + 1)
    if length >= batches.shape[1]:
        return order
    end = Batches((1, length), table[-1:, :, : length * stride] if table.ndim == 3 else table[-1:], 1)
    if len(table) == 1:
        return Order.of(end)
    return Order([replace(batches, table=table[:-1]), end], np.repeat([0, 1], [len(table) - 1, 1]))


class Forwarder:
    def __init__(self, network: Network, weights: Weights) -> None:
        self._network, self._weights, self._ops = network, weights, weights.ops
        self._capacity, self._offsets = 0, b""

    def _make_room(self, rows: int, whole: bool) -> None:
        self._capacity = power_of_two(rows)
        self._frames = frame_buffers(self._ops, self._capacity, self._network.input_width)
        make_plan = partial(Plan, self._network, self._weights, self._frames, whole=whole)
        self._replayer = Replayer(self._ops, make_plan, Plan.forward)

    def _arrange(self, offsets: NDArray[np.int64]) -> None:
        """All that follows from the utterances' lengths, and so serves again while they stay the same."""
        ops, network, total, timing = self._ops, self._network, int(offsets[-1]), self._network.timing
        kept, self._offsets = timing.kept(offsets) if timing.thins else np.arange(total), b""
        batching = Batching.for_inference(network, offsets, ops.slice_bytes)
        if ops.shares_host_memory and network.memory is Memory.NONE:
            needed = len(kept) + timing.strides(timing.gap) * (len(offsets) - 2)
            batching = replace(batching, shape=(1, _least_padded(needed, batching.shape[1])))
            order = _with_short_end(batching.arrange(offsets), total, timing.stride)
        else:
            order = batching.arrange(offsets)
        if total > self._capacity:
            self._make_room(total, batching.whole)
        ops.write(reach_of(offsets), self._frames.reach[:total])
        self._order, self._kept, self._offsets = order, kept, offsets.tobytes()

    def __call__(self, features: Any, offsets: NDArray[np.int64]) -> Any:
        """The output rows of all utterances, in an array of the kind of `features`."""
        ops, total, width, timing = self._ops, len(features), self._network.output_width, self._network.timing
        if total and offsets.tobytes() != self._offsets:
            self._arrange(offsets)
        result = np.empty_like(features, np.float32, "C", shape=(total and len(self._kept), width))
        if not total:
            return result
        ops.write(features, self._frames.features[:total])
        for plan, batches, step in self._replayer.run(self._order):
            frames = timing.picked(batches.frames(step)).ravel()
            rows = np.flatnonzero((frames >= 0) & (frames < total))
            if len(rows):
                outputs = plan.output[: rows[-1] + 1]
                outputs = outputs if ops.shares_host_memory else ops.read(outputs, like=features)
                places: Any = np.searchsorted(self._kept, frames[rows]) if timing.thins else frames[rows]
                if (np.diff(places) == 1).all():  # a slice is copied several times faster
                    places = slice(places[0], places[-1] + 1)
                result[places] = outputs if len(outputs) == len(rows) else outputs[rows]
        return result


def output_frames(network: Network) -> int:
    """The most input frames in a group."""
    frames = power_of_two(OUTPUT_VALUES * network.timing.stride // network.output_width // 2 + 1)
    return max(FEWEST_FRAMES, min(_MOST_FRAMES, frames))
