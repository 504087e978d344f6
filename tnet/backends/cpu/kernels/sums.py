"""Computes sums by column and by row."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np

from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import fill
from tnet.backends.ops.sums import check_sums
from tnet.base.native.declaring import compiled, reduction
from tnet.base.native.intrinsics import line, part

# Runs of terms are summed apart, in float64, and then joined. The shape alone decides where they are cut.
_MOST_RUNS, _COLUMN_RUN, _ROW_RUN = 64, 256, 1 << 14
_BAND = 2048  # columns whose sums stay in the first cache


@compiled
def _four(x: Matrix, row: int, step: int, side: int, width: int) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Return the same columns of four rows that lie `step` apart."""
    return (
        part(line(x, row), side, width),
        part(line(x, row + step), side, width),
        part(line(x, row + 2 * step), side, width),
        part(line(x, row + 3 * step), side, width),
    )


@kernel
def _sum_columns(first: int, end: int, x: Matrix, times: Matrix, runs: Matrix) -> None:
    """Sum columns into `runs`. An item is a run of rows in a band of columns."""
    for item in range(first, end):
        run, band = divmod(item, -(-x.shape[1] // _BAND))
        side, width = band * _BAND, min(_BAND, x.shape[1] - band * _BAND)
        top, bottom = len(x) * run // len(runs), len(x) * (run + 1) // len(runs)
        sums = part(line(runs, run), side, width)
        fill(sums, 0.0)
        # A row from each quarter of the run: memory is fetched ahead for long streams, not for neighbours.
        quarter = (bottom - top) // 4
        for row in range(top, top + quarter):
            a, b, c, d = _four(x, row, quarter, side, width)
            p, q, r, s = _four(times, row, quarter, side, width)
            if len(times):
                for at in range(width):
                    pair = np.float64(a[at]) * p[at] + np.float64(b[at]) * q[at]
                    sums[at] += pair + np.float64(c[at]) * r[at] + np.float64(d[at]) * s[at]
            else:
                for at in range(width):
                    sums[at] += np.float64(a[at]) + b[at] + c[at] + d[at]
        for row in range(top + 4 * quarter, bottom):
            a, p = part(line(x, row), side, width), part(line(times, row), side, width)
            for at in range(width):
                sums[at] += np.float64(a[at]) * p[at] if len(times) else np.float64(a[at])


@reduction
def _total(x: Matrix, times: Matrix, row: int, side: int, width: int) -> float:
    """Return the sum of some columns of one row of x, or of x * times."""
    total, terms, factors = 0.0, part(line(x, row), side, width), part(line(times, row), side, width)
    if len(times):
        for at in range(width):
            total += np.float64(terms[at]) * factors[at]
    else:
        for at in range(width):
            total += terms[at]
    return total


@kernel
def _sum_runs(first: int, end: int, x: Matrix, times: Matrix, runs: Matrix) -> None:
    """Sum rows into `runs`. An item is a run of columns in one row."""
    length = -(-x.shape[1] // len(runs))
    for item in range(first, end):
        row, run = divmod(item, len(runs))
        runs[run, row] = _total(x, times, row, run * length, min(length, x.shape[1] - run * length))


@kernel
def _sum_rows(first: int, end: int, x: Matrix, times: Matrix, out: Matrix, keep: float, scale: float) -> None:
    """Sum rows that are short enough to be one run."""
    result = part(out, first, end - first)
    for at in range(len(result)):
        result[at] = scale * _total(x, times, first + at, 0, x.shape[1]) + (
            keep * result[at] if keep else 0.0
        )


@kernel
def _join(first: int, end: int, runs: Matrix, out: Matrix, keep: float, scale: float) -> None:
    """Add up the sums of the runs, in order."""
    totals, result = part(line(runs, 0), first, end - first), part(out, first, end - first)
    for run in range(1, len(runs)):
        more = part(line(runs, run), first, end - first)
        for at in range(len(result)):
            totals[at] += more[at]
    for at in range(len(result)):
        result[at] = scale * totals[at] + (keep * result[at] if keep else 0.0)


def _count_runs(terms: int, length: int) -> int:
    return min(max(1, terms // length), _MOST_RUNS)


def column_sums(
    x: Matrix, out: Matrix, keep: float = 0.0, times: Matrix | None = None, scale: float = 1.0
) -> list[Task]:
    """Return the tasks that sum runs of rows apart, and then join those sums."""
    check_sums(x, out, times, kept_axis=1)
    times = x[:0] if times is None else times
    if x.flags.c_contiguous and times.flags.c_contiguous:
        # Short rows are taken several at a time, end to end, or the loop over one would be mostly overhead.
        most = min(_BAND // 4 // len(out), len(x) // _COLUMN_RUN * 4)
        width = len(out) * gcd(len(x), 1 << max(1, most).bit_length() - 1)
        x, times = x.reshape(-1, width), times.reshape(-1, width)
    runs = np.zeros((_count_runs(len(x), _COLUMN_RUN), x.shape[1]))
    items, joined = len(runs) * -(-x.shape[1] // _BAND), runs.reshape(-1, len(out))
    return [
        _sum_columns(items, x.size // items // 2, x, times, runs),
        _join(len(out), len(joined), joined, out, float(keep), float(scale)),
    ]


def row_sums(
    x: Matrix, out: Matrix, keep: float = 0.0, times: Matrix | None = None, scale: float = 1.0
) -> list[Task]:
    check_sums(x, out, times, kept_axis=0)
    times, count = x[:0] if times is None else times, _count_runs(x.shape[1], _ROW_RUN)
    if count == 1:
        return [_sum_rows(len(x), x.shape[1] // 2, x, times, out, float(keep), float(scale))]
    runs = np.zeros((count, len(out)))
    return [
        _sum_runs(runs.size, x.size // runs.size // 2, x, times, runs),
        _join(len(out), len(runs), runs, out, float(keep), float(scale)),
    ]


def sum_of_squares(arrays: Sequence[Matrix], out: Matrix) -> list[Task]:
    """Return the tasks that sum the squares of all elements. The arrays are taken concurrently."""
    rows = [array.reshape((1, -1), copy=False) for array in arrays]
    ends = np.cumsum([_count_runs(row.size, _ROW_RUN) for row in rows])
    runs = np.zeros((ends[-1], 1))
    tasks = [
        replace(_sum_runs(len(sums), row.size // len(sums), row, row, sums), concurrent=index > 0)
        for index, (row, sums) in enumerate(zip(rows, np.split(runs, ends[:-1]), strict=True))
    ]
    return [*tasks, _join(1, len(runs), runs, out, 0.0, 1.0)]
