"""The stand-in's memory, and its default stream, on which work is done as late as CUDA allows."""

import ctypes
import threading
import weakref
from collections import deque
from math import prod
from types import SimpleNamespace

import numpy as np


class DefaultStream:
    """Work waits in a queue until the host waits for it, so a source that changes too soon is noticed."""

    ptr = 0

    def __init__(self):
        self._queue, self._lock = deque(), threading.RLock()
        self._queued = self._done = 0
        self.stalls = 0  # how often the host has waited for all the work, which leaves a real GPU idle

    def enqueue(self, work):
        with self._lock:
            self._queue.append(work)
            self._queued += 1

    def keep(self, memory):
        """Hold memory that was freed, since work that came before may still use it."""
        if self._queue:
            self._queue[-1].__dict__.setdefault("kept", []).append(memory)

    def synchronize(self, end=None):
        with self._lock:
            end = self._queued if end is None else end
            self.stalls += self._done < end == self._queued
            try:
                while self._done < end:
                    self._queue[0]()
                    self._queue.popleft()
                    self._done += 1
            except BaseException:
                self._queue.clear()
                self._done = self._queued
                raise

    def record(self):
        return Event(self, self._queued)


class Event:
    def __init__(self, stream, end):
        self._stream, self._end = stream, end

    @property
    def done(self):
        return self._stream._done >= self._end

    def synchronize(self):
        self._stream.synchronize(self._end)


stream = DefaultStream()
device = SimpleNamespace(total=16 << 30, used=0, peak=0)  # bytes
_pinned = {}  # the size of each block of pinned memory, by its address


def allocate(shape, dtype, fill, owner):
    """Device memory that lasts as long as `owner`. CuPy's pool rounds sizes up to 512 bytes."""
    size = -(-prod(shape) * np.dtype(dtype).itemsize // 512) * 512
    if device.used + size > device.total:
        raise MemoryError(f"Out of memory allocating {size:,} bytes")
    device.used += size
    device.peak = max(device.peak, device.used)
    host = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
    weakref.finalize(owner, _free, host, size)
    return host


def _free(host, size):
    device.used -= size
    stream.keep(host)


def pinned(size):
    """Pinned memory. Once it is dropped it is spoilt, as its next user would spoil it."""
    block = np.full(max(size, 1), 255, np.uint8)
    memory = (ctypes.c_char * size).from_address(block.ctypes.data)
    _pinned[block.ctypes.data] = size
    weakref.finalize(memory, _unpin, block)
    return memory


def _unpin(block):
    del _pinned[block.ctypes.data]
    block[:] = 255
    stream.keep(block)


def is_pinned(address):
    return address in _pinned or any(
        start <= address < start + size for start, size in _pinned.copy().items()
    )


def pinned_bytes():
    return sum(_pinned.copy().values())
