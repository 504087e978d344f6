"""Declares buffers, transfers, recording, and exchanges between ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import (
    Array,
    Precision,
    Program,
)
from tnet.backends.ranks import ALONE, Ranks


class DeviceOps(ABC):
    """Manages a device's memory and programs, and states its sizes and capabilities."""

    description: str
    dtype: DTypeLike  # of activations, their derivatives and the weights that products read
    master_dtype: DTypeLike  # of parameters, velocities and network outputs
    slice_bytes: int  # work whose scratch space would be larger is done in slices
    shares_host_memory = False  # whether `constant` gives the host's own array, which may then be written
    precisions: tuple[Precision, ...] = ("fp32",)  # those that the device has
    #: Recurrent layers cut their work outside the time steps into so many blocks of time. A device that runs
    #: independent ops side by side can then start a layer before the one below has ended.
    time_blocks = 1
    #: Whether independent ops may run at the same time. Sharing a buffer would then put them in order.
    runs_concurrently = False
    #: Whether one more op costs next to nothing, so that several small ones beat one that copies its input.
    cheap_calls = True
    #: Whether buffers take NumPy's views of any strides, and `matmul` reads rows that overlap.
    any_strides = True
    padding = 1  # `zeros` pads the last two axes to multiples of this
    inference_rows = 2048  # the most rows in a batch that does not train
    most_prepacked = 256 << 20  # bytes of frozen weights that are kept twice, for a few percent of speed
    allocated = 0  # bytes of buffers and constants so far
    overhead = 0  # bytes that the back end took for itself when the device was opened
    ranks = ALONE  # who takes part in `all_sum` and `all_gather`
    _scratch: Callable[..., Array] | None = None

    @property
    def patch_bytes(self) -> int:
        """Return how many bytes of patches a convolution unfolds at once: few enough to stay in the cache."""
        return self.slice_bytes // 8

    def join(self, ranks: Ranks) -> None:
        """Take part in exchanges with these ranks from now on."""
        self.ranks = ranks

    @abstractmethod
    def free_memory(self) -> int:
        """Return the bytes that this process may still take on the device."""

    @abstractmethod
    def sizer(self) -> Any:
        """Make ops like these that run nothing, and only add up in `allocated` what they would allocate."""

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return host memory that `write` copies from at full speed."""
        return np.empty(shape, dtype)

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """Return a new buffer, by default of the activations' type."""

    @abstractmethod
    def constant(self, host: NDArray[Any]) -> Array:
        """Return `host` on the device, for reading only."""

    @abstractmethod
    def write(self, values: Any, out: Array) -> None:
        """Copy a NumPy or CuPy array into `out`, now."""

    @abstractmethod
    def read(self, x: Array, like: Any = None) -> Any:
        """Return a NumPy copy of `x` after all earlier work; a CuPy one if `like` is a CuPy array."""

    def fetch(self, x: Array, like: Any = None) -> Callable[[], Any]:
        """Start to `read` without waiting for the device. The function that comes back gives the copy."""
        values = self.read(x, like)
        return lambda: values

    def record(self, describe: Callable[[], object], scratch: Callable[..., Array] | None = None) -> Program:
        """Call `describe` once, and return a program that runs the ops it called.

        The ops take their own scratch space from `scratch`, which is called as `zeros` is.
        """
        before, self._scratch = self._scratch, scratch
        try:
            return self._record(describe)
        finally:
            self._scratch = before

    @abstractmethod
    def _record(self, describe: Callable[[], object]) -> Program: ...

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """A buffer that may hold anything, for an op that writes all of it before it reads any."""
        return (self._scratch or self.zeros)(shape, dtype)

    @abstractmethod
    def background(self) -> AbstractContextManager[None]:
        """Mark the ops in a block as background work, which follows what was recorded before it.

        A device may run it at the same time as the rest of the step.
        """

    def flat(self, buffer: Array) -> Array:
        """Return a whole buffer as a vector, with any padding; buffers of one shape have the same."""
        return buffer.reshape((prod(buffer.shape),), copy=False)

    def reshaped(self, x: Array, shape: tuple[int, ...]) -> Array:
        """Return `x` for reading in another shape: a view, or a copy where the layout allows none."""
        try:
            return x.reshape(shape, copy=False)
        except ValueError:
            scratch = self.scratch(shape, x.dtype)
            self.copy(x, scratch)
            return scratch

    @contextmanager
    def writing(self, out: Array, shape: tuple[int, ...]) -> Iterator[Array]:
        """Yield `out` for overwriting in another shape: a view, or a buffer that is copied into it after."""
        try:
            view, scratch = out.reshape(shape, copy=False), None
        except ValueError:
            view = scratch = self.scratch(shape, out.dtype)
        yield view
        if scratch is not None:
            self.copy(scratch, out)

    @abstractmethod
    def copy(self, x: Array, out: Array) -> None:
        """Copy in row-major order; shapes and types may differ."""

    @abstractmethod
    def all_sum(self, x: Array) -> None:
        """Replace a whole buffer with its sum over the ranks."""

    @abstractmethod
    def all_gather(self, x: Array, out: Array) -> None:
        """Fill `out` with each rank's `x` in turn, along the first axis."""
