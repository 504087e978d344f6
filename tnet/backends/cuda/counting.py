"""Stands in for a GPU, so that the real ops can be asked what they would allocate."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Program
from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.gpu import Gpu
from tnet.backends.cuda.kernel import KernelCall
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.sizer import nothing, placeholder


def _allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    return SimpleNamespace(shape=shape, dtype=np.dtype(dtype), data=SimpleNamespace(ptr=0))


class CountingGpu(Gpu):
    """Accepts a GPU's calls, but holds nothing and runs nothing."""

    def __init__(self, like: Gpu) -> None:
        self.name, self.has_tf32_and_bf16, self.overhead = like.name, like.has_tf32_and_bf16, like.overhead
        self._cupy = SimpleNamespace(zeros=_allocate, empty=_allocate, ndarray=SimpleNamespace)

    def _current(self) -> AbstractContextManager[object]:
        return nullcontext()

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return placeholder(shape, dtype)

    def fill(self, out: DeviceArray, values: NDArray[Any]) -> None:
        pass

    def run(self, launch: KernelCall) -> None:
        pass

    def capture(self, recorded: Sequence[Work]) -> Program:
        return nothing
