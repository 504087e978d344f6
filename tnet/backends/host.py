"""The host's memory."""

from pathlib import Path

import psutil
from pydantic import ByteSize

_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def free_host_memory() -> int:
    """Under Slurm or in a container, the job's limit counts and not the machine's."""
    own = _GROUPS / (_OWN_GROUP.read_text().rpartition("::/")[2].strip() if _OWN_GROUP.exists() else "")
    limits = [file.read_text().strip() for group in (own, *own.parents) for file in group.glob("memory.max")]
    used = psutil.Process().memory_info().rss
    return max(
        0, min([psutil.virtual_memory().available, *(int(each) - used for each in limits if each != "max")])
    )


def size_text(size: float) -> str:
    """In the form that a recipe takes."""
    return ByteSize(size).human_readable(decimal=True)
