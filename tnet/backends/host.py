"""Measures the host's free memory, and writes sizes as text."""

import psutil
from pydantic import ByteSize

from tnet.base.limits import group_limits


def free_host_memory() -> int:
    """Return the free bytes. Under Slurm or in a container, the job's limit counts and not the machine's."""
    limits = group_limits("memory.max")
    used = psutil.Process().memory_info().rss
    return max(
        0,
        min([psutil.virtual_memory().available, *(int(limit) - used for limit in limits if limit != "max")]),
    )


def size_text(size: float) -> str:
    """Write a number of bytes in the form that a recipe takes."""
    return ByteSize(size).human_readable(decimal=True)
