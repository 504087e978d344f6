"""The stream of `(Utterance, Blocks)` that audio, archives and networks all give."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from typing import Any

from numpy.typing import NDArray

from tnet.base.prefetch import prefetch
from tnet.base.progress import progress_bar
from tnet.base.spill import Spill
from tnet.speech.frames import Columns, FrameBatch, concatenated, group_frames, runs
from tnet.speech.types import Utterance

BLOCKS_IN_MEMORY = 64  # of audio, some minutes


def _joined(blocks: Iterable[Columns], width: int) -> Iterator[Columns]:
    """Join small blocks, since each costs whoever takes it some calls."""
    waiting, frames = list[Columns](), 0
    for block in blocks:
        waiting.append(block)
        if (frames := frames + len(block["features"])) >= group_frames(width):
            yield concatenated(waiting, width) if waiting[1:] else block
            waiting, frames = [], 0
    if waiting:
        yield concatenated(waiting, width)


class Blocks:
    """One utterance's frames, block by block. Iterate over it to get the features of each block.

    `head` says what kind of frames they are: their source, width, classes, frame shift and settings.
    `length` is None until a live source has ended. Blocks that are made on request can be taken once, and
    only before the stream's next utterance is asked for.
    """

    __slots__ = ("columns", "head", "length")

    def __init__(self, head: FrameBatch, columns: Iterable[Columns], length: int | None = None) -> None:
        self.head, self.columns, self.length = head, columns, length

    @classmethod
    def of(cls, head: FrameBatch, features: Iterable[NDArray[Any]], length: int | None = None) -> "Blocks":
        return cls(head, ({"features": block} for block in features), length)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (block["features"] for block in self.columns)

    @property
    def width(self) -> int:
        return int(self.head.features.shape[1])

    @property
    def in_memory(self) -> bool:
        return isinstance(self.columns, list)

    def held(self) -> "Blocks":
        """Make all blocks now, so that they can be taken again and again. Many of them wait on disk."""
        if isinstance(self.columns, Collection):
            return self
        blocks = iter(self.columns)
        first = list(islice(blocks, BLOCKS_IN_MEMORY))
        if len(first) < BLOCKS_IN_MEMORY:
            self.columns = [concatenated(first, self.width)]
            self.length = len(self.columns[0]["features"])
            return self
        spill, length = Spill[int, Columns](), 0
        for block in _joined(chain(first, blocks), self.width):
            spill[len(spill)] = block
            length += len(block["features"])
        self.columns, self.length = spill.values(), length
        return self

    def count(self) -> int:
        """Give the number of frames. For a live source, that means waiting for its end."""
        return (self.held().length if self.length is None else self.length) or 0

    def whole(self) -> Columns:
        blocks = list(self.columns)
        return blocks[0] if len(blocks) == 1 else concatenated(blocks, self.width)

    def cut(self, frames: int) -> "Blocks":
        """Give the same frames in blocks of at most `frames`."""
        blocks = (
            {name: column[first : first + frames] for name, column in block.items()}
            for block in self.columns
            for first in range(0, len(block["features"]), frames)
        )
        return Blocks(self.head, blocks, self.length)

    def numbered(self) -> Iterator[tuple[int, Columns]]:
        """Give each block with the number of its first frame."""
        first = 0
        for block in self.columns:
            yield first, block
            first += len(block["features"])

    def batches(self, utterance: Utterance) -> Iterator[FrameBatch]:
        """Give each block as a batch of its own."""
        for first, block in self.numbered():
            yield self.head.holding([utterance], block, [len(block["features"])], first)


Pair = tuple[Utterance, Blocks]
#: Short utterances travel together, since a Python call for each would cost more than its frames do.
Part = FrameBatch | Pair


def pairs_of(part: Part) -> Iterator[Pair]:
    if not isinstance(part, FrameBatch):
        yield part
        return
    for utterance, (first, end) in zip(part.utterances, pairwise(part.offsets.tolist()), strict=True):
        columns = {name: column[first:end] for name, column in part.columns.items()}
        yield utterance, Blocks(part, [columns], end - first)


def as_batch(pairs: list[Pair]) -> FrameBatch:
    """Join utterances whose frames are of one kind, reading each of them whole."""
    parts, last = [blocks.whole() for _, blocks in pairs], pairs[-1][1]
    lengths = [len(columns["features"]) for columns in parts]
    return last.head.holding([utterance for utterance, _ in pairs], concatenated(parts, last.width), lengths)


def split(part: Part, frames: int) -> Iterator[Part]:
    """Give batches of at most `frames`. A longer utterance comes alone, in blocks of at most that."""
    if not isinstance(part, FrameBatch):
        utterance, blocks = part
        fits = blocks.length is not None and blocks.length <= frames
        yield as_batch([part]) if fits else (utterance, blocks.cut(frames))
        return
    for first, end in runs(part.offsets, frames):
        batch = part if end - first == len(part.names) else part.part(first, end)
        yield from [batch] if len(batch.features) <= frames else split(next(pairs_of(batch)), frames)


class UtteranceStream:
    """Utterances with their frames, which can be read once.

    Iterate over it to get `(Utterance, Blocks)`. Code that works on many utterances at once takes `batched`.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts: Iterable[Part] = parts._parts if isinstance(parts, UtteranceStream) else parts

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(map(pairs_of, self._parts))

    def batched(self) -> Iterator[Part]:
        """Give the utterances that are in memory as batches, and each other one as a pair, all in order."""
        waiting: list[Pair] = []
        frames = 0
        for part in self._parts:
            joins = not isinstance(part, FrameBatch) and part[1].in_memory
            if waiting and not (joins and head_of(part).frame_shift == waiting[0][1].head.frame_shift):
                yield as_batch(waiting)
                waiting, frames = [], 0
            if isinstance(part, FrameBatch) or not joins:
                yield part
                continue
            waiting.append(part)
            frames += max(1, part[1].count())
            if frames >= group_frames(part[1].width):
                yield as_batch(waiting)
                waiting, frames = [], 0
        if waiting:
            yield as_batch(waiting)

    def batches(self) -> Iterator[FrameBatch]:
        """Give batches of whole utterances. A long one is then held in memory."""
        return (part if isinstance(part, FrameBatch) else as_batch([part]) for part in self.batched())

    def map(self, change: Callable[[FrameBatch], FrameBatch]) -> "UtteranceStream":
        """Apply a change that keeps the number of rows to every batch, and to every block of a long one."""

        def changed(part: Part) -> Part:
            if isinstance(part, FrameBatch):
                return change(part)
            utterance, blocks = part
            head = change(blocks.head.holding([utterance], concatenated([], blocks.width), [0]))
            columns = (change(batch).columns for batch in blocks.batches(utterance))
            return utterance, Blocks(head, columns, blocks.length)

        return UtteranceStream(changed(part) for part in self.batched())

    def trimmed(self, left: int, right: int) -> "UtteranceStream":
        """Take frames off both ends of each utterance."""
        if not (left or right):
            return self
        return UtteranceStream(batch.trimmed(left, right) for batch in self.batches())

    def with_progress(self) -> "UtteranceStream":
        """Count the frames on a progress bar as they are taken."""

        def parts() -> Iterator[Part]:
            with progress_bar(unit=" frames", unit_scale=True) as bar:

                def counted(batch: FrameBatch) -> FrameBatch:
                    bar.update(len(batch.features))
                    return batch

                yield from self.map(counted).batched()

        return UtteranceStream(parts())

    @contextmanager
    def prefetched(self, **options: Any) -> Iterator["UtteranceStream"]:
        """Make the next batch or block in a thread while the last is in use. The options are `prefetch`'s."""

        def flattened() -> Iterator[Any]:
            for part in self.batched():
                yield part
                if not isinstance(part, FrameBatch):
                    yield from part[1].columns
                    yield None

        def nested(items: Iterator[Any]) -> Iterator[Part]:
            for item in items:
                if isinstance(item, FrameBatch):
                    yield item
                elif isinstance(item, tuple):  # any other is a block that was not taken
                    yield item[0], Blocks(item[1].head, iter(items.__next__, None), item[1].length)

        with prefetch(flattened(), **options) as items:
            yield UtteranceStream(nested(items))


def head_of(part: Part) -> FrameBatch:
    return part if isinstance(part, FrameBatch) else part[1].head
