"""Declares reductions, and the ops that rest on them."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array, Moments, Rows


class SumOps(ABC):
    """Computes sums and statistics over columns, rows, batches and chunks."""

    @abstractmethod
    def column_sums(
        self, x: Array, out: Array, keep: float = 0.0, times: Array | None = None, scale: float = 1.0
    ) -> None:
        """Compute out = keep * out + scale * the column sums of x or of x * times, in the type of `out`."""

    @abstractmethod
    def row_sums(
        self, x: Array, out: Array, keep: float = 0.0, times: Array | None = None, scale: float = 1.0
    ) -> None:
        """Do as `column_sums` does, along the other axis."""

    @abstractmethod
    def batch_moments(
        self, sums: Array | None, rows: Rows, positions: int, rate: float, moments: Moments
    ) -> None:
        """Set the shift and scale from a batch, and move the running mean and variance towards it by `rate`.

        `sums` is float64 (2, channels): of x and of its squares, over `positions` values in each row that
        lies inside the data set. Without it, the shift and scale come from the running figures.
        """

    @abstractmethod
    def batch_norm_gradient(
        self,
        normalized: Array,
        dy: Array,
        sums: Array,
        summed: Rows,
        rows: Rows,
        scale: Array,
        gain: Array,
        out: Array,
    ) -> None:
        """Compute the derivative through the batch's own moments.

        `sums` are of dy and of dy * normalized, over the rows `summed`, of which this rank has `rows`.
        """

    @abstractmethod
    def chunk_sums(self, x: Array, rows: Rows, shrinkage: float | None, out: Array) -> None:
        """Give each row inside the data set the sum of such rows in its chunk, and the others 0.

        With `shrinkage`, the sum is divided by that plus the number of rows. The op is its own adjoint.
        """

    @abstractmethod
    def chunk_statistics(self, x: Array, rows: Rows, variance_floor: float, out: Array) -> None:
        """Write a row for each chunk: the means of its rows inside the data set and, if `out` is twice as
        wide as x, their standard deviations.

        A chunk without such rows counts as one row of zeros.
        """

    @abstractmethod
    def chunk_statistics_gradient(
        self, x: Array, dy: Array, rows: Rows, variance_floor: float, out: Array
    ) -> None:
        """Compute the derivative at the input of `chunk_statistics`.

        No derivative passes through a variance that was raised to the floor.
        """


def check_sums(x: Array, out: Array, times: Array | None, kept_axis: int) -> None:
    """Refuse operands whose shapes or types do not suit a sum that keeps `kept_axis`."""
    alike = times is None or (times.shape, times.dtype) == (x.shape, x.dtype)
    if not alike or len(x.shape) != 2 or out.shape != (x.shape[kept_axis],):
        factors = (
            f"{x.shape}" if times is None else f"{x.shape} of {x.dtype} times {times.shape} of {times.dtype}"
        )
        raise ValueError(f"cannot sum the {('rows', 'columns')[kept_axis]} of {factors} into {out.shape}")
