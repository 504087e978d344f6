"""Writes in LLVM's own terms what kernels need and Numba's Python cannot say."""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir

from tnet.base.native.declaring import instructions

WORD, BYTES = ir.IntType(64), ir.IntType(8).as_pointer()
ENTRY = ir.FunctionType(ir.VoidType(), [WORD, WORD, BYTES])


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of a function that LLVM or the C library has."""
    module, kind = builder.module, ir.FunctionType(result, [value.type for value in values])
    return builder.call(module.globals.get(name) or ir.Function(module, kind, name), values)


def pointer(builder: Any, address: Any, kind: Any = WORD) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


@instructions("int64")
def atomic_read(builder: Any, address: Any) -> Any:
    return builder.load_atomic(pointer(builder, address), "acquire", 8)


@instructions()
def atomic_increment(builder: Any, address: Any) -> None:
    builder.atomic_rmw("add", pointer(builder, address), WORD(1), "acq_rel")


@instructions("boolean")
def claim(builder: Any, address: Any, number: Any) -> Any:
    """Add 1 to the counter at `address` if it still holds `number`, and tell whether it did."""
    after = builder.add(number, WORD(1))
    return builder.extract_value(builder.cmpxchg(pointer(builder, address), number, after, "monotonic"), 1)


@instructions()
def use_widest_vectors(builder: Any) -> None:
    """Let the calling function use 512-bit vectors.

    For Intel, LLVM would take half the width, and llvmlite has no name for this attribute.
    """
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')


@instructions()
def call_entry(builder: Any, entry: Any, first: Any, end: Any, words: Any) -> None:
    """Call the compiled kernel at the address `entry` on a range of items."""
    builder.call(pointer(builder, entry, ENTRY), [first, end, builder.inttoptr(words, BYTES)])


@instructions()
def move_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    ends = (builder.inttoptr(address, BYTES) for address in (target, source))
    call(builder, "llvm.memmove.p0.p0.i64", ir.VoidType(), *ends, count, ir.IntType(1)(0))


@instructions()
def yield_core(builder: Any) -> None:
    call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", ir.IntType(32))


def line(matrix: Any, row: Any) -> Any:
    """Give a row that is known to be contiguous, so that loops over it vectorise."""
    return matrix[row]


def part(vector: Any, first: Any, length: Any) -> Any:
    """Give a slice. In a kernel, its bounds are not checked."""
    return vector[first : first + length]


def floats_at(address: Any, length: Any) -> Any:
    """Give the vector that lies at an address."""
    return np.ctypeslib.as_array((ctypes.c_float * length).from_address(address))
