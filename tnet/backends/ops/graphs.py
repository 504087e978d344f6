"""Declares forward-backward and Viterbi over a small graph for each utterance.

A path takes one state in each frame. Its score is the sum of its start, arc and final weights and of the
score of each state's unit in its frame. All weights and scores are logarithms, and -inf forbids.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tnet.backends.arguments import Array, Rows


@dataclass(frozen=True)
class Arcs:
    """Holds arcs, grouped by the state at one of their ends."""

    bounds: Array  # int64 (states + 1,): where each state's arcs begin
    others: Array  # int32 (arcs,): the state at the other end, counted within its graph
    weights: Array  # float32 (arcs,)


@dataclass(frozen=True)
class Graphs:
    """Holds many graphs, laid end to end in vectors. `tnet.engine.graphs` makes them."""

    bounds: Array  # int64 (graphs + 1,): where each graph's states begin
    units: Array  # int32 (states,): the column of the scores that each state reads
    start: Array  # float32 (states,)
    final: Array  # float32 (states,)
    incoming: Arcs
    outgoing: Arcs


@dataclass(frozen=True)
class Trellis:
    """Holds a batch of utterances with their graphs, and room for a value for each row and state.

    Each chunk of `rows` holds one whole utterance, with padding before or after it. A chunk has no path if it
    has no frames, or if its graph has more states than `cells` has columns.
    """

    graphs: Graphs
    chosen: Array  # int64 (chunks,): each chunk's graph; -1 for none
    rows: Rows
    cells: Array  # float64 (rows, states)
    #: float64 (chunks,): the result. It is -inf where there is no path, and 0 for a chunk with no graph.
    log_likelihoods: Array


class GraphOps(ABC):
    """Sums or searches the paths through each utterance's graph."""

    @abstractmethod
    def choose_graphs(self, owners: Array, trellis: Trellis) -> None:
        """Fill `trellis.chosen` from `owners`, int32 (frames,), the graph of each frame's utterance.

        Each chunk must begin with its utterance.
        """

    @abstractmethod
    def path_error(
        self,
        scores: Array,
        occupancy: Array | None,
        trellis: Trellis,
        guesses: Array,
        totals: Array,
        gradient: Array | None,
    ) -> None:
        """Compute the loss -log_likelihood and its derivative by the logits.

        It follows `forward_backward` on log probabilities. Each row weighs 1 and counts the frames that it
        stands for. A chunk with no graph or no path adds nothing. In `guesses`, int32 (frames,), each row's
        frame gets its best unit.
        """

    @abstractmethod
    def forward_backward(self, scores: Array, trellis: Trellis, occupancy: Array | None) -> None:
        """Sum over all paths. `scores` and `occupancy`, which is float32, are (rows, units).

        The occupancy is the probability of each unit in each row, and so the derivative of the log-likelihood
        by the scores. It is 0 on padding and in a chunk with no path. Where there is a path, the cells are
        left holding the probability of each state. Without `occupancy`, only the log-likelihood is found.
        """

    @abstractmethod
    def viterbi(self, scores: Array, trellis: Trellis, path: Array) -> None:
        """Find the best path: its score, and in `path`, int32 (rows,), each row's state within its graph.

        A row on padding or in a chunk with no path gets -1. Ties go to the first final state and first arc.
        """


def check_trellis(scores: Array, trellis: Trellis, occupancy: Array | None, path: Array | None) -> None:
    """Refuse arrays of the wrong shape or type, since kernels do not check their indices."""
    chunks, rows = trellis.rows.frames.shape[:1], trellis.rows.count
    for name, array, shape, dtype in (
        ("scores", scores, (rows, scores.shape[-1]), scores.dtype),
        ("chosen", trellis.chosen, chunks, "int64"),
        ("cells", trellis.cells, (rows, trellis.cells.shape[-1]), "float64"),
        ("log_likelihoods", trellis.log_likelihoods, chunks, "float64"),
        ("occupancy", occupancy, scores.shape, "float32"),
        ("path", path, (rows,), "int32"),
    ):
        if array is not None and (array.shape != shape or array.dtype != dtype):
            raise ValueError(f"{name} must be {shape} of {dtype}, not {array.shape} of {array.dtype}")
