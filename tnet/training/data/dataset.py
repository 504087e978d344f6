"""Presents chosen utterances of some archives as one run of frames."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.corpus import labelled
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.data.source import Source
from tnet.training.data.spelling import Spelling

Indices = NDArray[np.int64]
_SAMPLE_UTTERANCES, _SCATTERED_UTTERANCES = 200, 1000


@dataclass(frozen=True, eq=False)
class Dataset:
    """Some utterances of some archives. Only their positions are in memory.

    A *place* counts the frames of the whole archives, laid end to end. `offsets` count only the chosen
    frames.
    """

    sources: Sequence[Source]
    #: Where each utterance begins when the archives are laid end to end; rising. None is empty.
    places: Indices
    offsets: Indices
    spelling: Spelling | None = None

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Dataset":
        """Make a data set of all utterances that have frames."""
        lengths = np.concatenate([np.diff(source.offsets) for source in sources])
        offsets = offsets_of(lengths[lengths > 0])
        return cls(sources, offsets[:-1], offsets)

    @property
    def name(self) -> str:
        return ", ".join(str(source.path) for source in self.sources)

    @property
    def frames(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def head(self) -> FrameBatch:
        """Return a batch without frames that has the columns which `read` gives."""
        return labelled.join([source.head for source in self.sources])

    @cached_property
    def _ends(self) -> Indices:
        """Return the place where each archive ends."""
        return np.cumsum([source.frames for source in self.sources])

    @cached_property
    def archives(self) -> Indices:
        """Return the number of each utterance's archive."""
        return np.searchsorted(self._ends, self.places, "right")

    def listed(self, name: str, gaps: bool = False) -> list[str]:
        """Return each utterance's entry in a list such as `speakers`.

        If an archive lacks the list there are no entries at all, or with `gaps` empty ones for that archive.
        """
        lists = [source.listed(name) for source in self.sources]
        if not (gaps or all(lists)):
            return []
        lists = [
            own or [""] * (len(source.offsets) - 1) for own, source in zip(lists, self.sources, strict=True)
        ]
        entries = [entry for own in lists for entry in own]
        ends = np.cumsum(np.concatenate([np.diff(source.offsets) for source in self.sources]))
        return [entries[index] for index in np.searchsorted(ends, self.places, "right")]

    def select(self, chosen: NDArray[np.bool_]) -> "Dataset":
        """Return the data set of the utterances that a mask chooses."""
        return Dataset(self.sources, self.places[chosen], offsets_of(np.diff(self.offsets)[chosen]))

    def cut(self, offsets: Indices) -> "Dataset":
        """Return the same frames, with more boundaries between utterances."""
        return Dataset(self.sources, self._places_of(offsets[:-1]), offsets)

    def owners(self, frames: Any) -> Any:
        """Return the utterance that each frame belongs to."""
        return np.searchsorted(self.offsets, frames, "right") - 1

    def _places_of(self, frames: Any) -> Any:
        owners = self.owners(frames)
        return self.places[owners] + frames - self.offsets[owners]

    def holds(self, places: Indices) -> NDArray[np.bool_]:
        """Tell for each place whether it is in this data set."""
        owners = np.searchsorted(self.places, places, "right") - 1
        lengths = self.offsets[owners + 1] - self.offsets[owners]
        return (owners >= 0) & (places < self.places[owners] + lengths)

    def read(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[FrameBatch, NDArray[np.int32]]]:
        """Yield the frames of rising spans in bounded pieces, with their `Rows.reach` within the span."""
        with ExitStack() as stack:
            current = None
            for start, end in spans:
                first = start
                while first < end:
                    index, base, frames = self._next_piece(first, end)
                    if index != current:
                        stack.close()
                        current, file = index, stack.enter_context(self.sources[index].opened())
                    places, owners = self._places_of(frames) - base, self.owners(frames)
                    columns = file.columns(places[0], places[-1] + 1)
                    if places[-1] - places[0] >= len(places):
                        columns = {name: column[places - places[0]] for name, column in columns.items()}
                    before = frames - np.maximum(self.offsets[owners], start)
                    after = np.minimum(self.offsets[owners + 1], end) - 1 - frames
                    reach = np.stack([before, after], axis=1).clip(max=np.iinfo(np.int32).max)
                    piece = replace(self.sources[index].head, columns=columns)
                    yield labelled.conformed(piece, self.head), reach.astype(np.int32)
                    first += len(frames)

    def _next_piece(self, first: int, end: int) -> tuple[int, int, Indices]:
        """Plan one bounded read from `first` on. Return the archive, its first place, and the frames."""
        place = self._places_of(first)
        index = int(np.searchsorted(self._ends, place, "right"))
        source = self.sources[index]
        limit = min(place + source.piece_frames, self._ends[index])
        last = np.searchsorted(self.places, limit) - 1
        stop = min(end, self.offsets[last + 1], self.offsets[last] + limit - self.places[last])
        return index, int(self._ends[index]) - source.frames, np.arange(first, stop)

    def sample(self, frames: int) -> FrameBatch:
        """Read the first utterances of the first archive that has any, up to so many frames."""
        index, base, _ = self._next_piece(0, 1)
        source, pieces = self.sources[index], []
        frames = min(frames, 4 * source.piece_frames)
        with source.opened() as file:
            for place, length in zip(self.places[:_SAMPLE_UTTERANCES], np.diff(self.offsets), strict=False):
                if frames > 0 and place < base + source.frames:
                    pieces.append(file.piece(place - base, place - base + min(length, frames)))
                    frames -= length
        return replace(labelled.join(pieces), source=str(source.path), frame_shift=source.head.frame_shift)

    def scattered(self, frames: int) -> FrameBatch:
        """Read whole utterances from all over the data, which may be sorted by class; at least one."""
        chosen = np.random.default_rng(0).permutation(len(self.places))[:_SCATTERED_UTTERANCES]
        lengths, frames = np.diff(self.offsets)[chosen], min(frames, 4 * self.sources[0].piece_frames)
        places = self.places[chosen[: max(1, np.count_nonzero(np.cumsum(lengths) <= frames))]]
        owners, pieces = np.searchsorted(self._ends, places, "right"), {}
        for owner in np.unique(owners):
            with self.sources[owner].opened() as file:
                for index in np.flatnonzero(owners == owner):
                    start = places[index] - self._ends[owner] + self.sources[owner].frames
                    pieces[index] = file.piece(start, start + lengths[index])
        return labelled.join([pieces[index] for index in sorted(pieces)])
