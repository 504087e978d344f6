"""Sums and gathers between GPUs, through NCCL. The exchanges are captured into the step's graph."""

import ctypes
from collections.abc import Callable
from typing import Any

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.ranks import Ranks
from tnet.base.errors import TnetError


class Exchange(Work):
    """This is work that every rank must enqueue in the same order."""

    def __init__(self, x: DeviceArray, out: DeviceArray, enqueue: Callable[[int], None]) -> None:
        super().__init__([x], [out])
        self.enqueue = enqueue  # takes a stream


class Nccl:
    """Holds this rank's NCCL communicator, and makes exchanges on it."""

    def __init__(self, library: Any, ranks: Ranks) -> None:
        """Join the other ranks. `library` is `cupy.cuda.nccl`, and this rank's GPU is the current one."""
        self._library = library
        identifier = ranks.broadcast(library.get_unique_id)
        try:
            self._communicator = library.NcclCommunicator(ranks.size, identifier, ranks.rank)
        except library.NcclError as error:
            raise TnetError(
                f"NCCL does not start ({error}); give each process a GPU of its own, "
                "or set NCCL_DEBUG=WARN to see why"
            ) from None
        # Destroying it waits for every graph that uses it, and for ranks that may be dead; so it never is.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._communicator))

    def _type(self, x: DeviceArray) -> int:
        return int(getattr(self._library, f"NCCL_{x.dtype.name.upper()}"))

    def all_sum(self, x: DeviceArray) -> Exchange:
        """Return the exchange that sums a contiguous vector in place."""
        rest = (x.shape[0], self._type(x), self._library.NCCL_SUM)
        return Exchange(
            x, x, lambda stream: self._communicator.allReduce(x.address, x.address, *rest, stream)
        )

    def all_gather(self, x: DeviceArray, out: DeviceArray) -> Exchange:
        """Return the exchange that gathers contiguous vectors."""
        rest = (x.shape[0], self._type(x))
        return Exchange(
            x, out, lambda stream: self._communicator.allGather(x.address, out.address, *rest, stream)
        )
