"""Runs forward-backward and Viterbi on a GPU."""

import numpy as np

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import over_rows
from tnet.backends.cuda.kernel import Argument, Launch
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.ops.graphs import Arcs, Trellis, check_trellis


def _batch(trellis: Trellis) -> tuple[Argument, ...]:
    return trellis.rows.frames, trellis.chosen, trellis.graphs.bounds, trellis.graphs.units


def _along(arcs: Arcs) -> tuple[Argument, ...]:
    return arcs.bounds, arcs.others, arcs.weights


class CudaGraphs(Recorder):
    """Implements `GraphOps` on a GPU."""

    def _by_chunk(
        self, kernel: str, scores: DeviceArray, trellis: Trellis, cells: DeviceArray, *arguments: Argument
    ) -> None:
        """Launch a block for each chunk. Frames follow one another, so each state gets a thread if it can."""
        blocks = over_rows(trellis.chosen.shape[0], 4 * cells.shape[1])
        self._add(Launch(kernel, (scores, scores), blocks, cells, *_batch(trellis), *arguments))

    def _forward(self, scores: DeviceArray, trellis: Trellis, best_only: bool) -> None:
        graphs = trellis.graphs
        arguments = (*_along(graphs.incoming), graphs.final, graphs.start, scores, best_only)
        self._by_chunk("graphs.forward", scores, trellis, trellis.cells, trellis.log_likelihoods, *arguments)

    def forward_backward(self, scores: DeviceArray, trellis: Trellis, occupancy: DeviceArray | None) -> None:
        check_trellis(scores, trellis, occupancy, None)
        self._forward(scores, trellis, False)
        if occupancy is not None:
            graphs, backward = trellis.graphs, self.scratch(trellis.cells.shape, np.float64)
            arguments = (*_along(graphs.outgoing), graphs.final, scores)
            self._by_chunk("graphs.backward", scores, trellis, backward, *arguments)
            warps = over_rows(trellis.rows.count, 1)
            arguments = (trellis.cells, *_batch(trellis), trellis.log_likelihoods, backward, occupancy)
            self._add(Launch("graphs.sum_by_unit", (scores, scores), warps, *arguments))

    def viterbi(self, scores: DeviceArray, trellis: Trellis, path: DeviceArray) -> None:
        check_trellis(scores, trellis, None, path)
        self._forward(scores, trellis, True)
        arguments = (trellis.log_likelihoods, *_along(trellis.graphs.incoming), trellis.graphs.final, path)
        self._by_chunk("graphs.trace_back", scores, trellis, trellis.cells, *arguments)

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
