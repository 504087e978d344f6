"""Fuses neighbouring tasks, so that threads synchronise less often and rows stay in the cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.regions import Access, Region, can_share_pass
from tnet.base.native.intrinsics import call_entry

_CACHED = 2048  # elements of each matrix, so that those of all stages fit in the first cache


@kernel
def _in_turn(first: int, end: int, stages: Matrix, rows: int) -> None:
    """Run all the stages on a few rows at a time."""
    for top in range(first, end, rows):
        for stage in range(len(stages)):
            call_entry(stages[stage, 0], top, min(top + rows, end), stages[stage, 1])


def _accesses(task: Task) -> list[Access]:
    """List the memory that a task touches. It does not say which rows it writes, so all count as written."""
    accesses = []
    for array in task.arguments:
        if isinstance(array, np.ndarray) and array.size:
            by_row = any(array is matrix for matrix in task.rows)
            matrix = array[:, None] if by_row and array.ndim == 1 else array
            region = Region.at(matrix.ctypes.data, matrix.shape, matrix.strides, matrix.itemsize)
            accesses.append(Access(region, by_row, by_row))
    return accesses


def _can_join(stages: Sequence[Task], task: Task) -> bool:
    """Tell whether `task` can share one pass over the rows with `stages`."""
    if not (stages[0].rows and task.rows and stages[0].count == task.count):
        return False
    return can_share_pass((access for stage in stages for access in _accesses(stage)), _accesses(task))


def _fused(stages: Sequence[Task]) -> Task:
    """Return one task that does the work of all the stages."""
    if len(stages) == 1:
        return stages[0]
    table = np.array([(stage.code.address, stage.words.ctypes.data) for stage in stages], np.int64)
    widest = max(matrix.size // len(matrix) for stage in stages for matrix in stage.rows)
    task = _in_turn(stages[0].count, sum(stage.cost for stage in stages), table, max(1, _CACHED // widest))
    return replace(task, arguments=(table, stages))


def fuse_rows(tasks: Sequence[Task]) -> list[Task]:
    """Make one task of each run of tasks that work on the same rows."""
    groups: list[list[Task]] = []
    for task in tasks:
        if not (groups and _can_join(groups[-1], task)):
            groups.append([])
        groups[-1].append(task)
    return [_fused(stages) for stages in groups]


def update_together(tasks: Sequence[Task]) -> list[Task]:
    """Let successive updates run side by side, since many parameters are too small to be shared out."""
    result: list[Task] = []
    running: set[int] = set()
    for task in tasks:
        concurrent = bool(task.parameter and running) and task.parameter not in running
        running = (running | {task.parameter} if concurrent else {task.parameter}) - {0}
        result.append(replace(task, concurrent=True) if concurrent else task)
    return result
