"""The part of CuPy's NCCL binding that tnet uses, played by MPI between host GPUs."""

import ctypes

import numpy as np

from tests.host_gpu import memory
from tests.host_gpu.cupy import Stream

NCCL_INT32, NCCL_INT64, NCCL_FLOAT32, NCCL_FLOAT64, NCCL_SUM = 2, 4, 7, 8, 0
_TYPES = {NCCL_INT32: np.int32, NCCL_INT64: np.int64, NCCL_FLOAT32: np.float32, NCCL_FLOAT64: np.float64}
_ID = b"the first rank's"


class NcclError(RuntimeError):
    pass


def _view(address, count, kind):
    size = count * np.dtype(_TYPES[kind]).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), _TYPES[kind])


class Library:
    def __init__(self, ranks):
        self._ranks, self._last = ranks, None
        self._connected = set()

    def __getattr__(self, name):
        return globals()[name]

    def get_unique_id(self):
        return _ID + bytes(self._ranks.rank)

    def NcclCommunicator(self, size, identifier, rank):
        assert (size, identifier, rank) == (self._ranks.size, _ID, self._ranks.rank)
        return self

    def _enqueue(self, stream, name, work):
        if stream == memory.stream.ptr:
            self._connected.add(name)
            memory.stream.enqueue(work)
            return
        assert name in self._connected, f"the first {name} is inside a capture"
        stream, work.kernel = Stream.all[stream], name
        stream.enqueue(work)
        if self._last and self._last[0] is stream.nodes:
            assert _follows(stream.tail[0], self._last[1], set()), "collectives that may overtake each other"
        self._last = stream.nodes, stream.tail[0]

    def allReduce(self, source, target, count, kind, operation, stream):
        assert source == target and operation == NCCL_SUM
        self._enqueue(stream, "allReduce", lambda: self._ranks.all_sum(_view(source, count, kind)))

    def allGather(self, source, target, count, kind, stream):
        views = _view(source, count, kind), _view(target, count * self._ranks.size, kind)
        self._enqueue(stream, "allGather", lambda: self._ranks.all_gather(*views))


def _follows(node, earlier, seen):
    seen.add(id(node))
    return node is earlier or any(
        _follows(each, earlier, seen) for each in node.after if id(each) not in seen
    )
