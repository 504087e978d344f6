"""Measures the host's memory, and spares its cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from pydantic import ByteSize

from tnet.base.limits import group_limits


def used_host_memory() -> int:
    """Return the bytes that this process holds now."""
    return int(psutil.Process().memory_info().rss)


def free_host_memory() -> int:
    """Return the free bytes. Under Slurm or in a container, the job's limit counts and not the machine's."""
    limits = group_limits("memory.max")
    used = used_host_memory()
    return max(
        0,
        min([psutil.virtual_memory().available, *(int(limit) - used for limit in limits if limit != "max")]),
    )


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy's products on one thread. Between small ones, BLAS's other threads spin."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def size_text(size: float) -> str:
    """Write a number of bytes in the form that a recipe takes."""
    return ByteSize(size).human_readable(decimal=True)
