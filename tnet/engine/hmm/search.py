"""Best paths and occupancies of utterances in their HMMs, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array, Rows
from tnet.backends.ops import Ops
from tnet.backends.ops.graphs import Trellis
from tnet.engine.graphs import StateGraph, upload_graphs
from tnet.speech.frames import Matrix

#: Features to the log scores of the units, frame by frame.
Scorer = Callable[[Matrix], Matrix]


def scaled(scorer: Scorer, factor: float) -> Scorer:
    return lambda observations: scorer(observations) * np.float32(factor)


class Outcome(NamedTuple):
    utterance: int
    log_likelihood: float  # -inf if there is no path
    values: NDArray[Any]  # a row for each frame


class Search:
    """Runs Viterbi and forward-backward. The results come in order of length, not in the order given."""

    def __init__(self, ops: Ops) -> None:
        self.ops = ops
        self._buffers: dict[str, Array] = {}

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: type) -> Array:
        """Reuse a buffer, since fresh memory for each batch would cost as much as the search itself."""
        if name not in self._buffers or self._buffers[name].shape[0] < prod(shape):
            self._buffers.pop(name, None)
            self._buffers[name] = self.ops.zeros((prod(shape),), dtype)
        return self._buffers[name][: prod(shape)].reshape(shape, copy=False)

    def _batches(self, features: Sequence[Matrix], graphs: Sequence[StateGraph]) -> Iterator[list[int]]:
        batch, widest = list[int](), 0
        for index in sorted(range(len(graphs)), key=lambda index: len(features[index])):
            units = graphs[index].units
            states = max(256, len(units), int(units.max()))  # the scores take room too
            cells = (len(batch) + 1) * len(features[index]) * max(widest, states)
            if batch and 8 * cells > self.ops.slice_bytes:
                yield batch
                batch, widest = [], 0
            if len(features[index]):
                batch, widest = [*batch, index], max(widest, states)
        if batch:
            yield batch

    def _run(
        self, features: Sequence[Matrix], graphs: Sequence[StateGraph], scorer: Scorer, wanted: str
    ) -> Iterator[Outcome]:
        ops = self.ops
        for batch in self._batches(features, graphs):
            lengths = np.array([len(features[index]) for index in batch])
            inside = np.arange(lengths.max()) < lengths[:, None]
            found = scorer(np.concatenate([features[index] for index in batch]))
            padded = np.zeros((*inside.shape, found.shape[1]), np.float32)
            padded[inside] = found
            scores = self._buffer("scores", (inside.size, found.shape[1]), np.float32)
            ops.write(padded.reshape(scores.shape), scores)
            states = max(len(graphs[index].units) for index in batch)
            trellis = Trellis(
                upload_graphs(ops, [graphs[index] for index in batch]),
                ops.constant(np.arange(len(batch))),
                Rows(ops.constant(np.where(inside, 0, -1)), None),
                self._buffer("cells", (inside.size, states), np.float64),
                ops.zeros((len(batch),), np.float64),
            )
            if wanted == "path":
                out = self._buffer("path", (inside.size,), np.int32)
                ops.record(partial(ops.viterbi, scores, trellis, out))()
            else:
                out = self._buffer("occupancy", scores.shape, np.float32)
                ops.record(partial(ops.forward_backward, scores, trellis, out))()
            values = ops.read(trellis.cells if wanted == "states" else out)
            values = values.reshape(*inside.shape, *values.shape[1:])
            for place, total in enumerate(ops.read(trellis.log_likelihoods)):
                yield Outcome(batch[place], float(total), values[place, : lengths[place]])

    def best_paths(
        self, features: Sequence[Matrix], graphs: Sequence[StateGraph], scorer: Scorer
    ) -> Iterator[Outcome]:
        """Find each frame's state. An utterance with no frames is left out."""
        return self._run(features, graphs, scorer, "path")

    def occupancies(
        self,
        features: Sequence[Matrix],
        graphs: Sequence[StateGraph],
        scorer: Scorer,
        of_states: bool = False,
    ) -> Iterator[Outcome]:
        """Find, for each frame, the probability of each unit or of each state."""
        return self._run(features, graphs, scorer, "states" if of_states else "units")
