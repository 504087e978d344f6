"""Fuses kernels that work row by row, so that a row goes through all of them while it is in the cache."""

from collections.abc import Sequence

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import over_whole_rows
from tnet.backends.cuda.kernel import KernelCall, Launch
from tnet.backends.cuda.scheduling.work import Work, dependencies
from tnet.backends.cuda.sources import fused_source
from tnet.backends.regions import Access, can_share_pass

_MOST_STAGES = 8  # whose arguments fit in the 4 KB that a launch may have
_WIDEST = 8192  # a longer row is better shared among blocks


def _matrices(work: Work) -> list[DeviceArray]:
    """Return the arrays that a launch takes by row; none if it cannot be fused."""
    arrays = work.arrays if isinstance(work, Launch) else []
    by_row = [array for array, parameter in arrays if parameter.container == "ByRow"]
    return by_row if all(len(array.shape) == 2 and array.shape[1] <= _WIDEST for array in by_row) else []


def _accesses(launch: Launch) -> list[Access]:
    return [Access(array.region, not kind.const, kind.container == "ByRow") for array, kind in launch.arrays]


def _can_join(stages: Sequence[Work], work: Work) -> bool:
    """Tell whether `work` can share one launch with `stages`."""
    before, after = _matrices(stages[0]), _matrices(work)
    if not (before and after) or len(stages) == _MOST_STAGES:
        return False
    assert isinstance(work, Launch)
    earlier = (access for stage in stages if isinstance(stage, Launch) for access in _accesses(stage))
    alike = before[0].shape[0] == after[0].shape[0] and stages[0].background == work.background
    return alike and can_share_pass(earlier, _accesses(work))


def _fused(stages: Sequence[Work]) -> Work:
    """Return one launch that does the work of all the stages."""
    if len(stages) == 1:
        return stages[0]
    launches = [stage for stage in stages if isinstance(stage, Launch)]
    matrices = [matrix for launch in launches for matrix in _matrices(launch)]
    widths = [matrix.shape[1] for matrix in matrices]
    geometry = over_whole_rows(matrices[0].shape[0], max(min(widths), max(widths) // 4), *matrices)
    name = "_then_".join(launch.name for launch in launches)
    code = fused_source(name, tuple((launch.module, launch.name) for launch in launches))
    call = KernelCall(code, name, geometry, [value for launch in launches for value in launch.arguments])
    call.stand_for(launches)
    return call


def fuse_rows(recorded: Sequence[Work]) -> list[Work]:
    """Join each kernel to the last piece of work that it needs, where both work on the same rows."""
    groups: list[list[Work]] = []
    group_of: list[int] = []
    for work, needs in zip(recorded, dependencies(recorded), strict=True):
        place = max((group_of[earlier] for earlier in needs), default=-1)
        if place < 0 or not _can_join(groups[place], work):
            place = len(groups)
            groups.append([])
        groups[place].append(work)
        group_of.append(place)
    return [_fused(stages) for stages in groups]
