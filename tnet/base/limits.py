"""What the system, a container or a job allows this process."""

import math
import os
from contextlib import suppress
from pathlib import Path

_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def group_limits(name: str, controller: str = "") -> list[str]:
    """Read a limit from this process's control group and those above it.

    Only groups of version 1 have a `controller`.
    """
    lines = (
        [line.split(":", 2) for line in _OWN_GROUP.read_text("utf-8").splitlines()]
        if _OWN_GROUP.exists()
        else []
    )
    path = next((path for _, controllers, path in lines if controller in controllers.split(",")), "")
    own = _GROUPS / controller / path.lstrip("/")
    return [file.read_text("utf-8").strip() for group in (own, *own.parents) for file in group.glob(name)]


def own_cores() -> set[int]:
    return set(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0))


def allowed_cores() -> int:
    """Count the cores that this process may run on, or fewer if a container or a job has a quota."""
    older = zip(*(group_limits(f"cpu.cfs_{name}_us", "cpu") for name in ("quota", "period")), strict=False)
    quotas = [*older, *(limit.split() for limit in group_limits("cpu.max") if limit)]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([len(own_cores()), *shares])


def thread_count() -> int:
    """Count the allowed cores, or fewer if OMP_NUM_THREADS or OPENBLAS_NUM_THREADS says so."""
    limits = [allowed_cores()]
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        with suppress(ValueError):
            limits.append(int(os.environ.get(name, "").partition(",")[0]))
    return min(limit for limit in limits if limit > 0)
