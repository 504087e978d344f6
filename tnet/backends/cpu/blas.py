"""BLAS products on strided views.

`numpy.matmul` cannot add to its output, which is how momentum is folded into the gradient's product, and
SciPy's Python wrappers copy column slices. So this calls the routines that SciPy exports for Cython.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_blas

from tnet.backends.arguments import Program


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    capsule = cython_blas.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(get_pointer(capsule, get_name(capsule)))


def _address(array: NDArray[Any]) -> ctypes.c_void_p:
    """A pointer that keeps `array` alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def _integer(value: int) -> ctypes.c_void_p:
    return _address(np.array(value, np.int32))


def _layout(matrix: NDArray[Any]) -> tuple[bool, int]:
    """Whether a view is transposed, and its leading dimension. The stride of an axis of 1 means nothing."""
    (rows, columns), (down, across) = matrix.shape, (stride // matrix.itemsize for stride in matrix.strides)
    if columns == 1 or across == 1:
        return False, max(down, columns)
    if rows == 1 or down == 1:
        return True, max(across, rows)
    raise ValueError("a matrix must be contiguous along one axis")


def product(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any], keep: float) -> Program:
    """A call that sets out = keep * out + a @ b."""
    (flip_a, lead_a), (flip_b, lead_b), (flip_out, lead_out) = map(_layout, (a, b, out))
    if flip_out or not a.dtype == b.dtype == out.dtype == np.float32:
        raise ValueError("a product needs float32 throughout, and an output that is not transposed")
    # BLAS is column-major, so it is given the transposed problem: out' = b' a'.
    return partial(
        _routine("sgemm", 13),
        *(b"T" if flip else b"N" for flip in (flip_b, flip_a)),
        *map(_integer, (out.shape[1], out.shape[0], a.shape[1])),
        _address(np.array(1, out.dtype)),
        *(_address(b), _integer(lead_b), _address(a), _integer(lead_a)),
        _address(np.array(keep, out.dtype)),
        *(_address(out), _integer(lead_out)),
    )
