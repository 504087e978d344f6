"""Defines a SIMD value of WIDTH floats with `+`, `-`, `*` and `/`, for loops too short to vectorise well.

Unlike a slice of an array, a sum of lanes stays in registers. Addresses are in bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.native.declaring import compiled, instructions
from tnet.base.native.simd import VECTOR, WIDTH, by_count, emit_load, emit_store, splat

ROW = 4 * WIDTH  # bytes in a row of a panel


@instructions("lanes")
def broadcast(builder: Any, value: Any) -> Any:
    """Put a float32 into every lane."""
    return splat(builder, value)


@instructions("lanes")
def load(builder: Any, address: Any, count: Any) -> Any:
    """Load up to `count` floats. Lanes beyond `count` are 0."""
    from numba.core import cgutils

    lanes = cgutils.alloca_once(builder, VECTOR)
    by_count(
        builder, count, WIDTH, lambda mask: builder.store(emit_load(builder, address, VECTOR, mask), lanes)
    )
    return builder.load(lanes)


@instructions()
def store(builder: Any, address: Any, count: Any, lanes: Any) -> None:
    by_count(builder, count, WIDTH, lambda mask: emit_store(builder, lanes, address, mask))


@instructions("lanes")
def choose_if_less(builder: Any, a: Any, b: Any, chosen: Any, other: Any) -> Any:
    """Take `chosen` where a < b, which is false for NaN, and `other` elsewhere."""
    return builder.select(builder.fcmp_ordered("<", a, b), chosen, other)


@compiled
def address(x: NDArray[Any], row: int, column: int) -> Any:
    return np.int64(x.ctypes.data) + row * x.strides[0] + 4 * column


@compiled
def get_row(panel: int, row: int) -> Any:
    return load(panel + row * ROW, WIDTH)


@compiled
def put_row(panel: int, row: int, lanes: Any) -> None:
    store(panel + row * ROW, WIDTH, lanes)
