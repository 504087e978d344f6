"""A data set's transcripts as units, and their graphs on the device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.backends.ops.graphs import Graphs
from tnet.engine.graphs import ctc_graph, flattened, graph_buffers, write_graphs
from tnet.engine.plan import Transcribed
from tnet.training.data.shards import Shard, Shards

Ids = NDArray[np.int32]
_ARCS_A_STATE, _BYTES_A_STATE = 3, 76


class ShardGraphs(NamedTuple):
    """The graphs of a shard's utterances, on the host."""

    graphs: Graphs
    owners: NDArray[np.int64]  # the graph of each frame, or -1

    def write(self, ops: Ops, out: Transcribed) -> None:
        write_graphs(ops, self.graphs, out.graphs)
        ops.write(self.owners, out.owners[: len(self.owners)])


@dataclass(frozen=True, eq=False)
class Spelling:
    """The transcripts of a data set as units. Each sequence but `space` has an item for each utterance."""

    blank: int
    transcripts: Sequence[str]
    ids: Sequence[Ids | None]  # None if the utterance cannot be learnt from
    fewest_frames: NDArray[np.int64]  # that can hold its units
    space: Sequence[int] = ()  # the unit between two words, if there is one
    aligned: Sequence[Ids | None] = ()  # an aligner's unit for each frame

    @property
    def states(self) -> NDArray[np.int64]:
        return np.array([1 if ids is None else 2 * len(ids) + 1 for ids in self.ids])

    def bytes_a_frame(self, frames: int) -> int:
        """On the device, with the three columns."""
        return 12 + -(-_BYTES_A_STATE * int(self.states.sum()) // frames)

    def labels(self, shard: Shard) -> Ids:
        """The aligned labels of a shard's frames; -1 where there are none."""
        own = (self.aligned[index] if self.aligned else None for index in shard.utterances)
        parts = zip(own, shard.lengths, strict=True)
        return np.concatenate(
            [np.full(length, -1, np.int32) if each is None else each for each, length in parts]
        )

    def buffers(self, ops: Ops, shards: Shards, frames: int, rows: int, pieces: int = 0) -> Transcribed:
        """Make room on a device for the graphs of any utterances of so many `frames`, and for so many rows.

        With `pieces`, they may become so many, of which two may be joined and the new ones have no words.
        """
        states = self.states
        most_graphs = max(pieces, shards.most_utterances(frames))
        most_states = shards.most_in(frames, states) + pieces
        graphs = graph_buffers(ops, most_graphs, most_states, _ARCS_A_STATE * most_states)
        owners, guesses = (ops.zeros((rows,), np.int32) for _ in range(2))
        largest = 2 * int(states.max()) + 1 if pieces else int(states.max())
        return Transcribed(graphs, largest, owners, guesses, ops.zeros((1,), np.float32))

    def _joined(self, utterances: Sequence[int]) -> Ids | None:
        """Give the units of some utterances in turn; None if one of them cannot be learnt from."""
        parts = [np.zeros(0, np.int32)]
        for index in utterances:
            ids = self.ids[index]
            if ids is None:
                return None
            if len(ids):
                parts += [np.array(self.space, np.int32), ids] if len(parts) > 1 else [ids]
        return np.concatenate(parts)

    def graphs(self, groups: Iterable[Sequence[int]], lengths: NDArray[np.int64]) -> ShardGraphs:
        """Make a graph for each group of utterances, which has so many frames in all."""
        encoded = [self._joined(group) for group in groups]
        graphs = flattened([ctc_graph([] if ids is None else ids, self.blank) for ids in encoded])
        owners = [-1 if ids is None else place for place, ids in enumerate(encoded)]
        return ShardGraphs(graphs, np.repeat(owners, lengths))
