"""Declares the ops for one time step of a recurrent layer."""

from abc import ABC, abstractmethod

from tnet.backends.arguments import Array, Cell, CellErrors, Rows


class RecurrentOps(ABC):
    """Computes the parts of a recurrent time step that lie between its matrix products."""

    @abstractmethod
    def forget(self, x: Array, rows: Rows, out: Array) -> None:
        """Copy x, with zeros where a stream starts afresh. `rows` has a length of 1."""

    @abstractmethod
    def lstm_cell(self, cell: Cell, recurrent: Array, bias: Array, cell_clip: float, out: Array) -> None:
        """Compute an LSTM's gates, cells and output for one time step. A clip of 0 is off."""

    @abstractmethod
    def lstm_cell_gradient(
        self, cell: Cell, dy: Array, diff_clip: float, cell_diff_clip: float, out: CellErrors
    ) -> None:
        """Compute the derivatives of `lstm_cell`, clipped as in Kaldi."""
