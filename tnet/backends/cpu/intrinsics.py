"""Writes in LLVM's own terms what kernels need and Numba's Python cannot say."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)
ENTRY = ir.FunctionType(ir.VoidType(), [WORD, WORD, cgutils.voidptr_t])

yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


def instructions(result: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that lets kernels call `emit(builder, *values)`, which writes instructions."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if value is None else value

        return intrinsic(lambda _, *given: (result(types.StarArgTuple.from_types(given)), generate))

    return decorate


def pointer(builder: Any, address: Any, kind: Any = WORD) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


@instructions(types.int64)
def atomic_read(builder: Any, address: Any) -> Any:
    return builder.load_atomic(pointer(builder, address), "acquire", 8)


@instructions()
def atomic_increment(builder: Any, address: Any) -> None:
    builder.atomic_rmw("add", pointer(builder, address), WORD(1), "acq_rel")


@instructions(types.boolean)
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
    builder.call(pointer(builder, entry, ENTRY), [first, end, builder.inttoptr(words, cgutils.voidptr_t)])


@instructions()
def move_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    cgutils.raw_memmove(builder, pointer(builder, target), pointer(builder, source), count, 1)


def _vector(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    """Build a Numba vector of `length` elements at an address."""
    vector, size = context.make_array(kind)(context, builder), WORD(kind.dtype.bitwidth // 8)
    data = builder.inttoptr(address, vector.data.type)
    context.populate_array(vector, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return vector._getvalue()


def _typed_line(_: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(matrix)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(given.strides, 0))
        address = builder.add(builder.ptrtoint(given.data, WORD), offset)
        return _vector(
            context, builder, signature.return_type, address, builder.extract_value(given.shape, 1)
        )

    return types.Array(matrix.dtype, 1, "C")(matrix, types.int64), generate


def _typed_part(_: Any, vector: Any, first: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(context.make_array(vector)(context, builder, values[0]).data, [values[1]])
        return _vector(context, builder, vector, builder.ptrtoint(data, WORD), values[2])

    return vector(vector, types.int64, types.int64), generate


def _typed_floats(_: Any, address: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _vector(context, builder, signature.return_type, *values)

    return types.Array(types.float32, 1, "C")(types.int64, types.int64), generate


#: floats_at(address, length) is the vector that lies there.
floats_at = intrinsic(_typed_floats)
#: line(matrix, row) is matrix[row], known to be contiguous, so that loops over it vectorise.
line = intrinsic(_typed_line)
#: part(vector, first, length) is a slice whose bounds are not checked.
part = intrinsic(_typed_part)
