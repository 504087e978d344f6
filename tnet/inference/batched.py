"""Running a network over utterances of any length, in batches of bounded size."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.ops import Ops
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.corpus.frames import reach_of
from tnet.engine.batching import Batches, Batching, Order, Shape, power_of_two
from tnet.engine.plan import Frames, Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights

_STEP_ROWS = 48  # about what a step on the CPU spends on packing the weights, and in Python
_MOST_STEPS = 256  # foreseen for one plan; a shape that small is only the end of a batch
_STEPS_AHEAD = 4  # that a GPU is given beyond the one whose outputs the host waits for
#: The most output values in a group, unless that is so few frames that the products would be slow.
OUTPUT_VALUES, FEWEST_FRAMES, _MOST_FRAMES = 1 << 22, 32, 1 << 16


def frame_buffers(ops: Ops, rows: int, width: int) -> Frames:
    return Frames(
        ops.zeros((rows, width), ops.master_dtype), ops.zeros((rows, 2), np.int32), None, np.array([0, rows])
    )


def _least_padded(frames: int, most: int) -> int:
    """Choose a batch's length. On the CPU, padding costs what a frame does, and another step little."""
    lengths = (most >> halvings for halvings in range(most.bit_length()))

    def cost(length: int) -> int:
        steps, rest = divmod(frames - 1, length)
        return steps * (length + _STEP_ROWS) + power_of_two(rest + 1)

    return min(lengths, key=cost)


def _with_short_end(order: Order, total: int, stride: int) -> Order:
    """Cut the last step of one long chunk down to the power of two that holds its frames."""
    (batches,) = order.groups
    frames, table = batches.frames(-1).ravel(), batches.table
    length = power_of_two(np.flatnonzero((frames >= 0) & (frames < total))[-1] // stride + 1)
    if length >= batches.shape[1]:
        return order
    end = Batches((1, length), table[-1:, :, : length * stride] if table.ndim == 3 else table[-1:], 1)
    if len(table) == 1:
        return Order.of(end)
    return Order([replace(batches, table=table[:-1]), end], np.repeat([0, 1], [len(table) - 1, 1]))


def _as_slice(indices: NDArray[Any]) -> Any:
    """Give consecutive indices as a slice, which is copied several times faster."""
    return slice(indices[0], indices[-1] + 1) if (indices[1:] - indices[:-1] == 1).all() else indices


def _plan_for_all(
    network: Network, weights: Weights, frames: Frames, whole: bool, shape: Shape, steps: int, arena: Arena
) -> Plan:
    """Make a plan with steps enough for all that `frames` can hold, so that no later batch outgrows it."""
    most = frames.features.shape[0] // (prod(shape) * network.timing.stride) + 1
    return Plan(network, weights, frames, shape, max(steps, min(most, _MOST_STEPS)), arena, whole=whole)


class Forwarder:
    """Runs a network over batches of whole utterances. It keeps its plans for later batches."""

    def __init__(self, network: Network, weights: Weights, arena: Arena | None = None) -> None:
        self.network, self._weights, self._ops = network, weights, weights.ops
        self._arena = arena or Arena(self._ops)
        self._capacity, self._offsets = 0, b""

    def _make_room(self, rows: int, whole: bool) -> None:
        """Make buffers for the input. Plans hold their addresses, so they start out large."""
        width = self.network.input_width
        usual = min(output_frames(self.network), self._ops.slice_bytes // (32 * width))
        self._capacity = power_of_two(max(rows, usual))
        self._frames = frame_buffers(self._ops, self._capacity, width)
        make_plan = partial(_plan_for_all, self.network, self._weights, self._frames, whole)
        self._replayer = Replayer(self._ops, make_plan, Plan.forward, self._arena)

    def _arrange(self, offsets: NDArray[np.int64]) -> None:
        """Work out all that follows from the utterances' lengths. It serves again while they stay."""
        ops, network, total, timing = self._ops, self.network, int(offsets[-1]), self.network.timing
        kept, self._offsets = timing.kept(offsets) if timing.thins else np.arange(total), b""
        batching = Batching.for_inference(network, offsets, ops)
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

    def prepare(self, offsets: NDArray[np.int64]) -> None:
        """Record the plans for utterances with these offsets, of which one must have frames."""
        if offsets.tobytes() != self._offsets:
            self._arrange(offsets)
            self._replayer.prepare(self._order)

    def start(self, features: Any, offsets: NDArray[np.int64]) -> Callable[[], Any]:
        """Start to run the utterances, without waiting for the device.

        The function that comes back gives all their output rows, in an array of the kind of `features`.
        """
        ops, total, width, timing = self._ops, len(features), self.network.output_width, self.network.timing
        if total:
            self.prepare(offsets)
        result = np.empty_like(features, np.float32, "C", shape=(total and len(self._kept), width))
        fetching = deque[tuple[Callable[[], Any], Any, Any]]()  # outputs, their useful rows, and their places

        def finish(steps_left: int = 0) -> Any:
            while len(fetching) > steps_left:
                outputs, rows, places = fetching.popleft()
                result[places] = outputs()[rows]
            return result

        if not total:
            return finish
        ops.write(features, self._frames.features[:total])
        for plan, batches, step in self._replayer.run(self._order):
            frames = timing.picked(batches.frames(step)).ravel()
            rows = np.flatnonzero((frames >= 0) & (frames < total))
            if not len(rows):
                continue
            outputs = plan.output[: rows[-1] + 1]
            places = np.searchsorted(self._kept, frames[rows]) if timing.thins else frames[rows]
            if ops.shares_host_memory:
                result[_as_slice(places)] = outputs[_as_slice(rows)]
            else:
                fetching.append((ops.fetch(outputs, like=features), _as_slice(rows), _as_slice(places)))
                finish(steps_left=_STEPS_AHEAD)
        return finish

    def __call__(self, features: Any, offsets: NDArray[np.int64]) -> Any:
        """Run the utterances, and give the output rows of all."""
        return self.start(features, offsets)()


def output_frames(network: Network) -> int:
    """Give the most input frames that a batch may have."""
    frames = power_of_two(OUTPUT_VALUES * network.timing.stride // network.output_width // 2 + 1)
    return max(FEWEST_FRAMES, min(_MOST_FRAMES, frames))
