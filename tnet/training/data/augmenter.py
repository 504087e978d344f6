"""A second set of frames on the device, which is made anew from the first for each epoch."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.backends.ops.augmentation import Changes
from tnet.engine.plan import Frames
from tnet.training.data.augmentation import Augmentation, Layout
from tnet.training.data.shards import Shard, Shards
from tnet.training.data.spelling import ShardGraphs, Spelling


class Drawn(NamedTuple):
    """What the host draws for one shard in one epoch."""

    lengths: NDArray[np.int64]  # of the utterances that it becomes
    changes: Changes
    graphs: ShardGraphs | None  # if the transcripts change


def _longer(ops: Ops, column: Array, rows: int) -> Array:
    """Make a buffer like `column` with so many rows, and with no padding."""
    shape = (rows, *column.shape[1:])
    return ops.zeros((prod(shape),), column.dtype).reshape(shape)


class Augmenter:
    """Keeps `frames`, the augmented copy of some frames on the device, with their labels."""

    def __init__(
        self,
        ops: Ops,
        augmentation: Augmentation,
        plain: Frames,
        shards: Shards,
        spelling: Spelling | None = None,
    ) -> None:
        self._ops, self.augmentation, self._spelling = ops, augmentation, spelling
        frames, in_shard = plain.features.shape[0], shards.most_utterances(shards.capacity)
        rows = ceil(frames * augmentation.growth)
        # All the noise that is added to a shard may fall to one window.
        pieces = shards.most_utterances(frames) + augmentation.most_pieces(in_shard) - in_shard
        self._changes, self._sources = augmentation.buffers(ops, pieces, rows), ops.zeros((rows,), np.int32)
        #: Plain columns, each with its augmented copy and the value of its padding.
        self._following: list[tuple[Array, Array, int | None]] = []
        targets, transcribed = plain.targets, plain.transcribed
        if targets:
            ids = self._follower(targets.ids, spelling.blank if spelling else None)
            targets = replace(
                targets,
                ids=ids,
                values=self._follower(targets.values),
                weights=self._follower(targets.weights),
            )
        if transcribed and spelling and augmentation.regroups:
            regrouped = spelling.buffers(ops, shards, frames, rows, pieces)
            transcribed = replace(regrouped, aligned_weight=transcribed.aligned_weight)
        elif transcribed:
            transcribed = replace(
                transcribed,
                owners=self._follower(transcribed.owners),
                guesses=_longer(ops, transcribed.guesses, rows),
            )
        features, reach = _longer(ops, plain.features, rows), _longer(ops, plain.reach, rows)
        self.frames = Frames(features, reach, targets, plain.offsets, transcribed)
        noise = (
            augmentation.bank.frames if augmentation.bank else np.zeros((1, features.shape[1]), np.float32)
        )
        self._program = ops.record(partial(self._describe, plain.features, ops.constant(noise)))

    def _follower(self, column: Array | None, padding: int | None = None) -> Array:
        """Make a longer column, whose rows follow their frames."""
        if column is None:
            return None
        longer = _longer(self._ops, column, self._sources.shape[0])
        self._following.append((column, longer, padding))
        return longer

    def _describe(self, features: Array, noise: Array) -> None:
        self._ops.augment(
            features, noise, self._changes, self.frames.features, self.frames.reach, self._sources
        )
        for *pair, padding in self._following:
            column, out = (
                array.reshape((array.shape[0], prod(array.shape[1:])), copy=False) for array in pair
            )
            self._ops.take_rows(column, self._sources, out, padding)

    def draw_layout(self, shard: Shard, random: np.random.Generator) -> Layout:
        """Draw the pieces that a shard becomes. This needs only the host, and any thread may do it."""
        fewest = self._spelling.fewest_frames[shard.utterances] if self._spelling else 1
        return self.augmentation.draw_layout(shard.lengths, fewest, random)

    def with_graphs(self, shard: Shard, layout: Layout, changes: Changes) -> Drawn:
        """Add to a shard's changes the graphs of the transcripts that they give, if those are new."""
        graphs = None
        if self._spelling and self.augmentation.regroups and len(layout.origins):
            origins = np.append(shard.utterances, -1)[layout.origins].tolist()
            bounds = pairwise([*layout.starts.tolist(), len(origins)])
            groups = [[index for index in origins[first:end] if index >= 0] for first, end in bounds]
            graphs = self._spelling.graphs(groups, layout.lengths)
        return Drawn(layout.lengths, changes, graphs)

    def apply(self, drawn: Drawn) -> None:
        """Start to fill `frames` from the shard that is on the device."""
        ops, unused = self._ops, self._changes.places.shape[0] - len(drawn.changes.places)
        changes = drawn.changes._replace(places=np.pad(drawn.changes.places, ((0, unused), (0, 0))))
        spare = self.frames.reach[int(drawn.lengths.sum()) :]
        for values, buffer in (*zip(changes, self._changes, strict=True), (np.full(spare.shape, -1), spare)):
            if len(values):
                ops.write(values, buffer[: len(values)])
        if drawn.graphs and self.frames.transcribed:
            drawn.graphs.write(ops, self.frames.transcribed)
        self._program()
