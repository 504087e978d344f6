"""Running a network over utterances of any length, in batches of bounded size."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.softmax import LogSoftmax
from tnet.components.timing import Timing
from tnet.corpus.frames import reach_of
from tnet.corpus.labelled import check_features
from tnet.engine.batching import Batches, Batching, Order, power_of_two
from tnet.engine.plan import Frames, Plan
from tnet.engine.replay import Replayer
from tnet.engine.weights import Weights
from tnet.speech.features import check_same
from tnet.speech.frames import FrameBatch, bounded

log = logging.getLogger(__name__)

_FLOOR = 1e-20
_STEP_ROWS = 48  # about what a step on the CPU spends on packing the weights, and in Python
# As in Kaldi, a class with a prior below 1e-10 gets a score that no decoder will choose.
_RAREST, _DISABLED = 1e-10, float(np.finfo(np.float32).max) ** 0.5
#: The most output values in a group, unless that is so few frames that the products would be slow.
OUTPUT_VALUES, FEWEST_FRAMES, _MOST_FRAMES = 1 << 24, 32, 1 << 16

#: From groups to new groups of the frames that have outputs, each with those outputs.
Runner = Callable[[Network, Weights, Iterable[FrameBatch]], Iterator[tuple[FrameBatch, Any]]]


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


def at_outputs(group: FrameBatch, timing: Timing) -> FrameBatch:
    """The frames of a group that have outputs, on the outputs' own scale of time."""
    if not timing.thins:
        return group
    kept, end = timing.kept(group.offsets, group.skipped), group.skipped + len(group.features)
    return replace(
        group,
        columns={name: column[kept] for name, column in group.columns.items()},
        offsets=np.searchsorted(kept, group.offsets),
        frame_shift=group.frame_shift and group.frame_shift * timing.stride,
        skipped=timing.strides(group.skipped),
        remaining=timing.strides(end + group.remaining) - timing.strides(end),
    )


def output_frames(network: Network) -> int:
    """The most input frames in a group."""
    frames = power_of_two(OUTPUT_VALUES * network.timing.stride // network.output_width // 2 + 1)
    return max(FEWEST_FRAMES, min(_MOST_FRAMES, frames))


def run_whole(
    network: Network, weights: Weights, groups: Iterable[FrameBatch]
) -> Iterator[tuple[FrameBatch, Any]]:
    forwarder = Forwarder(network, weights)
    for group in bounded(groups, output_frames(network), cut=False):
        yield at_outputs(group, network.timing), forwarder(group.features, group.offsets)


def _checked(groups: Iterable[FrameBatch], network: Network) -> Iterator[FrameBatch]:
    for group in groups:
        with located(group.source):
            check_same(group.audio, network.audio, "the network")
        check_features(group, network)
        yield group


def forward_groups(
    ops: Ops,
    network: Network,
    groups: Iterable[FrameBatch],
    *,
    logarithm: bool = False,
    softmax: bool = True,
    priors: NDArray[np.float64] | None = None,
    run: Runner = run_whole,
) -> Iterator[FrameBatch]:
    """The network's outputs as features. Priors are subtracted in the log domain, so they imply it."""
    if logarithm and not softmax:
        raise TnetError("--log and --no-softmax exclude each other; logits are in the log domain already")
    if priors is not None and len(priors) != network.output_width:
        raise TnetError(
            f"there are {len(priors)} priors for {network.output_width} outputs; give one for each"
        )
    groups = _checked(groups, network)
    logarithm = logarithm or (priors is not None and softmax)
    if network.softmax and (logarithm or not softmax):
        top = [LogSoftmax(network.softmax)] if softmax else []
        network = Network([*network.layers[:-1], *top], audio=network.audio)
        logarithm = False
    elif not softmax:
        log.warning("the network does not end in a softmax, so --no-softmax changes nothing")
    network = network.for_inference()
    for group, outputs in run(network, Weights.frozen(ops, network), groups):
        # Targets travel along, so that bottleneck features are ready to be trained on.
        result = replace(group, columns=group.columns | {"features": outputs}, audio=None)
        if outputs.size and not np.isfinite([outputs.min(), outputs.max()]).all():
            result.refuse(
                ~np.isfinite(outputs), "features", "the network gives {}; check the features' scale"
            )
        if logarithm:
            result.refuse(
                outputs < 0, "features", "the output {} has no logarithm; leave out --log and --priors"
            )
            np.log(outputs + _FLOOR, out=outputs)
        if priors is not None:
            outputs -= np.where(priors < _RAREST, _DISABLED, np.log(priors + _FLOOR))
        yield result
