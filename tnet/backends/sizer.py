"""Defines a device that only counts the buffers that would be allocated on another."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Array, Program
from tnet.backends.ops import Ops


def nothing(*arguments: object, **named: object) -> None:
    pass


def placeholder(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an array of any size that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


_Idle: Any = type("_Idle", (Ops,), dict.fromkeys(Ops.__abstractmethods__, nothing))


class Sizer(_Idle):  # type: ignore[misc]
    """Counts allocations for a device that shares the host's memory.

    Its ops do nothing and compile nothing.
    """

    def __init__(self, like: Ops) -> None:
        for name in ("dtype", "master_dtype", "slice_bytes", "inference_rows", "shares_host_memory", "ranks"):
            setattr(self, name, getattr(like, name))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        buffer = placeholder(shape, self.dtype if dtype is None else dtype)
        self.allocated += buffer.nbytes
        return buffer

    def constant(self, host: NDArray[Any]) -> Array:
        return self.zeros(host.shape, host.dtype)

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return placeholder(shape, dtype)

    def _record(self, describe: Callable[[], object]) -> Program:
        describe()
        return nothing

    def background(self) -> AbstractContextManager[None]:
        return nullcontext()
