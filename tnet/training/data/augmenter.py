"""A second set of frames on the device, which is made anew from the first for each epoch."""

from dataclasses import replace
from functools import partial
from math import ceil, prod

import numpy as np

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.backends.ops.augmentation import Changes, Place
from tnet.engine.plan import Frames
from tnet.training.data.augmentation import Augmentation


class Augmenter:
    """Keeps `frames`, the augmented copy of some frames on the device, with their labels."""

    def __init__(self, ops: Ops, augmentation: Augmentation, plain: Frames, utterances: int) -> None:
        """`plain` holds at most so many `utterances` at a time."""
        self._ops, rows = ops, ceil(plain.features.shape[0] * augmentation.growth)
        self._changes, sources = augmentation.buffers(ops, utterances, rows), ops.zeros((rows,), np.int32)
        following: list[tuple[Array, Array]] = []

        def longer(column: Array) -> Array:
            shape = (rows, *column.shape[1:])
            return ops.zeros((prod(shape),), column.dtype).reshape(shape)  # with no padding

        def follower(column: Array | None) -> Array:
            """A longer column whose rows follow their frames."""
            if column is None:
                return None
            following.append((column, longer(column)))
            return following[-1][1]

        targets, transcribed = plain.targets, plain.transcribed
        if targets:
            ids, values, weights = map(follower, (targets.ids, targets.values, targets.weights))
            targets = replace(targets, ids=ids, values=values, weights=weights)
        if transcribed:
            transcribed = replace(
                transcribed, owners=follower(transcribed.owners), guesses=longer(transcribed.guesses)
            )
        self.frames = Frames(longer(plain.features), longer(plain.reach), targets, plain.offsets, transcribed)
        self._program = ops.record(partial(self._describe, plain.features, sources, following))

    def _describe(self, features: Array, sources: Array, following: list[tuple[Array, Array]]) -> None:
        self._ops.augment(features, self._changes, self.frames.features, self.frames.reach, sources)
        for pair in following:
            column, out = (
                array.reshape((array.shape[0], prod(array.shape[1:])), copy=False) for array in pair
            )
            self._ops.take_rows(column, sources, out)

    def apply(self, changes: Changes) -> None:
        """Start to fill `frames` with the plain frames, changed as the host's `changes` say."""
        ops, filled = self._ops, int(changes.places[:, Place.LENGTH].sum())
        unused = self._changes.places.shape[0] - len(changes.places)
        changes = changes._replace(places=np.pad(changes.places, ((0, unused), (0, 0))))
        spare = self.frames.reach[filled:]
        for values, buffer in (*zip(changes, self._changes, strict=True), (np.full(spare.shape, -1), spare)):
            if len(values):
                ops.write(values, buffer[: len(values)])
        self._program()
