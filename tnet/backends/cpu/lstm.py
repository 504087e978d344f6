"""The LSTM cell. Gates are copied apart, because NumPy is much faster on contiguous arrays."""

import numpy as np

from tnet.backends.arguments import Cell, CellErrors, Rows
from tnet.backends.cpu.elementwise import Matrix, clip, sigmoid


def _fresh(rows: Rows, reverse: bool) -> Matrix:
    frames = rows.frames[:, 0]
    return np.flatnonzero((frames < 0) | (rows.reach[frames, int(reverse)] == 0))


def forget(x: Matrix, rows: Rows, out: Matrix) -> None:
    out[...] = x
    out[_fresh(rows, reverse=False)] = 0


def _by_gate(x: Matrix, gates: int = 4) -> Matrix:
    return x.reshape(len(x), gates, -1).swapaxes(0, 1)


def _without(x: Matrix, rows: Matrix) -> Matrix:
    if len(rows):
        x = x.copy()
        x[rows] = 0
    return x


def lstm_cell(cell: Cell, recurrent: Matrix, bias: Matrix, cell_clip: float, out: Matrix) -> None:
    fresh = _fresh(cell.rows, cell.reverse)
    previous = _without(cell.previous, fresh)
    gates = np.add(_by_gate(cell.gates), _by_gate(_without(recurrent, fresh)), order="C")
    gates += bias.reshape(4, 1, -1)
    g, i, f, o = gates
    peepholes = None if cell.peepholes is None else cell.peepholes.reshape(3, 1, -1)
    if peepholes is not None:
        gates[1:3] += peepholes[:2] * previous
    np.tanh(g, out=g)
    sigmoid(gates[1:3])
    np.add(g * i, f * previous, out=cell.cells)
    clip(cell.cells, cell_clip)
    if peepholes is not None:
        o += peepholes[2] * cell.cells
    sigmoid(o)
    np.multiply(o, np.tanh(cell.cells), out=out)
    _by_gate(cell.gates)[...] = gates


def lstm_cell_gradient(
    cell: Cell, dy: Matrix, diff_clip: float, cell_diff_clip: float, out: CellErrors
) -> None:
    fresh, gates = _fresh(cell.rows, cell.reverse), np.ascontiguousarray(_by_gate(cell.gates))
    previous, squashed, errors = _without(cell.previous, fresh), np.tanh(cell.cells), gates * (1 - gates)
    (g, i, f, o), (dg, di, df, do) = gates, errors
    peepholes = None if cell.peepholes is None else cell.peepholes.reshape(3, -1)
    do *= dy * squashed
    dc = dy * o * (1 - squashed * squashed)
    if not out.last:
        dc += out.cells
    if peepholes is not None:
        dc += do * peepholes[2]
    clip(dc, cell_diff_clip)
    np.multiply(dc * i, 1 - g * g, out=dg)
    di *= dc * g
    df *= dc * previous
    clip(errors, diff_clip)
    np.multiply(dc, f, out=out.cells)
    if peepholes is not None and out.peepholes is not None:
        out.cells[...] += di * peepholes[0] + df * peepholes[1]
        for error, state, term in zip(
            errors[1:], (previous, previous, cell.cells), _by_gate(out.peepholes, 3), strict=True
        ):
            np.multiply(error, state, out=term)
    _by_gate(out.gates)[...] = _by_gate(out.passed)[...] = errors
    out.cells[fresh] = out.passed[fresh] = 0
