"""Utterances in host memory, joined along time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.errors import TnetError

#: Readers hand utterances on in groups of about this many feature values, or one utterance if that is more.
GROUP_VALUES = 1 << 20
GROUP_FRAMES = 1 << 13


@dataclass(frozen=True, eq=False)
class Utterances:
    source: str  # for messages
    #: Arrays with a row for each frame, under the archive's dataset names; `features` is always there.
    columns: dict[str, NDArray[Any]]
    offsets: NDArray[np.int64]
    names: list[str]
    speakers: list[str] | None = None
    classes: list[str] | None = None
    frame_shift: float | None = None

    @property
    def features(self) -> NDArray[Any]:
        return self.columns["features"]

    def each(self, column: str = "features") -> Iterator[tuple[str, NDArray[Any]]]:
        for name, (start, end) in zip(self.names, pairwise(self.offsets), strict=True):
            yield name, self.columns[column][start:end]

    def select(self, chosen: NDArray[np.bool_]) -> "Utterances":
        lengths, indices = np.diff(self.offsets), np.flatnonzero(chosen)
        frames = np.repeat(chosen, lengths)
        return replace(
            self,
            columns={name: column[frames] for name, column in self.columns.items()},
            offsets=offsets_of(lengths[chosen]),
            names=[self.names[index] for index in indices],
            speakers=self.speakers and [self.speakers[index] for index in indices],
        )

    def trimmed(self, left: int, right: int) -> "Utterances":
        """Without the first `left` and the last `right` frames of each utterance."""
        if not (left or right):
            return self
        lengths = np.diff(self.offsets) - left - right
        rows = inner_rows(lengths, left, right)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, offsets=offsets_of(lengths))

    def refuse(self, bad: NDArray[np.bool_], column: str, complaint: str) -> None:
        """Fail at the first element of a column that `bad` marks. `{}` in `complaint` is its value."""
        if bad.any():
            index = np.unravel_index(bad.argmax(), bad.shape)
            utterance = int(np.searchsorted(self.offsets, index[0], side="right")) - 1
            raise TnetError(
                f"{self.source}, utterance {self.names[utterance]!r}, frame "
                f"{index[0] - self.offsets[utterance]}: " + complaint.format(self.columns[column][index])
            )

    def check_finite(self) -> None:
        limit = np.finfo(np.float32).max
        for name, column in self.columns.items():
            if (
                column.dtype.kind == "f"
                and column.size
                and not -limit <= column.min() <= column.max() <= limit
            ):
                complaint = (
                    f"'{name}' holds {{}}, which is no finite float32; correct or remove the utterance"
                )
                self.refuse(~(np.abs(column) <= limit), name, complaint)


def offsets_of(lengths: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def inner_rows(lengths: NDArray[np.int64], left: int, right: int) -> NDArray[np.int64]:
    """Where the frames of utterances of these lengths lie, once each utterance is padded."""
    return np.arange(lengths.sum()) + np.repeat(left + (left + right) * np.arange(len(lengths)), lengths)


def group_frames(width: int) -> int:
    return max(1, min(GROUP_FRAMES, GROUP_VALUES // width))
