"""A corpus's transcripts as units, and their graphs on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.engine.graphs import ctc_graph, graph_buffers, write_graphs
from tnet.engine.plan import Transcribed
from tnet.training.data.shards import Window, Windows

Numbers = NDArray[np.int32]
_ARCS_A_STATE, _BYTES_A_STATE = 3, 76


@dataclass(frozen=True, eq=False)
class Spelling:
    """Each sequence has an item for each utterance."""

    blank: int
    transcripts: Sequence[str]
    numbers: Sequence[Numbers | None]  # None if the utterance cannot be learnt from
    fewest_frames: NDArray[np.int64]  # that can hold its units
    aligned: Sequence[Numbers | None] = ()  # an aligner's unit for each frame

    @property
    def states(self) -> NDArray[np.int64]:
        return np.array([1 if each is None else 2 * len(each) + 1 for each in self.numbers])

    def bytes_a_frame(self, frames: int) -> int:
        """On the device, with the three columns."""
        return 12 + -(-_BYTES_A_STATE * int(self.states.sum()) // frames)

    def labels(self, window: Window) -> Numbers:
        """The aligned labels of a window's frames; -1 where there are none."""
        own = (self.aligned[index] if self.aligned else None for index in window.utterances)
        parts = zip(own, window.lengths, strict=True)
        return np.concatenate(
            [np.full(length, -1, np.int32) if each is None else each for each, length in parts]
        )

    def buffers(self, ops: Ops, windows: Windows, rows: int) -> Transcribed:
        """With room for the graphs of any window."""
        states, lengths = self.states, np.diff(windows.offsets)

        def most(counts: NDArray[np.int64]) -> int:
            densest = np.argsort(-counts / lengths)
            return int(
                counts[densest][: np.searchsorted(lengths[densest].cumsum(), windows.capacity) + 1].sum()
            )

        graphs = graph_buffers(ops, most(np.ones_like(states)), most(states), _ARCS_A_STATE * most(states))
        owners, guesses = (ops.zeros((rows,), np.int32) for _ in range(2))
        return Transcribed(graphs, int(states.max()), owners, guesses, ops.zeros((1,), np.float32))

    def write(self, ops: Ops, window: Window, out: Transcribed) -> None:
        own = [self.numbers[index] for index in window.utterances]
        write_graphs(ops, [ctc_graph([] if each is None else each, self.blank) for each in own], out.graphs)
        graphs = [-1 if each is None else place for place, each in enumerate(own)]
        ops.write(np.repeat(graphs, window.lengths), out.owners[: int(window.lengths.sum())])
