"""The LSTM cell. Each loop touches few arrays, or the compiler gives up proving that they are apart."""

from typing import Any

import numpy as np

from tnet.backends.arguments import Cell, CellErrors, Rows
from tnet.backends.cpu.compiled import ONE, clipped, compiled, sigmoid, tanh
from tnet.backends.cpu.elementwise import Matrix


def _fresh(rows: Rows, reverse: bool) -> Matrix:
    frames = rows.frames[:, 0]
    return np.asarray((frames < 0) | (rows.reach[frames, int(reverse)] == 0))


def forget(x: Matrix, rows: Rows, out: Matrix) -> None:
    out[...] = x
    out[_fresh(rows, reverse=False)] = 0


def _state(cell: Cell) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    streams, width = cell.cells.shape
    peepholes = np.zeros(3 * width, np.float32) if cell.peepholes is None else cell.peepholes
    gates = cell.gates.reshape(streams, 4, width)
    return _fresh(cell.rows, cell.reverse), gates, cell.previous, cell.cells, peepholes.reshape(3, width)


def lstm_cell(cell: Cell, recurrent: Matrix, bias: Matrix, cell_clip: float, out: Matrix) -> None:
    _forward(*_state(cell), recurrent, bias, np.float32(cell_clip), out)


@compiled
def _forward(
    fresh: Matrix,
    gates: Matrix,
    previous: Matrix,
    cells: Matrix,
    peepholes: Matrix,
    recurrent: Matrix,
    bias: Matrix,
    limit: Any,
    out: Matrix,
) -> None:
    width = cells.shape[1]
    nothing = np.zeros(4 * width, np.float32)
    for stream in range(len(cells)):
        before, fed = (nothing, nothing) if fresh[stream] else (previous[stream], recurrent[stream])
        sums, c, y = gates[stream].ravel(), cells[stream], out[stream]
        g, i, f, o = gates[stream, 0], gates[stream, 1], gates[stream, 2], gates[stream, 3]
        for at in range(4 * width):
            sums[at] += fed[at] + bias[at]
        for at in range(width):
            g[at] = tanh(g[at])
        for at in range(width):
            i[at] = sigmoid(i[at] + peepholes[0, at] * before[at])
        for at in range(width):
            f[at] = sigmoid(f[at] + peepholes[1, at] * before[at])
        for at in range(width):
            c[at] = clipped(g[at] * i[at] + f[at] * before[at], limit)
        for at in range(width):
            o[at] = sigmoid(o[at] + peepholes[2, at] * c[at])
        for at in range(width):
            y[at] = o[at] * tanh(c[at])


def lstm_cell_gradient(
    cell: Cell, dy: Matrix, diff_clip: float, cell_diff_clip: float, out: CellErrors
) -> None:
    state, errors = _state(cell), out.gates.reshape(len(dy), 4, -1)
    if out.last:
        out.cells[...] = 0
    _backward(*state, dy, np.float32(diff_clip), np.float32(cell_diff_clip), out.cells, errors)
    fresh, out.passed[...] = state[0], out.gates
    out.cells[fresh] = out.passed[fresh] = 0
    if out.peepholes is not None:
        terms = out.peepholes.reshape(len(dy), 3, -1)
        np.multiply(errors[:, 1:3], cell.previous[:, None], out=terms[:, :2])
        np.multiply(errors[:, 3], cell.cells, out=terms[:, 2])
        terms[fresh, :2] = 0


@compiled
def _backward(
    fresh: Matrix,
    gates: Matrix,
    previous: Matrix,
    cells: Matrix,
    peepholes: Matrix,
    dy: Matrix,
    limit: Any,
    cell_limit: Any,
    cell_errors: Matrix,
    errors: Matrix,
) -> None:
    width = cells.shape[1]
    nothing, squashed = np.zeros(width, np.float32), np.empty(width, np.float32)
    for stream in range(len(cells)):
        before, error, dc = nothing if fresh[stream] else previous[stream], dy[stream], cell_errors[stream]
        g, i, f, o = gates[stream, 0], gates[stream, 1], gates[stream, 2], gates[stream, 3]
        dg, di, df, do = errors[stream, 0], errors[stream, 1], errors[stream, 2], errors[stream, 3]
        for at in range(width):
            squashed[at] = tanh(cells[stream, at])
        for at in range(width):
            do[at] = error[at] * squashed[at] * o[at] * (ONE - o[at])
        for at in range(width):
            through = error[at] * o[at] * (ONE - squashed[at] * squashed[at])
            dc[at] = clipped(through + dc[at] + do[at] * peepholes[2, at], cell_limit)
        for at in range(width):
            do[at] = clipped(do[at], limit)
        for at in range(width):
            dg[at] = clipped(dc[at] * i[at] * (ONE - g[at] * g[at]), limit)
        for at in range(width):
            di[at] = clipped(dc[at] * g[at] * i[at] * (ONE - i[at]), limit)
        for at in range(width):
            df[at] = clipped(dc[at] * before[at] * f[at] * (ONE - f[at]), limit)
        for at in range(width):
            dc[at] = dc[at] * f[at] + di[at] * peepholes[0, at] + df[at] * peepholes[1, at]
