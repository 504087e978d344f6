"""Runs forward-backward and Viterbi. An item of a kernel is a chunk, so one thread has a whole utterance."""

import numpy as np

from tnet.backends.arguments import Program, Total
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.ops import Ops
from tnet.backends.ops.graphs import Trellis, check_trellis
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part

_NEGLIGIBLE = 1e-12  # a state's probability that is not passed on
_OUTWEIGHED = 20.0  # a term this many nats below another does not change their sum
_LOSS, _WEIGHT, _FRAMES = int(Total.LOSS), int(Total.WEIGHT), int(Total.FRAMES)


@compiled
def _span(frames: Matrix, chunk: int) -> tuple[int, int]:
    """Return the first row of a chunk's utterance, and the end."""
    first = count = 0
    for place in range(frames.shape[1] - 1, -1, -1):
        if frames[chunk, place] >= 0:
            first, count = place, count + 1
    first += chunk * frames.shape[1]
    return first, first + count


@compiled
def _log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b)).

    Sums stay in float64, since they grow with the utterance; the correction needs only float32.
    """
    high, distance = max(a, b), abs(a - b)
    if distance < _OUTWEIGHED:
        return high + float(np.log(np.float32(1) + np.exp(np.float32(-distance))))
    return high if a == a and b == b else np.nan


@kernel
def _forward(
    first: int,
    end: int,
    scores: Matrix,
    cells: Matrix,
    frames: Matrix,
    chosen: Matrix,
    bounds: Matrix,
    units: Matrix,
    final: Matrix,
    arc_bounds: Matrix,
    sources: Matrix,
    weights: Matrix,
    totals: Matrix,
    start: Matrix,
    best_only: int,
) -> None:
    """Fill `cells` with the forward scores, summing over paths or, with `best_only`, keeping the best."""
    for chunk in range(first, end):
        graph = chosen[chunk]
        totals[chunk] = 0 if graph < 0 else -np.inf
        top, bottom = _span(frames, chunk)
        if graph < 0 or top == bottom or bounds[graph + 1] - bounds[graph] > cells.shape[1]:
            continue
        base, states = bounds[graph], bounds[graph + 1] - bounds[graph]
        graph_units, graph_arcs = part(units, base, states), part(arc_bounds, base, states + 1)
        for state in range(states):
            cells[top, state] = np.float64(start[base + state]) + scores[top, graph_units[state]]
        for row in range(top + 1, bottom):
            before, now, score = line(cells, row - 1), line(cells, row), line(scores, row)
            # Unsigned indices avoid the test for one that counts from the end.
            for state in range(states):
                total = -np.inf
                for arc in range(np.uint64(graph_arcs[state]), np.uint64(graph_arcs[state + 1])):
                    term = before[np.uint32(sources[arc])] + weights[arc]
                    total = max(total, term) if best_only else _log_add(total, term)
                now[state] = total + score[np.uint32(graph_units[state])]
        for state in range(states):
            term = cells[bottom - 1, state] + final[base + state]
            totals[chunk] = max(totals[chunk], term) if best_only else _log_add(totals[chunk], term)


@kernel
def _backward(
    first: int,
    end: int,
    scores: Matrix,
    cells: Matrix,
    frames: Matrix,
    chosen: Matrix,
    bounds: Matrix,
    units: Matrix,
    final: Matrix,
    arc_bounds: Matrix,
    sources: Matrix,
    weights: Matrix,
    totals: Matrix,
    scratch: Matrix,
    occupancy: Matrix,
) -> None:
    """Compute the occupancies.

    Each state hands its probability back along its arcs, so the many improbable ones cost little.
    """
    for chunk in range(first, end):
        for row in range(chunk * frames.shape[1], (chunk + 1) * frames.shape[1]):
            line(occupancy, row)[:] = 0
        graph = chosen[chunk]
        if graph < 0 or not np.isfinite(totals[chunk]):
            continue
        top, bottom = _span(frames, chunk)
        base, states = bounds[graph], bounds[graph + 1] - bounds[graph]
        shares, earlier = line(scratch, 2 * chunk), line(scratch, 2 * chunk + 1)
        for state in range(states):
            shares[state] = np.exp(cells[bottom - 1, state] + final[base + state] - totals[chunk])
        for row in range(bottom - 1, top - 1, -1):
            now, mass = line(cells, row), 0.0
            for state in range(states):
                earlier[state] = 0
                mass += shares[state]
            for state in range(states):
                share = shares[state] / mass  # so that rounding errors do not build up along the utterance
                if share > _NEGLIGIBLE:
                    unit = units[base + state]
                    occupancy[row, unit] += share
                    if row > top:
                        arrived = now[state] - scores[row, unit]
                        for arc in range(arc_bounds[base + state], arc_bounds[base + state + 1]):
                            along = cells[row - 1, sources[arc]] + weights[arc] - arrived
                            earlier[sources[arc]] += share * np.exp(np.float32(along))
                now[state] = share
            shares, earlier = earlier, shares


@kernel
def _trace_back(
    first: int,
    end: int,
    cells: Matrix,
    frames: Matrix,
    chosen: Matrix,
    bounds: Matrix,
    units: Matrix,
    final: Matrix,
    arc_bounds: Matrix,
    sources: Matrix,
    weights: Matrix,
    totals: Matrix,
    path: Matrix,
) -> None:
    """Follow the best path back from the best final state, finding each best arc again."""
    for chunk in range(first, end):
        part(path, chunk * frames.shape[1], frames.shape[1])[:] = -1
        graph = chosen[chunk]
        if graph < 0 or not np.isfinite(totals[chunk]):
            continue
        top, bottom = _span(frames, chunk)
        base, state = bounds[graph], 0
        for candidate in range(bounds[graph + 1] - base - 1, -1, -1):
            if cells[bottom - 1, candidate] + final[base + candidate] == totals[chunk]:
                state = candidate
        for row in range(bottom - 1, top, -1):
            path[row], best = state, -np.inf
            for arc in range(arc_bounds[base + state], arc_bounds[base + state + 1]):
                term = cells[row - 1, sources[arc]] + weights[arc]
                if term > best:
                    best, state = term, sources[arc]
        path[top] = state


@kernel
def _choose(first: int, end: int, owners: Matrix, frames: Matrix, chosen: Matrix) -> None:
    for chunk in range(first, end):
        chosen[chunk] = owners[frames[chunk, 0]] if frames[chunk, 0] >= 0 else -1


@kernel
def _path_error(
    first: int,
    end: int,
    scores: Matrix,
    occupancy: Matrix,
    frames: Matrix,
    reach: Matrix,
    chosen: Matrix,
    log_likelihoods: Matrix,
    guesses: Matrix,
    totals: Matrix,
    gradient: Matrix,
    stride: int,
) -> None:
    """Add each row to the totals, note its best unit, and write its derivative."""
    for row in range(first, end):
        chunk, place = divmod(row, frames.shape[1])
        frame, score = frames[chunk, place], line(scores, row)
        counts = frame >= 0 and chosen[chunk] >= 0 and log_likelihoods[chunk] != -np.inf
        if frame >= 0:
            guesses[frame] = score.argmax()
        if counts:
            totals[row, _LOSS] -= 0 if place else log_likelihoods[chunk]
            totals[row, _WEIGHT] += 1
            totals[row, _FRAMES] += min(stride, reach[frame, 1] + 1)
        for unit in range(len(score) if len(gradient) else 0):
            gradient[row, unit] = np.exp(score[unit]) - occupancy[row, unit] if counts else 0


def _arguments(
    trellis: Trellis,
) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix]:
    graphs, arcs = trellis.graphs, trellis.graphs.incoming
    batch = (trellis.cells, trellis.rows.frames, trellis.chosen)
    states = (graphs.bounds, graphs.units, graphs.final)
    return (*batch, *states, arcs.bounds, arcs.others, arcs.weights, trellis.log_likelihoods)


def _size(trellis: Trellis) -> tuple[int, int]:
    """Return the count of items and the cost of one."""
    chunks, length = trellis.rows.frames.shape
    return chunks, 8 * length * trellis.cells.shape[1]


class CpuGraphs(Ops):
    """Implements `GraphOps` on the CPU."""

    _work: list[Task | Program]

    def forward_backward(self, scores: Matrix, trellis: Trellis, occupancy: Matrix | None) -> None:
        check_trellis(scores, trellis, occupancy, None)
        self._work.append(_forward(*_size(trellis), scores, *_arguments(trellis), trellis.graphs.start, 0))
        if occupancy is not None:
            scratch = self.zeros((2 * len(trellis.chosen), trellis.cells.shape[1]), np.float64)
            self._work.append(_backward(*_size(trellis), scores, *_arguments(trellis), scratch, occupancy))

    def viterbi(self, scores: Matrix, trellis: Trellis, path: Matrix) -> None:
        check_trellis(scores, trellis, None, path)
        self._work.append(_forward(*_size(trellis), scores, *_arguments(trellis), trellis.graphs.start, 1))
        self._work.append(_trace_back(*_size(trellis), *_arguments(trellis), path))

    def choose_graphs(self, owners: Matrix, trellis: Trellis) -> None:
        self._work.append(_choose(len(trellis.chosen), 1, owners, trellis.rows.frames, trellis.chosen))

    def path_error(
        self,
        scores: Matrix,
        occupancy: Matrix | None,
        trellis: Trellis,
        guesses: Matrix,
        totals: Matrix,
        gradient: Matrix | None,
    ) -> None:
        check_trellis(scores, trellis, occupancy, None)
        rows = trellis.rows
        wanted, out = (scores[:0] if array is None else array for array in (occupancy, gradient))
        batch = (rows.frames, rows.reach, trellis.chosen, trellis.log_likelihoods)
        self._work.append(
            _path_error(
                rows.count, 8 * scores.shape[1], scores, wanted, *batch, guesses, totals, out, rows.stride
            )
        )
