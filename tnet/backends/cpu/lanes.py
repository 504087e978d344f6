"""Defines a SIMD value of WIDTH floats with `+`, `-` and `*`, for loops too short to vectorise well.

Unlike a slice of an array, a sum of lanes stays in registers. Addresses are in bytes.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from tnet.backends.cpu.compiled import Matrix, compiled
from tnet.backends.cpu.intrinsics import instructions
from tnet.backends.cpu.matmul.tiles import VECTOR, WIDTH, by_count, emit_load, emit_store, splat
from tnet.backends.cpu.vectors import EXP_SERIES, LN2_HIGH, LN2_LOW, LOG2_E, ROUNDER

_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_NEGLIGIBLE = np.float32(-40)  # the products of smaller weights might be denormal, which is slow


class _LanesType(types.Type):  # type: ignore[misc]
    """Represents a vector of WIDTH floats in Numba's type system."""

    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _define(function: Any, instruction: str) -> None:
    """Make a Python operator on two values of lanes compile to an LLVM instruction."""
    emit = instructions(_LANES)(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(function)(lambda a, b: (lambda a, b: emit(a, b)) if a == b == _LANES else None)


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(*_pair)


@instructions(_LANES)
def broadcast(builder: Any, value: Any) -> Any:
    """Put a float32 into every lane."""
    return splat(builder, value)


@instructions(_LANES)
def load(builder: Any, address: Any, count: Any) -> Any:
    """Load up to `count` floats. Lanes beyond `count` are 0."""
    lanes = cgutils.alloca_once(builder, VECTOR)
    by_count(
        builder, count, WIDTH, lambda mask: builder.store(emit_load(builder, address, VECTOR, mask), lanes)
    )
    return builder.load(lanes)


@instructions()
def store(builder: Any, address: Any, count: Any, lanes: Any) -> None:
    by_count(builder, count, WIDTH, lambda mask: emit_store(builder, lanes, address, mask))


@instructions(_LANES)
def choose_if_less(builder: Any, a: Any, b: Any, chosen: Any, other: Any) -> Any:
    """Take `chosen` where a < b, which is false for NaN, and `other` elsewhere."""
    return builder.select(builder.fcmp_ordered("<", a, b), chosen, other)


@instructions(_LANES)
def _power_of_two(builder: Any, rounded: Any) -> Any:
    biased = builder.add(builder.bitcast(rounded, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), VECTOR)


@compiled
def weight_of(x: Any) -> Any:
    """Compute exp(x) for a softmax, whose x is not above 0; by the method of `vectors.py`."""
    rounded = x * broadcast(LOG2_E) + broadcast(ROUNDER)
    twos = rounded - broadcast(ROUNDER)
    rest, series = x - twos * broadcast(LN2_HIGH) - twos * broadcast(LN2_LOW), broadcast(EXP_SERIES[0])
    for coefficient in EXP_SERIES[1:]:
        series = series * rest + broadcast(coefficient)
    return choose_if_less(
        x, broadcast(_NEGLIGIBLE), broadcast(np.float32(0)), series * _power_of_two(rounded)
    )


@compiled
def address(x: Matrix, row: int, column: int) -> Any:
    return np.int64(x.ctypes.data) + row * x.strides[0] + 4 * column
