"""Changing whole utterances on the device, from a few numbers that the host has drawn for each."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

from tnet.backends.arguments import Array

FLUTTER = 0.5  # the deviation of a steady noise's log energy, from frame to frame


class Place(IntEnum):
    """The columns of `Changes.places`."""

    SOURCE = 0  # the first frame that is read
    TARGET = 1  # the first frame that is written
    LENGTH = 2  # of the result, with its padding. An utterance of length 0 is passed over.
    BEFORE = 3  # frames of silence
    AFTER = 4
    WARP = 5  # its row in `Changes.warps`
    FIRST_MASK = 6  # its rows in `Changes.masks`
    END_MASK = 7
    KEY = 8  # decides its noise


class Amount(IntEnum):
    """The columns of `Changes.amounts`. A frame's level is the mean of its columns."""

    STEP = 0  # how many source frames lie between two frames of the result
    EXPANSION = 1  # a frame's distance from the loudest level grows by this share
    SILENCE = 2  # how far padding lies below each column's least value
    NOISE = 3  # how far added noise lies below the loudest level; infinite for none


class Changes(NamedTuple):
    """How utterances are to change. The first five arrays have a row for each."""

    places: Array  # int64
    amounts: Array  # float64
    noise_tones: Array  # float32: added to the noise's columns
    tones: Array  # float32: added to the result's columns
    hidden: Array  # float32: 1 for a column that is replaced by its mean
    masks: Array  # int64 (masks, 2): the first and the end of frames that are replaced by the mean
    warps: Array  # float32: for each column of the result, its place between the source's columns


class AugmentationOps(ABC):
    @abstractmethod
    def augment(self, x: Array, changes: Changes, out: Array, reach: Array, sources: Array) -> None:
        """Resample and warp each utterance of the float32 `x`; then expand it, pad it, and add noise and its
        tone; and last mask it. All but the first and last step take the values for log energies.

        Each frame that is written gets its `Rows.reach` in `reach`, and its row of x in the int32 `sources`.
        """

    @abstractmethod
    def take_rows(self, x: Array, sources: Array, out: Array) -> None:
        """out = x[sources], for matrices of any one type."""
