"""Finds the frames that one rank's part of the batches needs, so that it reads, augments and holds no others.

All ranks draw the same shards, changes and batches as one process does. Each then keeps its own *windows*:
the frames for a run of its steps, renumbered to lie one after another in its buffers.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Memory
from tnet.engine.batching import Order
from tnet.speech.frames import offsets_of, runs
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.augmenter import Drawn
from tnet.training.data.shards import Shard, Shards

Indices = NDArray[np.int64]
_LONGEST_WINDOW = 1 << 18  # frames; an epoch's first step waits for a window


class Window(NamedTuple):
    """What is in a rank's memory during some steps over a shard."""

    shard: Shard
    order: Order  # of all steps over the shard
    steps: range
    augmented: Drawn | None = None


def held_rows(shards: Shards, augmentation: Augmentation | None, ranks: int) -> int:
    """Return a bound on the frames of any window. It is the shards' capacity if sharing saves nothing."""
    batching, capacity = shards.batching, shards.capacity
    (chunks, length), timing = batching.shape, batching.timing
    if ranks == 1 or not (batching.memory or batching.lanes):
        return capacity
    own, context = -(-chunks // ranks), sum(timing.context)
    if not shards.by_utterance:
        return min(capacity, own * (capacity // chunks + 2 * length) + 3 * context + ranks)
    longest = int(np.diff(shards.offsets).max())
    grown = augmentation.longest(longest) if augmentation else longest
    growth, shrinkage = (augmentation.growth, augmentation.shrinkage) if augmentation else (1, 1)
    if batching.memory is Memory.WHOLE:
        step = grown + batching.budget * timing.stride / ranks if batching.budget else own * grown
        # The next window is staged beside this one.
        rows = max(min(capacity // (4 * ranks), _LONGEST_WINDOW), ceil(2 * shrinkage * step))
        return rows if 2 * rows < capacity else capacity
    utterances, padding = shards.most_utterances(capacity), timing.stride + timing.gap
    lane = (capacity * growth + utterances * padding) / chunks
    lane += grown + padding if batching.memory else 2 * length * timing.stride
    return min(capacity, ceil(shrinkage * (own * lane + context + utterances)) + 2 * longest)


def _extent(shards: Shards, order: Order, rows: int) -> tuple[int, int]:
    """Return the first and the end of the rows that a rank's lanes read, of so many in all."""
    (group,), (left, right) = order.groups, shards.batching.timing.context
    inside = (group.table >= 0) & (group.table < rows)
    if not inside.any():
        return 0, 0
    length = 1 if group.table.ndim == 3 else group.shape[1]
    first, last = group.table.min(where=inside, initial=rows), group.table.max(where=inside, initial=0)
    return max(0, int(first) - left), min(rows, int(last) + length + right)


def own_frames(shards: Shards, shard: Shard, order: Order) -> Shard:
    """Cut a shard of frames down to what the lanes of `order` read, and renumber those."""
    first, end = _extent(shards, order, shard.rows)
    order.groups[0].table[...] -= first
    places = offsets_of([stop - start for start, stop in shard.spans]).tolist()
    spans = [
        (start + max(0, first - place), min(stop, start + end - place))
        for place, (start, stop) in zip(places, shard.spans, strict=False)
    ]
    spans = [(start, stop) for start, stop in spans if start < stop]
    return replace(shard, blocks=spans, spans=spans)


def _first_steps(shards: Shards, order: Order, offsets: Indices) -> Indices:
    """Return the step from which on a rank needs each utterance, or -1 if it never does."""
    steps, memory = np.full(len(offsets) - 1, -1), shards.batching.memory
    if not memory:
        first, end = _extent(shards, order, int(offsets[-1]))
        steps[(offsets[1:] > first) & (offsets[:-1] < end)] = 0
        return steps
    for index, group in enumerate(order.groups):
        frames = group.table[..., 0] if memory is Memory.WHOLE else group.table
        inside = frames >= 0
        turns = np.flatnonzero(order.turns == index)[inside.nonzero()[0]] if memory is Memory.WHOLE else 0
        steps[np.searchsorted(offsets, frames[inside], "right") - 1] = turns
    return steps


def own_utterances(
    shards: Shards, order: Order, lengths: Indices, sizes: Indices, rows: int
) -> Iterator[tuple[range, Indices]]:
    """Yield the steps and the utterances of each window, once all of `order` has been renumbered.

    The utterances have these `lengths` in the order, and their `sizes` in one window add up to at most
    `rows`. Only batches of whole utterances have several windows.
    """
    offsets, count = offsets_of(lengths), len(order.turns)
    steps = _first_steps(shards, order, offsets)
    own = np.flatnonzero(steps >= 0)
    bounds = [(0, count)]
    if shards.batching.memory is Memory.WHOLE:
        bounds = list(runs(offsets_of(np.bincount(steps[own], sizes[own], count).astype(np.int64)), rows))
    windows = [(range(first, end), own[(steps[own] >= first) & (steps[own] < end)]) for first, end in bounds]
    shifts = np.zeros_like(lengths)
    for _, chosen in windows:
        shifts[chosen] = offsets[chosen] - offsets_of(lengths[chosen])[:-1]
    for table in (group.table for group in order.groups):
        inside = (table >= 0) & (table < offsets[-1])
        table[inside] -= shifts[np.searchsorted(offsets, table[inside], "right") - 1]
    yield from windows
