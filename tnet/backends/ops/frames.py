"""Declares the ops that know which frame each row stands for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tnet.backends.arguments import Array, Cursor, Rows


class FrameOps(ABC):
    """Gathers batches, and moves rows within their utterances."""

    @abstractmethod
    def advance(self, cursor: Cursor) -> None:
        """Move to the next step and fetch its learning rate."""

    @abstractmethod
    def gather(
        self,
        features: Array,
        cursor: Cursor,
        rows: Rows,
        offsets: Sequence[int],
        shift: Array | None,
        scale: Array | None,
        out: Array,
    ) -> None:
        """Fill `rows.frames` for this step, and `out` with those frames, spliced and then normalised.

        A row outside the data set is filled as frame 0 would be.
        """

    @abstractmethod
    def splice(self, x: Array, rows: Rows, offsets: Sequence[int], out: Array, stride: int = 1) -> None:
        """Join the rows of `x` at `offsets` from each row, clamped to its utterance.

        Each chunk of `out` lacks the context used up, and keeps one row in `stride` of the rest.
        """

    @abstractmethod
    def splice_gradient(
        self, dy: Array, rows: Rows, offsets: Sequence[int], out: Array, stride: int = 1
    ) -> None:
        """Compute the adjoint of `splice`; `rows` describes `out`."""

    @abstractmethod
    def repeat_edges(self, x: Array, rows: Rows, count: int, out: Array) -> None:
        """Copy x, and fill each row outside the data set from the nearest row inside it.

        If that is more than `count` rows away, the row gets zeros. Two utterances in a chunk must be at least
        twice as many rows apart.
        """

    @abstractmethod
    def repeat_edges_gradient(self, dy: Array, rows: Rows, count: int, out: Array) -> None:
        """Compute the adjoint of `repeat_edges`."""

    @abstractmethod
    def trim(self, rows: Rows, margins: Sequence[int], shortest: int, out: Array) -> None:
        """Copy `rows.frames`, with -1 in the `margins` at an utterance's two ends.

        If it has fewer rows than `shortest`, half of the lack comes off each margin, the odd row off the
        second. One row always stays.
        """

    @abstractmethod
    def mask(self, x: Array, rows: Rows, out: Array, fill: float = 0.0) -> None:
        """Copy x, with `fill` in the rows that lie outside the data set."""
