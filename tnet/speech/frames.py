"""The frames of several utterances in host memory, joined along time so that NumPy works on all at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.speech.features import FeatureSettings
from tnet.speech.types import Utterance

#: Readers hand utterances on in groups of about this many feature values, or one utterance if that is more.
GROUP_VALUES = 1 << 20
GROUP_FRAMES = 1 << 15
USUAL_SHIFT = 0.01  # in seconds, for features that do not record theirs
#: Arrays with a row for each frame, under the archive's dataset names. `features` is always there.
Columns = dict[str, NDArray[Any]]
Matrix = NDArray[np.float32]
#: One utterance: its name and its columns.
Item = tuple[str, Columns]


@dataclass(frozen=True, eq=False)
class FrameBatch:
    """The columns of some utterances, with the row at which each starts. The lists have an item for each."""

    source: str  # for messages
    columns: Columns
    offsets: NDArray[np.int64]
    names: list[str]
    speakers: list[str] | None = None  # an unknown one is the empty string
    classes: list[str] | None = None
    frame_shift: float | None = None  # in seconds
    audio: FeatureSettings | None = None  # how the features were computed from audio
    first_frame: int = 0  # of the first utterance, if these rows do not begin at its start
    transcripts: list[str] | None = None
    records: Sequence[Utterance] | None = None  # if more is known of the utterances than the lists hold
    recordings: list[str] | None = None  # the recording that each comes from, or the empty string
    htk_processing: str | None = None  # of features from HTK files, as `HtkOptions.describe` names it
    model_labelled: list[bool] | None = None  # whether a model wrote each transcript

    @property
    def features(self) -> NDArray[Any]:
        return self.columns["features"]

    @property
    def utterances(self) -> Sequence[Utterance]:
        if self.records is not None:
            return self.records
        unknown = [None] * len(self.names)
        lists = self.speakers or unknown, self.transcripts or unknown, self.recordings or unknown
        rows = zip(self.names, *lists, self.model_labelled or [False] * len(unknown), strict=True)
        return [
            Utterance(
                name,
                speaker=speaker or None,
                text=text,
                stored_recording_id=recording or None,
                model_labelled=by_model,
            )
            for name, speaker, text, recording, by_model in rows
        ]

    def each(self, column: str = "features") -> Iterator[tuple[str, NDArray[Any]]]:
        """Give each utterance's name, and its rows of one column."""
        for name, (start, end) in zip(self.names, pairwise(self.offsets), strict=True):
            yield name, self.columns[column][start:end]

    def holding(
        self, utterances: Sequence[Utterance], columns: Columns, lengths: Sequence[int], first_frame: int = 0
    ) -> "FrameBatch":
        """Make a batch of other utterances, whose frames are of the same kind as these."""
        speakers = [utterance.speaker or "" for utterance in utterances]
        recordings = [utterance.recording_id or "" for utterance in utterances]
        texts = [utterance.text for utterance in utterances if utterance.text is not None]
        by_model = [utterance.model_labelled for utterance in utterances]
        return replace(
            self,
            columns=columns,
            offsets=offsets_of(lengths),
            names=[utterance.id for utterance in utterances],
            speakers=speakers if any(speakers) else None,
            recordings=recordings if any(recordings) else None,
            transcripts=texts if len(texts) == len(utterances) else None,
            model_labelled=by_model if any(by_model) else None,
            records=utterances,
            first_frame=first_frame,
        )

    def part(self, first: int, end: int) -> "FrameBatch":
        """Take the utterances from `first` up to `end`, without copying their frames."""
        offsets = self.offsets[first : end + 1]
        return replace(
            self,
            columns={name: column[offsets[0] : offsets[-1]] for name, column in self.columns.items()},
            offsets=offsets - offsets[0],
            names=self.names[first:end],
            speakers=self.speakers and self.speakers[first:end],
            recordings=self.recordings and self.recordings[first:end],
            transcripts=self.transcripts and self.transcripts[first:end],
            model_labelled=self.model_labelled and self.model_labelled[first:end],
            records=self.records and self.records[first:end],
        )

    def select(self, chosen: NDArray[np.bool_]) -> "FrameBatch":
        lengths = np.diff(self.offsets)
        rows = np.repeat(chosen, lengths)
        columns = {name: column[rows] for name, column in self.columns.items()}
        batch = self.holding(list(compress(self.utterances, chosen)), columns, lengths[chosen].tolist())
        return replace(batch, records=self.records and batch.records)

    def trimmed(self, left: int, right: int) -> "FrameBatch":
        """Take off the first `left` and the last `right` frames of each utterance."""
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
                f"{index[0] - self.offsets[utterance] + (0 if utterance else self.first_frame)}: "
                + complaint.format(self.columns[column][index])
            )

    def check_finite(self) -> "FrameBatch":
        limit = np.finfo(np.float32).max
        complaint = "holds {}, which is no finite float32; correct or remove the utterance"
        for name, column in self.columns.items():
            if column.dtype.kind != "f" or not column.size:
                continue
            if not -limit <= column.min() <= column.max() <= limit:
                self.refuse(~(np.abs(column) <= limit), name, f"'{name}' {complaint}")
        return self


def check_classes(part: FrameBatch, classes: list[str] | None, owner: str) -> None:
    for index, (own, other) in enumerate(zip(part.classes or [], classes or [], strict=False)):
        if own != other:
            raise TnetError(
                f"{part.source}: class {index} is {own!r}, but {other!r} in {owner}; "
                "use one label map for both, by tnet-pack --like or --label-map"
            )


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


def no_frames(source: str, width: int, settings: FeatureSettings | None = None) -> FrameBatch:
    """Make an empty batch, which only says what kind of frames are to come."""
    columns, shift = (
        {"features": np.zeros((0, width), np.float32)},
        settings.frame_shift if settings else None,
    )
    return FrameBatch(source, columns, offsets_of([]), [], frame_shift=shift, audio=settings)


def concatenated(parts: Sequence[Columns], width: int) -> Columns:
    """Join columns along time. An empty part often has another type by accident, so it does not count."""
    filled = [columns for columns in parts if len(columns["features"])]
    if not filled:
        return (parts[0] if parts else {}) | {"features": np.zeros((0, width), np.float32)}
    return {name: np.concatenate([columns[name] for columns in filled]) for name in filled[0]}


def moments(features: NDArray[Any]) -> NDArray[np.float64]:
    """Give three rows: the count of frames, and each column's sum and sum of squares."""
    squares = np.einsum("ij,ij->j", features, features, dtype=np.float64)
    return np.stack([np.full(len(squares), len(features)), features.sum(0, np.float64), squares])


def grouped(
    source: str, items: Iterable[Item], classes: list[str] | None = None, singly: bool = False
) -> Iterator[FrameBatch]:
    """Check arrays and join them into batches. `singly` hands each on before the next is asked for."""
    group: list[Item] = []
    width = frames = 0

    def joined() -> FrameBatch:
        return FrameBatch(
            source,
            concatenated([columns for _, columns in group], width),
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
