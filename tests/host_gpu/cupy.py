"""The part of CuPy that `Gpu` uses, with CUDA's rules for launches and stream capture enforced."""

import ctypes
import heapq
import threading
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import ClassVar

import numpy as np

from tests.host_gpu import memory
from tests.host_gpu.building import built


class ndarray:
    """Device memory, which host code cannot index or compute with."""

    def __init__(self, shape, dtype, fill):
        assert not Stream.capturing, "allocation during capture"
        contexts.add(_get_device())
        self._host = memory.allocate(shape, dtype, fill, self)
        self.shape, self.dtype = self._host.shape, self._host.dtype
        self.data = SimpleNamespace(ptr=self._host.ctypes.data)

    def get(self):
        memory.stream.synchronize()
        return self._host.copy()


def zeros(shape, dtype):
    return ndarray(shape, dtype, 0)


def empty(shape, dtype):
    return ndarray(shape, dtype, 77)


def asarray(values, dtype, order):
    assert isinstance(values, ndarray) and values.dtype == dtype
    return values


class Graph:
    """`nodes` are in the order of capture."""

    all: ClassVar = {}  # by handle, both those captured and those ready to launch
    _handles = count(1)

    def __init__(self, nodes, flags=None):
        self.nodes, self.flags, self.handle = nodes, flags, next(Graph._handles)
        self._launches = count()
        self._exchanges = any(node.work.kernel in ("allReduce", "allGather") for node in nodes)
        Graph.all[self.handle] = self

    def start(self):
        memory.stream.enqueue(partial(self.launch))
        if self._exchanges:  # MPI plays NCCL, and the ranks must make its calls in one order
            memory.stream.synchronize()

    def launch(self):
        """Run the nodes. To expose races, launches take turns to prefer the newest or the oldest."""
        assert self.flags is not None, "a graph that was not instantiated"
        sign = 1 if next(self._launches) % 2 else -1
        waiting = [len(node.after) for node in self.nodes]
        ready = sorted(sign * node.number for node in self.nodes if not node.after)
        while ready:
            node = self.nodes[sign * heapq.heappop(ready)]
            node.work()
            for later in node.before:
                waiting[later] -= 1
                if not waiting[later]:
                    heapq.heappush(ready, sign * later)

    def longest_chain(self):
        lengths = []
        for node in self.nodes:
            lengths.append(1 + max((lengths[each.number] for each in node.after), default=0))
        return max(lengths)


class Stream:
    all: ClassVar = {}
    current = None
    capturing = False

    def __init__(self, non_blocking, priority):
        self.ptr, self.priority = len(Stream.all) + 1, priority
        self.tail = self.nodes = None  # while capturing: what the next node must follow, and the graph so far
        Stream.all[self.ptr] = self

    def __enter__(self):
        Stream.current = self

    def __exit__(self, *exception):
        Stream.current = None

    def enqueue(self, work):
        assert self.tail is not None, "work on a stream that has not joined the capture"
        number = len(self.nodes)
        self.nodes.append(SimpleNamespace(work=work, number=number, after=self.tail, before=[], stream=self))
        for earlier in self.tail:
            earlier.before.append(number)
        self.tail = [self.nodes[-1]]

    def begin_capture(self):
        self.tail, self.nodes, Stream.capturing = [], [], True

    def record(self):
        assert self.tail is not None, "an event from outside the capture"
        return SimpleNamespace(tail=self.tail, nodes=self.nodes)

    def wait_event(self, event):
        self.tail, self.nodes = (self.tail or []) + event.tail, event.nodes

    def end_capture(self):
        nodes, joined = self.nodes, {id(node) for node in self.tail}
        tails = [node for stream in Stream.all.values() for node in stream.tail or []]
        for stream in Stream.all.values():
            stream.tail = stream.nodes = None
        Stream.capturing = False
        assert all(id(node) in joined for node in tails), "a side stream was not joined"
        return Graph(nodes).handle


class RawModule:
    def __init__(self, code):
        self._library = built(code)

    def get_function(self, name):
        entry = getattr(self._library, f"launch_{name}")
        entry.restype = ctypes.c_char_p

        def kernel(grid, block, arguments):
            assert (
                min(*grid, *block) >= 1
                and grid[0] < 2**31
                and grid[1] < 2**16
                and block[0] * block[1] <= 1024
            )
            values = [np.array(argument) for argument in arguments]
            assert all(value.size == 1 for value in values)
            sizes = (ctypes.c_int * len(values))(*(value.nbytes for value in values))

            def work():
                pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
                fault = entry((ctypes.c_uint * 4)(*grid, *block), len(values), sizes, pointers)
                assert fault is None, f"{name}: {fault.decode()}"

            work.kernel, work.grid = name, grid
            (Stream.current or memory.stream).enqueue(work)

        return kernel


contexts = set()  # the GPUs on which this process has opened one
_thread = threading.local()


def _get_device():
    return getattr(_thread, "device", 0)


def _set_device(index):
    """Since CUDA 12, this opens a context."""
    _thread.device = index
    contexts.add(index)


@contextmanager
def _device(index):
    before = _get_device()
    _set_device(index)
    try:
        yield
    finally:
        _set_device(before)


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=int)


def _memcpy(target, source, size, kind, stream):
    """With pinned memory the copy waits its turn. A pageable source is read at once, as CUDA stages it."""
    assert stream == memory.stream.ptr and not Stream.capturing
    if kind == cuda.runtime.memcpyDeviceToHost:
        assert memory.is_pinned(target), "a copy to pageable memory would make the host wait"
    elif not memory.is_pinned(source):
        source = ctypes.string_at(source, size)
    memory.stream.enqueue(partial(ctypes.memmove, target, source, size))


cuda = SimpleNamespace(
    Device=_device,
    PinnedMemory=memory.pinned,
    PinnedMemoryPointer=lambda block, offset: memoryview(block)[offset:],
    alloc_pinned_memory=memory.pinned,
    get_current_stream=lambda: memory.stream,
    Stream=Stream,
    runtime=SimpleNamespace(
        getDevice=_get_device,
        setDevice=_set_device,
        getDeviceProperties=lambda index: {"name": b"host stand-in", "major": 9},
        memGetInfo=lambda: (memory.device.total - memory.device.used, memory.device.total),
        memcpyAsync=_memcpy,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        streamBeginCapture=lambda stream: Stream.all[stream].begin_capture(),
        streamEndCapture=lambda stream: Stream.all[stream].end_capture(),
        graphLaunch=lambda graph, stream: Graph.all[graph].start(),
        graphDestroy=Graph.all.pop,
        graphExecDestroy=Graph.all.pop,
    ),
)
