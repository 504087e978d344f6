"""Everything that touches CuPy: memory, compilation, streams and graphs.

Transfers and replays go to CuPy's current stream, so they are ordered with the caller's own work and with
the memory pool. The GPU's own streams serve only to capture graphs.
"""

import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Program
from tnet.backends.cuda.array import DeviceArray, padded
from tnet.backends.cuda.cublas import Cublas, CublasCall
from tnet.backends.cuda.driver import Driver
from tnet.backends.cuda.kernel import Launch, source
from tnet.backends.cuda.lanes import URGENT_LANES, Turn, take_turns
from tnet.backends.cuda.nccl import Exchange, Nccl
from tnet.backends.cuda.work import Work
from tnet.backends.ranks import Ranks

_WORKSPACE_BYTES = 32 << 20  # what cuBLAS recommends for Hopper, and more than older GPUs need
_MOST_POOLED_BYTES = 256 << 20  # of pinned memory for one result; the pool never gives it back


@dataclass(frozen=True)
class _Lane:
    stream: Any
    cublas: Cublas


class Gpu:
    def __init__(self, cupy: Any, cublas_library: Any, driver_library: Any, index: int) -> None:
        """The libraries are handed in so that tests can run this code against host stand-ins."""
        self._cupy, self._cublas_library, self._driver = cupy, cublas_library, Driver(driver_library)
        self._index = index
        self._modules: dict[tuple[str, ...], Any] = {}
        self._lanes: dict[int, _Lane] = {}
        with self._current():
            properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.name = f"cuda:{index}, {properties['name'].decode()}"
        self.has_tf32_and_bf16 = properties["major"] >= 8

    def _current(self) -> AbstractContextManager[object]:
        """Make this the thread's GPU, for good if the one before is not in use.

        A thread starts on GPU 0, and going back there would open a context that takes some of its memory.
        """
        runtime = self._cupy.cuda.runtime
        if (before := runtime.getDevice()) != self._index:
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
        with self._current():
            return Nccl(library, ranks)

    def fill(self, out: DeviceArray, values: NDArray[Any]) -> None:
        """Copy a contiguous host array to contiguous device memory, after all earlier work."""
        with self._current():
            runtime, stream = self._cupy.cuda.runtime, self._cupy.cuda.get_current_stream()
            source, size = values.ctypes.data, values.nbytes
            runtime.memcpyAsync(out.address, source, size, runtime.memcpyHostToDevice, stream.ptr)
            stream.synchronize()  # the caller may overwrite `values` next

    def upload(self, values: Any, dtype: DTypeLike) -> DeviceArray:
        with self._current():
            return DeviceArray.over(self._cupy.asarray(values, dtype, order="C"))

    def download(self, array: DeviceArray, like: Any) -> Any:
        """The memory of an unpadded array, left on the GPU if `like` is there.

        With a `like` on the host it is a network's output, which comes batch after batch and is soon
        dropped. That goes to pooled pinned memory, which the GPU fills with no copy in between.
        """
        if isinstance(like, self._cupy.ndarray):
            return array.memory
        count, out = prod(array.shape), None
        with self._current():
            if like is not None and 0 < (size := count * array.dtype.itemsize) <= _MOST_POOLED_BYTES:
                memory = self._cupy.cuda.alloc_pinned_memory(size)
                out = np.frombuffer(memory, array.dtype, count).reshape(array.shape)
            return array.memory.get(out=out)

    def _kernel(self, launch: Launch) -> Any:
        if launch.module not in self._modules:
            self._modules[launch.module] = self._cupy.RawModule(code=source(*launch.module))
        return self._modules[launch.module].get_function(launch.name)

    def run(self, launch: Launch) -> None:
        with self._current():
            self._kernel(launch)(launch.geometry.grid, launch.geometry.block, launch.packed)

    def _new_lane(self, number: int) -> _Lane:
        stream = self._cupy.cuda.Stream(non_blocking=True, priority=-1 if number in URGENT_LANES else 0)
        workspace = self.zeros((_WORKSPACE_BYTES,), np.uint8)
        return _Lane(stream, Cublas(self._cublas_library, self._index, stream.ptr, workspace))

    def capture(self, recorded: Sequence[Work]) -> Program:
        """Turn work into a graph, in which pieces that do not depend on each other run side by side."""
        cuda, turns = self._cupy.cuda, take_turns(recorded)
        with self._current():
            # Compiling and allocating come first: they must not happen during capture.
            kernels = {work: self._kernel(work) for work in recorded if isinstance(work, Launch)}
            for number in {0, *(turn.lane for turn in turns)} - set(self._lanes):
                self._lanes[number] = self._new_lane(number)
            cuda.runtime.streamBeginCapture(self._lanes[0].stream.ptr)
            try:
                self._enqueue(turns, kernels)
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

    def _enqueue(self, turns: Sequence[Turn], kernels: dict[Launch, Any]) -> None:
        first = self._lanes[0].stream
        others = [self._lanes[number].stream for number in sorted({turn.lane for turn in turns} - {0})]
        start, awaited = first.record(), {each: None for turn in turns for each in turn.waits}
        for stream in others:
            stream.wait_event(start)
        for index, (work, number, waits) in enumerate(turns):
            lane = self._lanes[number]
            for each in waits:
                lane.stream.wait_event(awaited[each])
            if isinstance(work, Launch):
                with lane.stream:
                    kernels[work](work.geometry.grid, work.geometry.block, work.packed)
            elif isinstance(work, Exchange):
                work.enqueue(lane.stream.ptr)
            else:
                assert isinstance(work, CublasCall)
                lane.cublas.multiply(work)
            if index in awaited:
                awaited[index] = lane.stream.record()
        for stream in others:
            first.wait_event(stream.record())
