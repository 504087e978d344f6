"""Shares one launch among many small calls of a kernel, such as the sums and updates of all parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import THREADS, Geometry
from tnet.backends.cuda.kernel import Argument, KernelCall, Launch, words
from tnet.backends.cuda.scheduling.work import Work, dependencies

#: Background work starts once it moves so many bytes: enough to be worth a launch, and soon enough to overlap
#: the rest of the step.
_ENOUGH_BYTES = 32 << 20

Upload = Callable[[NDArray[Any]], DeviceArray]


class KernelJob(Launch):
    """This is a call of a function that takes a `Share` of `blocks` blocks.

    `share_launches` makes it launchable.
    """

    def __init__(
        self, kernel: str, types: tuple[DeviceArray, DeviceArray], blocks: int, *arguments: Argument
    ) -> None:
        super().__init__(kernel, types, Geometry((blocks, 1), (THREADS, 1)), *arguments)
        self.moved_bytes = sum(prod(array.shape) * array.dtype.itemsize for array, _ in self.arrays)


@dataclass(eq=False)
class _Table:
    """Collects jobs of one kind, none of which needs another."""

    jobs: list[KernelJob] = field(default_factory=list)
    needs: set["_Table"] = field(default_factory=set)
    moved_bytes: int = 0

    def takes(self, job: KernelJob) -> bool:
        first = self.jobs[0]
        return (first.module, first.name, first.background) == (job.module, job.name, job.background)

    def launch(self, upload: Upload) -> KernelCall:
        """Upload the jobs' arguments as a table, and return the launch that runs them all."""
        blocks = np.array([job.geometry.grid[0] for job in self.jobs])
        arguments = [[word for argument in job.arguments for word in words(argument)] for job in self.jobs]
        owners = upload(np.repeat(np.arange(len(blocks), dtype=np.int32), blocks))
        table = upload(np.column_stack([blocks.cumsum() - blocks, blocks, arguments]))
        first, geometry = self.jobs[0], Geometry((int(blocks.sum()), 1), (THREADS, 1))
        launch = KernelCall(first.code, f"{first.name}_jobs", geometry, (owners, table))
        launch.reads += [owners, table]
        launch.stand_for(self.jobs)
        return launch


def share_launches(recorded: Sequence[Work], upload: Upload) -> list[Work]:
    """Replace the jobs with launches of tables. A job is put off until other work needs its result."""
    result: list[Work] = []
    waiting: list[_Table] = []  # each comes after those that it needs
    table_of: dict[int, _Table] = {}

    def start(tables: set[_Table]) -> None:
        """Launch those of these tables that still wait, after the ones that they need."""
        for table in [table for table in waiting if table in tables]:
            if table in waiting:
                start(table.needs)
                waiting.remove(table)
                result.append(table.launch(upload))

    for index, (work, earlier) in enumerate(zip(recorded, dependencies(recorded), strict=True)):
        needs = {table_of[other] for other in earlier if other in table_of}
        if not isinstance(work, KernelJob):
            start(needs)
            result.append(work)
            continue
        free_from = max((place + 1 for place, table in enumerate(waiting) if table in needs), default=0)
        alone = work.background and work.moved_bytes >= _ENOUGH_BYTES
        table = next((table for table in waiting[free_from:] if table.takes(work) and not alone), _Table())
        if not table.jobs:
            waiting.append(table)
        table.jobs.append(work)
        table.needs |= needs
        table.moved_bytes += work.moved_bytes
        table_of[index] = table
        if work.background and table.moved_bytes >= _ENOUGH_BYTES:
            start({table})
    start(set(waiting))
    return result
