"""Computes the LSTM cell.

Each loop touches few arrays, or the compiler gives up proving that they are apart.
"""

from functools import cache

import numpy as np

from tnet.backends.arguments import Cell, CellErrors, Rows
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, assign, clipped, fill, sigmoid, tanh
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part


@compiled
def _is_fresh(frames: Matrix, edges: Matrix, stream: int) -> bool:
    """Tell whether a stream has no past at this step: at an utterance's edge, and on padding."""
    return frames[stream, 0] < 0 or edges[frames[stream, 0], 0] == 0  # type: ignore[no-any-return]


@kernel
def _forget(first: int, end: int, x: Matrix, frames: Matrix, edges: Matrix, out: Matrix) -> None:
    for stream in range(first, end):
        assign(line(out, stream), line(x, stream))
        if _is_fresh(frames, edges, stream):
            fill(line(out, stream), ZERO)


def forget(x: Matrix, rows: Rows, out: Matrix) -> Task:
    return _forget(len(x), x.shape[1], x, rows.frames, rows.reach, out)


@cache
def _nothing(width: int) -> Matrix:
    return np.zeros(4 * width, np.float32)


def _state(cell: Cell) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix]:
    """Return the arguments that the forward and the backward kernel share."""
    nothing, edges = _nothing(cell.cells.shape[1]), cell.rows.reach[:, int(cell.reverse) :]
    peepholes = nothing if cell.peepholes is None else cell.peepholes
    return cell.rows.frames, edges, cell.gates, cell.previous, cell.cells, peepholes, nothing


@compiled
def _quarters(row: Matrix, width: int) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    return (
        part(row, 0, width),
        part(row, width, width),
        part(row, 2 * width, width),
        part(row, 3 * width, width),
    )


def lstm_cell(cell: Cell, recurrent: Matrix, bias: Matrix, cell_clip: float, out: Matrix) -> Task:
    return _forward(len(out), 16 * out.shape[1], *_state(cell), recurrent, bias, float(cell_clip), out)


@kernel
def _forward(
    first: int,
    end: int,
    frames: Matrix,
    edges: Matrix,
    gates: Matrix,
    previous: Matrix,
    cells: Matrix,
    peepholes: Matrix,
    nothing: Matrix,
    recurrent: Matrix,
    bias: Matrix,
    clip: float,
    out: Matrix,
) -> None:
    """Compute the gates, cells and outputs of one time step. An item is a stream."""
    width, limit = cells.shape[1], np.float32(clip)
    to_i, to_f, to_o, _ = _quarters(peepholes, width)
    for stream in range(first, end):
        fresh = _is_fresh(frames, edges, stream)
        before, fed = (nothing, nothing) if fresh else (line(previous, stream), line(recurrent, stream))
        sums, c, y = line(gates, stream), line(cells, stream), line(out, stream)
        g, i, f, o = _quarters(sums, width)
        for at in range(4 * width):
            sums[at] += fed[at] + bias[at]
        for at in range(width):
            g[at] = tanh(g[at])
        for at in range(width):
            i[at] = sigmoid(i[at] + to_i[at] * before[at])
        for at in range(width):
            f[at] = sigmoid(f[at] + to_f[at] * before[at])
        for at in range(width):
            c[at] = clipped(g[at] * i[at] + f[at] * before[at], limit)
        for at in range(width):
            o[at] = sigmoid(o[at] + to_o[at] * c[at])
        for at in range(width):
            y[at] = o[at] * tanh(c[at])


def lstm_cell_gradient(
    cell: Cell, dy: Matrix, diff_clip: float, cell_diff_clip: float, out: CellErrors
) -> Task:
    errors = (out.cells, out.last, out.gates, out.passed, dy[:0] if out.peepholes is None else out.peepholes)
    return _backward(
        len(dy), 16 * dy.shape[1], *_state(cell), dy, float(diff_clip), float(cell_diff_clip), *errors
    )


@kernel
def _backward(
    first: int,
    end: int,
    frames: Matrix,
    edges: Matrix,
    gates: Matrix,
    previous: Matrix,
    cells: Matrix,
    peepholes: Matrix,
    nothing: Matrix,
    dy: Matrix,
    clip: float,
    cell_clip: float,
    cell_errors: Matrix,
    last: bool,
    errors: Matrix,
    passed: Matrix,
    terms: Matrix,
) -> None:
    """Compute the derivatives of one time step. An item is a stream."""
    width, limit, cell_limit = cells.shape[1], np.float32(clip), np.float32(cell_clip)
    to_i, to_f, to_o, _ = _quarters(peepholes, width)
    for stream in range(first, end):
        fresh = _is_fresh(frames, edges, stream)
        before, c = nothing if fresh else line(previous, stream), line(cells, stream)
        error, dc = line(dy, stream), line(cell_errors, stream)
        g, i, f, o = _quarters(line(gates, stream), width)
        dg, di, df, do = _quarters(line(errors, stream), width)
        if last:
            fill(dc, ZERO)
        squashed = line(passed, stream)  # free until the end
        for at in range(width):
            squashed[at] = tanh(c[at])
        for at in range(width):
            do[at] = error[at] * squashed[at] * o[at] * (ONE - o[at])
        for at in range(width):
            through = error[at] * o[at] * (ONE - squashed[at] * squashed[at])
            dc[at] = clipped(through + dc[at] + do[at] * to_o[at], cell_limit)
        for at in range(width):
            do[at] = clipped(do[at], limit)
        for at in range(width):
            dg[at] = clipped(dc[at] * i[at] * (ONE - g[at] * g[at]), limit)
        for at in range(width):
            di[at] = clipped(dc[at] * g[at] * i[at] * (ONE - i[at]), limit)
        for at in range(width):
            df[at] = clipped(dc[at] * before[at] * f[at] * (ONE - f[at]), limit)
        for at in range(width):
            dc[at] = ZERO if fresh else dc[at] * f[at] + di[at] * to_i[at] + df[at] * to_f[at]
        assign(line(passed, stream), nothing if fresh else line(errors, stream))
        if len(terms):
            of_i, of_f, of_o, _ = _quarters(line(terms, stream), width)
            for at in range(width):
                of_i[at], of_f[at] = di[at] * before[at], df[at] * before[at]
            for at in range(width):
                of_o[at] = do[at] * c[at]
