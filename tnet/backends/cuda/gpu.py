"""Holds everything that touches CuPy: memory, compilation, streams and graphs.

Transfers and replays go to CuPy's current stream, so they are ordered with the caller's own work and with the
memory pool. The GPU's own streams serve only to capture graphs.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Program
from tnet.backends.cuda.array import DeviceArray, padded
from tnet.backends.cuda.cublas import Cublas, CublasCall
from tnet.backends.cuda.driver import Driver
from tnet.backends.cuda.kernel import KernelCall, packed
from tnet.backends.cuda.nccl import Exchange, Nccl
from tnet.backends.cuda.scheduling.fusion import fuse_rows
from tnet.backends.cuda.scheduling.jobs import share_launches
from tnet.backends.cuda.scheduling.lanes import LANES, URGENT_LANES, Scheduled, schedule
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.ranks import Ranks

_MOST_POOLED_BYTES = 128 << 20  # of pinned memory for one array; the pool never gives it back
_MOST_IN_TRANSFER = 256 << 20  # bytes, beyond which the host waits for the oldest copies
_WARM_UP_LENGTHS = (8, 1 << 20)  # NCCL takes other routes for short and for long vectors


@dataclass(frozen=True)
class _Lane:
    """Holds a CUDA stream and its cuBLAS handle."""

    stream: Any
    cublas: Cublas


class Gpu:
    """Allocates, copies, compiles and captures graphs on one GPU."""

    def __init__(self, cupy: Any, cublas_library: Any, driver_library: Any, index: int) -> None:
        """Open GPU `index`. The libraries are handed in so that tests can use stand-ins on the host."""
        self._cupy, self._cublas_library, self._driver = cupy, cublas_library, Driver(driver_library)
        self._index = index
        self._modules: dict[str, Any] = {}
        self._transfers = deque[tuple[Any, NDArray[Any]]]()  # that may not have ended, each with its event
        self._transfer_lock, self._bytes_in_transfer = threading.Lock(), 0
        with self._current():
            properties = cupy.cuda.runtime.getDeviceProperties(index)
            workspace_bytes = (32 if properties["major"] >= 9 else 4) << 20  # as cuBLAS's manual recommends
            self._lanes = [self._new_lane(number, workspace_bytes) for number in LANES]
        self.overhead = workspace_bytes * len(LANES)
        self.name = f"cuda:{index}, {properties['name'].decode()}"
        self.has_tf32_and_bf16 = properties["major"] >= 8

    def _current(self) -> AbstractContextManager[object]:
        """Make this the thread's GPU, for good if the one before is not in use.

        A thread starts on GPU 0, and going back there would open a context that takes some of its memory.
        """
        runtime = self._cupy.cuda.runtime
        before = runtime.getDevice()
        if before != self._index:
            if self._driver.has_context(before):
                return cast(AbstractContextManager[object], self._cupy.cuda.Device(self._index))
            runtime.setDevice(self._index)
        return nullcontext()

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        with self._current():
            return DeviceArray.over(self._cupy.zeros((*shape[:-2], *map(padded, shape[-2:])), dtype), shape)

    def unpadded(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        with self._current():
            return DeviceArray.over(self._cupy.empty(shape, dtype))

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        # Not from the pool, which would round the size up to a power of two.
        cuda, size = self._cupy.cuda, prod(shape) * np.dtype(dtype).itemsize
        with self._current():
            memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0)
        return np.frombuffer(memory, dtype, prod(shape)).reshape(shape)

    def free_memory(self) -> int:
        with self._current():
            return int(
                self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes()
            )

    def connect(self, library: Any, ranks: Ranks) -> Nccl:
        """Connect this GPU to those of the other ranks."""
        with self._current():
            nccl = Nccl(library, ranks)
            # NCCL sets up its connections in the first exchange of each kind, which a capture must not see.
            stream = self._cupy.cuda.get_current_stream()
            for length in _WARM_UP_LENGTHS:
                local, gathered = (
                    self.zeros((length,), np.float32),
                    self.zeros((length * ranks.size,), np.float32),
                )
                nccl.all_sum(local).enqueue(stream.ptr)
                nccl.all_gather(local, gathered).enqueue(stream.ptr)
                stream.synchronize()
        return nccl

    def _pooled(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return pinned memory, which goes back to CuPy's pool when the array is dropped."""
        memory = self._cupy.cuda.alloc_pinned_memory(prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, prod(shape)).reshape(shape)

    def _transfer(self, target: int, source: int, host: NDArray[Any], direction: int) -> Any:
        """Start a copy after all earlier work, and give the event of its end. `host` is kept until then."""
        cuda, transfers = self._cupy.cuda, self._transfers
        stream = cuda.get_current_stream()
        cuda.runtime.memcpyAsync(target, source, host.nbytes, direction, stream.ptr)
        event = stream.record()
        with self._transfer_lock:
            transfers.append((event, host))
            self._bytes_in_transfer += host.nbytes
            while transfers and (self._bytes_in_transfer > _MOST_IN_TRANSFER or transfers[0][0].done):
                transfers[0][0].synchronize()
                self._bytes_in_transfer -= transfers.popleft()[1].nbytes
        return event

    def fill(self, out: DeviceArray, values: NDArray[Any]) -> None:
        """Copy a host array to contiguous device memory, after all earlier work.

        The caller may overwrite `values` next, but a copy from pinned memory is made only in its turn.
        So small arrays go through a copy of their own, and only for large ones does the host wait.
        """
        if not values.size:
            return
        with self._current():
            small = values.size * out.dtype.itemsize <= _MOST_POOLED_BYTES
            host = self._pooled(values.shape, out.dtype) if small else np.asarray(values, out.dtype, "C")
            if small:
                host[...] = values
            to_device = self._cupy.cuda.runtime.memcpyHostToDevice
            event = self._transfer(out.address, host.ctypes.data, host, to_device)
            if not small:
                event.synchronize()

    def upload(self, values: Any, dtype: DTypeLike) -> DeviceArray:
        """Return a NumPy or CuPy array as a contiguous one on this GPU."""
        if isinstance(values, self._cupy.ndarray):
            with self._current():
                return DeviceArray.over(self._cupy.asarray(values, dtype, order="C"))
        out = self.unpadded(np.shape(values), dtype)
        self.fill(out, np.asarray(values))
        return out

    def download(self, array: DeviceArray, like: Any) -> Callable[[], Any]:
        """Start to read an unpadded array. The function that comes back waits for it, and gives the values.

        They stay on the GPU if `like` is there. With a `like` on the host they are a network's output, which
        is soon dropped. That goes to pooled pinned memory, which the GPU fills while the host goes on.
        """
        if isinstance(like, self._cupy.ndarray):
            return lambda: array.memory
        with self._current():
            if like is None or not 0 < prod(array.shape) * array.dtype.itemsize <= _MOST_POOLED_BYTES:
                values = array.memory.get()
                return lambda: values
            host, to_host = self._pooled(array.shape, array.dtype), self._cupy.cuda.runtime.memcpyDeviceToHost
            event = self._transfer(host.ctypes.data, array.address, host, to_host)

        def finish() -> NDArray[Any]:
            event.synchronize()
            return host

        return finish

    def _kernel(self, launch: KernelCall) -> Callable[[], None]:
        """Compile a kernel if it is new, and give a function that launches it on the current stream."""
        if launch.code not in self._modules:
            self._modules[launch.code] = self._cupy.RawModule(code=launch.code)
        kernel, geometry = self._modules[launch.code].get_function(launch.name), launch.geometry
        return partial(kernel, geometry.grid, geometry.block, tuple(map(packed, launch.arguments)))

    def run(self, launch: KernelCall) -> None:
        with self._current():
            self._kernel(launch)()

    def _new_lane(self, number: int, workspace_bytes: int) -> _Lane:
        stream = self._cupy.cuda.Stream(non_blocking=True, priority=-1 if number in URGENT_LANES else 0)
        workspace = self.zeros((workspace_bytes,), np.uint8)
        return _Lane(stream, Cublas(self._cublas_library, self._index, stream.ptr, workspace))

    def capture(self, recorded: Sequence[Work]) -> Program:
        """Turn work into a graph, in which pieces that do not depend on each other run side by side."""
        recorded = share_launches(fuse_rows(recorded), lambda table: self.upload(table, table.dtype))
        cuda, scheduled = self._cupy.cuda, schedule(recorded)
        with self._current():
            # Compiling and allocating come first: they must not happen during capture.
            kernels = {work: self._kernel(work) for work in recorded if isinstance(work, KernelCall)}
            cuda.runtime.streamBeginCapture(self._lanes[0].stream.ptr)
            try:
                self._enqueue(scheduled, kernels)
            finally:
                graph = cuda.runtime.streamEndCapture(self._lanes[0].stream.ptr)
            try:
                ready = self._driver.instantiate(graph)
            finally:
                cuda.runtime.graphDestroy(graph)

        def program(buffers: object = recorded) -> None:
            with self._current():
                cuda.runtime.graphLaunch(ready, cuda.get_current_stream().ptr)

        weakref.finalize(program, cuda.runtime.graphExecDestroy, ready).atexit = False
        return program

    def _enqueue(self, scheduled: Sequence[Scheduled], kernels: dict[KernelCall, Callable[[], None]]) -> None:
        """Put the work on its streams during capture, with events where one stream waits for another."""
        first = self._lanes[0].stream
        others = [self._lanes[number].stream for number in sorted({entry.lane for entry in scheduled} - {0})]
        start, awaited = first.record(), {earlier: None for entry in scheduled for earlier in entry.waits}
        for stream in others:
            stream.wait_event(start)
        for index, (work, number, waits) in enumerate(scheduled):
            lane = self._lanes[number]
            for earlier in waits:
                lane.stream.wait_event(awaited[earlier])
            if isinstance(work, KernelCall):
                with lane.stream:
                    kernels[work]()
            elif isinstance(work, Exchange):
                work.enqueue(lane.stream.ptr)
            else:
                assert isinstance(work, CublasCall)
                lane.cublas.multiply(work)
            if index in awaited:
                awaited[index] = lane.stream.record()
        for stream in others:
            first.wait_event(stream.record())
