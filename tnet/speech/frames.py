"""Utterances in host memory, joined along time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError

#: Readers hand utterances on in groups of about this many feature values, or one utterance if that is more.
GROUP_VALUES = 1 << 20
GROUP_FRAMES = 1 << 13
#: One utterance: its name and its columns.
Item = tuple[str, dict[str, NDArray[Any]]]


@dataclass(frozen=True, eq=False)
class FrameBatch:
    source: str  # for messages
    #: Arrays with a row for each frame, under the archive's dataset names; `features` is always there.
    columns: dict[str, NDArray[Any]]
    offsets: NDArray[np.int64]
    names: list[str]
    speakers: list[str] | None = None
    classes: list[str] | None = None
    frame_shift: float | None = None
    audio: str | None = None  # JSON: the settings by which the features were computed from sound
    skipped: int = 0  # frames of the first utterance that lie before these
    remaining: int = 0  # frames of the last that follow. An utterance in pieces shares no group with others.
    transcripts: list[str] | None = None  # each piece of an utterance has the whole of its transcript

    @property
    def features(self) -> NDArray[Any]:
        return self.columns["features"]

    def each(self, column: str = "features") -> Iterator[tuple[str, NDArray[Any]]]:
        for name, (start, end) in zip(self.names, pairwise(self.offsets), strict=True):
            yield name, self.columns[column][start:end]

    def piece(self, index: int, start: int, end: int) -> "FrameBatch":
        """The frames from `start` up to `end` of one utterance."""
        first, last = self.offsets[index : index + 2].tolist()
        end = min(end, last - first)
        return replace(
            self,
            columns={name: column[first + start : first + end] for name, column in self.columns.items()},
            offsets=offsets_of([end - start]),
            names=self.names[index : index + 1],
            speakers=self.speakers and self.speakers[index : index + 1],
            transcripts=self.transcripts and self.transcripts[index : index + 1],
            skipped=self.skipped + start,
            remaining=self.remaining + last - first - end,
        )

    def select(self, chosen: NDArray[np.bool_]) -> "FrameBatch":
        lengths, indices = np.diff(self.offsets), np.flatnonzero(chosen)
        frames = np.repeat(chosen, lengths)
        return replace(
            self,
            columns={name: column[frames] for name, column in self.columns.items()},
            offsets=offsets_of(lengths[chosen]),
            names=[self.names[index] for index in indices],
            speakers=self.speakers and [self.speakers[index] for index in indices],
            transcripts=self.transcripts and [self.transcripts[index] for index in indices],
        )

    def trimmed(self, left: int, right: int) -> "FrameBatch":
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
                f"{index[0] - self.offsets[utterance] + (0 if utterance else self.skipped)}: "
                + complaint.format(self.columns[column][index])
            )

    def check_finite(self) -> None:
        limit = np.finfo(np.float32).max
        complaint = "holds {}, which is no finite float32; correct or remove the utterance"
        for name, column in self.columns.items():
            if column.dtype.kind != "f" or not column.size:
                continue
            if not -limit <= column.min() <= column.max() <= limit:
                self.refuse(~(np.abs(column) <= limit), name, f"'{name}' {complaint}")


def offsets_of(lengths: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def inner_rows(lengths: NDArray[np.int64], left: int, right: int) -> NDArray[np.int64]:
    """Where the frames of utterances of these lengths lie, once each utterance is padded."""
    return np.arange(lengths.sum()) + np.repeat(left + (left + right) * np.arange(len(lengths)), lengths)


def group_frames(width: int) -> int:
    return max(1, min(GROUP_FRAMES, GROUP_VALUES // width))


def runs(offsets: NDArray[np.int64], frames: int) -> Iterator[tuple[int, int]]:
    """The first and the end of each run of utterances that fit in `frames`. A longer one is a run alone."""
    first = 0
    while first < len(offsets) - 1:
        end = max(first + 1, int(np.searchsorted(offsets, offsets[first] + frames, side="right")) - 1)
        yield first, end
        first = end


def bounded(groups: Iterable[FrameBatch], frames: int, cut: bool) -> Iterator[FrameBatch]:
    """Groups of at most `frames`. A longer utterance comes alone, or with `cut` in pieces."""
    for group in groups:
        for first, end in runs(group.offsets, frames):
            length = int(group.offsets[end] - group.offsets[first])
            if cut and length > frames:
                yield from (group.piece(first, at, at + frames) for at in range(0, length, frames))
            elif end - first == len(group.names):
                yield group
            else:
                yield group.select(np.isin(np.arange(len(group.names)), range(first, end)))


@dataclass(frozen=True)
class PiecewiseUtterance:
    """One utterance's features, whose size is known before all of them have been computed."""

    name: str
    group: FrameBatch  # the one it starts in
    shape: tuple[int, ...]
    pieces: Iterable[NDArray[Any]]


def each_in_pieces(groups: Iterable[FrameBatch]) -> Iterator[PiecewiseUtterance]:
    """Pieces that were not taken when the next utterance is asked for are skipped."""
    groups = iter(groups)

    def pieces(features: NDArray[Any], remaining: int) -> Iterator[NDArray[Any]]:
        yield features
        while remaining:
            following = next(groups)
            remaining = following.remaining
            yield following.features

    for group in groups:
        for name, features in group.each():
            shape = len(features) + group.remaining, features.shape[1]
            if not group.skipped:
                yield PiecewiseUtterance(name, group, shape, pieces(features, group.remaining))


def grouped(
    source: str, items: Iterable[Item], classes: list[str] | None = None, singly: bool = False
) -> Iterator[FrameBatch]:
    """`singly` hands each utterance on before the next is asked for."""
    group: list[Item] = []
    width = frames = 0

    def joined() -> FrameBatch:
        # An empty array is often float64 by accident, or has no width, and must not change the others.
        filled = [columns for _, columns in group if len(columns["features"])]
        filled = filled or [group[0][1] | {"features": np.zeros((0, width), np.float32)}]
        return FrameBatch(
            source,
            {name: np.concatenate([each[name] for each in filled]) for name in filled[0]},
            offsets_of([len(columns["features"]) for _, columns in group]),
            [name for name, _ in group],
            classes=classes,
        )

    for name, columns in items:
        array = columns["features"]
        if array.shape != (0, 0):
            is_matrix = array.ndim == 2 and array.dtype.kind in "fiu"
            if not (is_matrix and 0 < array.shape[1] == (width or array.shape[1])):
                raise TnetError(
                    f"{source}, utterance {name!r}: the array is {array.dtype} of shape {array.shape}; "
                    f"store numbers of shape (frames, {width or 'width'})"
                )
            width = array.shape[1]
        group.append((name, columns))
        frames += len(array)
        if width and (singly or frames >= group_frames(width)):
            yield joined()
            group, frames = [], 0
    if group and not width:
        raise TnetError(f"{source}: every utterance is empty; check how the features were made")
    if group:
        yield joined()
