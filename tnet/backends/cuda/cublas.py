"""Binds the few cuBLAS calls that tnet makes directly, since CuPy refuses its own during graph capture."""

import ctypes
import weakref
from collections import defaultdict
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from tnet.backends.cuda.array import BFLOAT16, DeviceArray
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.geometry import Triple

# Values and prototypes are those of cublas_api.h and library_types.h.
_REAL_32F, _REAL_16BF = 0, 14
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_OPERAND = [c_void_p, c_int, c_int, c_longlong]
_PROTOTYPES = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_OPERAND, *_OPERAND, c_void_p, *_OPERAND),
        *(c_int, c_int, c_int),
    ],
}
#: Handles that are no longer used, by library and GPU. Destroying one waits for the whole GPU, which would
#: break any capture under way when the collector came to it; so they are used again instead.
_IDLE_HANDLES: dict[tuple[Any, int], list[c_void_p]] = defaultdict(list)


def is_transposed(array: DeviceArray) -> bool:
    return array.strides[-1] != 1


def _operand(array: DeviceArray) -> tuple[int, int, int, int]:
    """Return a matrix as cuBLAS takes it: address, type, leading dimension and batch stride."""
    leading = array.strides[-1 if is_transposed(array) else -2]
    kind = _REAL_16BF if array.dtype == BFLOAT16 else _REAL_32F
    return array.address, kind, leading, array.strides[0] if len(array.shape) == 3 else 0


class CublasCall(Work):
    """Describes out = keep * out + a @ b over `sizes`: rows, inner length and columns."""

    def __init__(
        self, a: DeviceArray, b: DeviceArray, out: DeviceArray, sizes: Triple, keep: float, tf32: bool
    ) -> None:
        super().__init__([a, b], [out])
        self.sizes, self.keep, self.tf32 = sizes, keep, tf32


class Cublas:
    """Holds a handle for one stream. A workspace of its own keeps results repeatable and capture legal."""

    def __init__(self, library: Any, gpu: int, stream: int, workspace: DeviceArray) -> None:
        for name, arguments in _PROTOTYPES.items():
            getattr(library, name).argtypes = arguments
        self._library, self._workspace, idle = library, workspace, _IDLE_HANDLES[library, gpu]
        try:
            self._handle = idle.pop()
        except IndexError:
            self._handle = c_void_p()
            self._call("cublasCreate_v2", ctypes.byref(self._handle))
        weakref.finalize(self, idle.append, self._handle)
        self._call("cublasSetStream_v2", self._handle, stream)
        # Setting the stream resets the workspace, so this comes second.
        self._call("cublasSetWorkspace_v2", self._handle, workspace.address, workspace.shape[0])
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with cuBLAS status {status}")

    def multiply(self, call: CublasCall) -> None:
        (a, b), (out,), (rows, inner, columns) = call.reads, call.writes, call.sizes
        # cuBLAS is column-major, so it is given the transposed problem: out' = b' a'.
        self._call(
            "cublasGemmStridedBatchedEx",
            *(self._handle, int(is_transposed(b)), int(is_transposed(a)), columns, rows, inner),
            *(ctypes.byref(ctypes.c_float(1)), *_operand(b), *_operand(a)),
            *(ctypes.byref(ctypes.c_float(call.keep)), *_operand(out)),
            out.shape[0] if len(out.shape) == 3 else 1,
            _COMPUTE_32F_FAST_TF32 if call.tf32 else _COMPUTE_32F,
            _DEFAULT_ALGORITHM,
        )
