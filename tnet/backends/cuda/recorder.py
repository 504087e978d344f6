"""Implements buffers, transfers and recording on a GPU, which the other families of ops build on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Precision, Program
from tnet.backends.cuda.array import ALIGNMENT, BFLOAT16, DeviceArray
from tnet.backends.cuda.counting import CountingGpu
from tnet.backends.cuda.gpu import Gpu
from tnet.backends.cuda.grids import Geometry, over_elements, over_runs
from tnet.backends.cuda.kernel import Argument, Launch, Stack
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.ops import Ops
from tnet.backends.ranks import Ranks
from tnet.base.errors import TnetError


class Recorder(Ops):
    """Collects the launches of the ops that are called, and has the GPU capture them as a graph."""

    slice_bytes = 256 << 20
    master_dtype = np.float32
    time_blocks = 5
    runs_concurrently = True
    cheap_calls = any_strides = False
    inference_rows = 16_384
    padding = ALIGNMENT
    _nccl: Any = None  # until `join`

    def __init__(self, gpu: Gpu, precision: Precision) -> None:
        if precision == "bf16" and not gpu.has_tf32_and_bf16:
            raise TnetError(f"{gpu.name} has no bf16 arithmetic; use --precision fp32")
        self.precisions = get_args(Precision) if gpu.has_tf32_and_bf16 else ("fp32",)
        precision = precision if precision in self.precisions else "fp32"
        self.description = f"{gpu.name} ({precision})"
        self.dtype = BFLOAT16 if precision == "bf16" else np.float32
        self._gpu, self._precision = gpu, precision
        self._background = False
        self._typed = self.zeros((1,))  # picks the activations' type for a kernel that takes none of them
        self.overhead = gpu.overhead
        if not isinstance(gpu, CountingGpu):
            self._try_out()

    @property
    def patch_bytes(self) -> int:
        return self.slice_bytes  # large slices need fewer launches

    def _try_out(self) -> None:
        """Use the compiler, cuBLAS and a graph once, so that a broken installation shows before any work."""
        x, y = self.zeros((2, 2)), self.zeros((2, 2))
        self.write(np.ones((2, 2), np.float32), x)
        self.record(lambda: self.matmul(x, x, y))()
        if not (self.read(y) == 2).all():
            raise RuntimeError("a trial product gave the wrong result")

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> DeviceArray:
        return self._counted(self._gpu.zeros(shape, self.dtype if dtype is None else dtype))

    def constant(self, host: NDArray[Any]) -> DeviceArray:
        return self._counted(self._gpu.upload(host, host.dtype))

    def _counted(self, buffer: DeviceArray) -> DeviceArray:
        self.allocated += buffer.storage().shape[0] * buffer.dtype.itemsize
        return buffer

    def _integers(self, values: Sequence[int] | Sequence[Sequence[int]]) -> DeviceArray:
        return self.constant(np.array(values, np.int64))

    def write(self, values: Any, out: DeviceArray) -> None:
        # Frames go straight to their place, so that the GPU never holds them twice.
        plain = isinstance(values, np.ndarray) and out.dtype != BFLOAT16
        if plain and values.shape == out.shape and out.is_contiguous:
            self._gpu.fill(out, values)
        else:
            self._gpu.run(_copy(self._gpu.upload(values, _host_type(out)), out))

    def flat(self, buffer: DeviceArray) -> DeviceArray:
        return buffer.storage()

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return self._gpu.pinned(shape, dtype)

    def free_memory(self) -> int:
        return self._gpu.free_memory()

    def sizer(self) -> Ops:
        sizer = type(self)(CountingGpu(self._gpu), self._precision)
        sizer.slice_bytes, sizer.inference_rows = self.slice_bytes, self.inference_rows
        sizer.ranks, sizer._nccl = self.ranks, self._nccl
        return sizer

    def join(self, ranks: Ranks, library: Any = None) -> None:
        """Connect to the other ranks' GPUs. `library` stands in for NCCL in tests."""
        self.ranks, self._nccl = ranks, self._gpu.connect(library or _load_nccl(), ranks)

    def all_sum(self, x: DeviceArray) -> None:
        self._add(self._nccl.all_sum(x.storage()))

    def all_gather(self, x: DeviceArray, out: DeviceArray) -> None:
        local, gathered = (self.scratch((prod(array.shape),), x.dtype) for array in (x, out))
        self.copy(x, local)
        self._add(self._nccl.all_gather(local, gathered))
        self.copy(gathered, out)

    def fetch(self, x: DeviceArray, like: Any = None) -> Callable[[], Any]:
        plain = self._gpu.unpadded(x.shape, _host_type(x))
        self._gpu.run(_copy(x, plain))
        return self._gpu.download(plain, like)

    def read(self, x: DeviceArray, like: Any = None) -> Any:
        return self.fetch(x, like)()

    def _record(self, describe: Callable[[], object]) -> Program:
        self._recorded: list[Work] = []
        describe()
        program = self._gpu.capture(self._recorded)
        del self._recorded
        return program

    @contextmanager
    def background(self) -> Iterator[None]:
        before, self._background = self._background, True
        try:
            yield
        finally:
            self._background = before

    def _add(self, work: Work) -> None:
        work.background = self._background
        self._recorded.append(work)

    def _over(
        self, geometry: Geometry, kernel: str, x: DeviceArray, out: DeviceArray, *arguments: Argument
    ) -> None:
        """Launch `kernel(x, out, ...)`, compiled for the types of those two."""
        self._add(Launch(kernel, (x, out), geometry, x, out, *arguments))

    def _each(self, kernel: str, x: DeviceArray, out: DeviceArray, *arguments: Argument) -> None:
        """Launch such a kernel over the elements of `out`."""
        self._over(over_elements(out.shape), kernel, x, out, *arguments)

    def _each_run(self, kernel: str, x: DeviceArray, out: DeviceArray, *arguments: Argument) -> None:
        """Launch such a kernel over the runs of `out`; it must use `for_each_run`."""
        self._over(over_runs(out.shape, x, out), kernel, x, out, *arguments)

    def copy(self, x: DeviceArray, out: DeviceArray) -> None:
        self._add(_copy(x, out))


def _load_nccl() -> Any:
    """Import CuPy's binding of NCCL, or raise an error that says what to install."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("nccl")
        from cupy_backends.cuda.libs import nccl
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise TnetError(
            f"several GPUs need NCCL ({reason}); run: pip install nvidia-nccl-cu13 (or -cu12)"
        ) from None
    return nccl


def _host_type(x: DeviceArray) -> DTypeLike:
    return np.float32 if x.dtype == BFLOAT16 else x.dtype


def _copy(x: DeviceArray, out: DeviceArray) -> Launch:
    if prod(x.shape) != prod(out.shape):
        raise ValueError(f"cannot copy {x.shape} into {out.shape}")
    return Launch("copy.copy", (x, out), over_elements(out.shape), Stack(x), Stack(out))
