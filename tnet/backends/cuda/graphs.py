"""Forward-backward and Viterbi on a GPU."""

import numpy as np

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.kernel import Argument, Launch, over_rows
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.ops.graphs import Arcs, Trellis, check_trellis


def _batch(trellis: Trellis) -> tuple[Argument, ...]:
    graphs, frames = trellis.graphs, trellis.rows.frames
    return trellis.cells, trellis.log_likelihoods, frames, trellis.chosen, graphs.bounds, graphs.units


def _along(arcs: Arcs) -> tuple[Argument, ...]:
    return arcs.bounds, arcs.others, arcs.weights


def _by_chunk(kernel: str, scores: DeviceArray, trellis: Trellis, *arguments: Argument) -> Launch:
    """A block for each chunk. Frames follow one another, so each state gets its own thread where it can."""
    blocks = over_rows(trellis.chosen.shape[0], 4 * trellis.cells.shape[1])
    return Launch(kernel, (scores, scores), blocks, *_batch(trellis), *arguments)


class CudaGraphs(Recorder):
    def _forward(self, scores: DeviceArray, trellis: Trellis, best_only: bool) -> None:
        graphs = trellis.graphs
        arguments = (*_along(graphs.incoming), graphs.final, graphs.start, scores, best_only)
        self._add(_by_chunk("graphs.forward", scores, trellis, *arguments))

    def forward_backward(self, scores: DeviceArray, trellis: Trellis, occupancy: DeviceArray | None) -> None:
        check_trellis(scores, trellis, occupancy, None)
        self._forward(scores, trellis, False)
        if occupancy is not None:
            scratch = self.zeros((2 * trellis.chosen.shape[0], trellis.cells.shape[1]), np.float64)
            arguments = (*_along(trellis.graphs.outgoing), trellis.graphs.final, scores, scratch)
            self._add(_by_chunk("graphs.backward", scores, trellis, *arguments))
            warps = over_rows(trellis.rows.count, 1)
            self._add(Launch("graphs.sum_by_unit", (scores, scores), warps, *_batch(trellis), occupancy))

    def viterbi(self, scores: DeviceArray, trellis: Trellis, path: DeviceArray) -> None:
        check_trellis(scores, trellis, None, path)
        self._forward(scores, trellis, True)
        arguments = (*_along(trellis.graphs.incoming), trellis.graphs.final, path)
        self._add(_by_chunk("graphs.trace_back", scores, trellis, *arguments))

    def choose_graphs(self, owners: DeviceArray, trellis: Trellis) -> None:
        types, warps = (trellis.cells, trellis.cells), over_rows(trellis.chosen.shape[0], 1)
        self._add(Launch("graphs.choose", types, warps, owners, trellis.rows.frames, trellis.chosen))

    def path_error(
        self,
        scores: DeviceArray,
        occupancy: DeviceArray | None,
        trellis: Trellis,
        guesses: DeviceArray,
        totals: DeviceArray,
        gradient: DeviceArray | None,
    ) -> None:
        check_trellis(scores, trellis, occupancy, None)
        rows, types = trellis.rows, (scores, gradient or scores)
        batch = (rows.frames, rows.reach, trellis.chosen, trellis.log_likelihoods, rows.stride)
        results = (guesses, totals, gradient)
        blocks = over_rows(rows.count, scores.shape[1])
        self._add(Launch("objectives.path_error", types, blocks, scores, occupancy, *batch, *results))
