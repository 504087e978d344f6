"""Changing whole utterances on the device, from a few numbers that the host has drawn for each."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

from tnet.backends.arguments import Array

NOISE_PERIOD = 256  # frames in each clip of noise; reading goes round within a clip


class Place(IntEnum):
    """The columns of `Changes.places`. A row is a piece: an utterance, or one of those that are joined."""

    SOURCE = 0  # the first frame that is read
    TARGET = 1  # the first frame that is written
    LENGTH = 2  # of the result, with its padding. A piece of length 0 is passed over.
    BEFORE = 3  # frames of padding, which may be all
    AFTER = 4
    EARLIER = 5  # frames of the same utterance in other pieces
    LATER = 6
    WARP = 7  # its row in `Changes.warps`
    FIRST_MASK = 8  # its rows in `Changes.masks`
    END_MASK = 9
    PADDING = 10  # the row of the noise at which its padding starts
    ON_FLOOR = 11  # 1 if each column's least value is added to the padding
    NOISE = 12  # the row at which its added noise starts


class Amount(IntEnum):
    """The columns of `Changes.amounts`. A frame's level is the mean of its columns."""

    STEP = 0  # how many source frames lie between two frames of the result
    EXPANSION = 1  # a frame's distance from the loudest level grows by this share
    PADDING_LEVEL = 2  # added to the padding
    NOISE_DEPTH = 3  # how far added noise lies below the loudest level; infinite for none


class Changes(NamedTuple):
    """How utterances are to change. The first four arrays have a row for each piece."""

    places: Array  # int64
    amounts: Array  # float64
    tones: Array  # float32: added to the result's columns
    hidden: Array  # float32: 1 for a column that is replaced by its mean
    masks: Array  # int64 (masks, 2): the first and the end of frames that are replaced by the mean
    warps: Array  # float32: for each column of the result, its place between the source's columns


class AugmentationOps(ABC):
    """Ops that make an epoch's frames from the plain ones."""

    @abstractmethod
    def augment(
        self, x: Array, noise: Array, changes: Changes, out: Array, reach: Array, sources: Array
    ) -> None:
        """Resample and warp each piece of the float32 `x`, expand it, pad it, and add noise and its tone.

        Last, its frames between the padding are masked, and a mask counts from the first of them. Expansion,
        added noise and tones take the values for log energies. `noise` holds clips of frames like those of x.
        Each frame that is written gets its `Rows.reach` in `reach`, and its row of x in the int32 `sources`.
        Padding gets the complement, ~row, of the nearest.
        """

    @abstractmethod
    def take_rows(self, x: Array, sources: Array, out: Array, padding: int | None = None) -> None:
        """out = x[sources], for matrices of one type. A negative source gives `padding`, or x[~source]."""
