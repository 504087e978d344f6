"""A data set's transcripts as units, and their graphs on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.backends.ops.graphs import Graphs
from tnet.engine.graphs import ctc_graph, flattened, graph_buffers
from tnet.engine.plan import Transcribed
from tnet.training.data.shards import Shard, Shards

Ids = NDArray[np.int32]
_ARCS_A_STATE, _BYTES_A_STATE = 3, 76


@dataclass(frozen=True, eq=False)
class Spelling:
    """Each sequence has an item for each utterance."""

    blank: int
    transcripts: Sequence[str]
    ids: Sequence[Ids | None]  # None if the utterance cannot be learnt from
    fewest_frames: NDArray[np.int64]  # that can hold its units
    aligned: Sequence[Ids | None] = ()  # an aligner's unit for each frame

    @property
    def states(self) -> NDArray[np.int64]:
        return np.array([1 if each is None else 2 * len(each) + 1 for each in self.ids])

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

    def buffers(self, ops: Ops, shards: Shards) -> Transcribed:
        """Make room on a device for the graphs of any shard."""
        states = self.states
        most_graphs, most_states = shards.most_in_one(np.ones_like(states)), shards.most_in_one(states)
        graphs = graph_buffers(ops, most_graphs, most_states, _ARCS_A_STATE * most_states)
        owners, guesses = (ops.zeros((shards.capacity,), np.int32) for _ in range(2))
        return Transcribed(graphs, int(states.max()), owners, guesses, ops.zeros((1,), np.float32))

    def graphs(self, shard: Shard) -> tuple[Graphs, NDArray[np.int64]]:
        """A shard's graphs on the host, and the graph of each of its frames, or -1."""
        encoded = [self.ids[index] for index in shard.utterances]
        graphs = flattened([ctc_graph([] if units is None else units, self.blank) for units in encoded])
        owners = [-1 if units is None else place for place, units in enumerate(encoded)]
        return graphs, np.repeat(owners, shard.lengths)
