"""Emits loads, stores and shuffles of vectors. Addresses and strides are in bytes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from tnet.base.native.intrinsics import BYTES, WORD, call
from tnet.base.native.processor import WIDE

#: The floats in a register, and in a vector, which is two registers.
LANES = 16 if WIDE else 8
WIDTH = 2 * LANES
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)


def floats(count: int) -> Any:
    return ir.VectorType(FLOAT, count)


VECTOR = floats(WIDTH)


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    return call(builder, f"llvm.{name}", result, *values)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(order))(order))


def splat(builder: Any, value: Any, count: int = WIDTH) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INDEX(0))
    return shuffle(builder, single, single, [0] * count)


def offset(builder: Any, address: Any, index: Any, stride: Any) -> Any:
    """Return the pointer address + index * stride."""
    index, stride = (WORD(value) if isinstance(value, int) else value for value in (index, stride))
    if address.type == WORD:
        address = builder.inttoptr(address, BYTES)
    return builder.gep(address, [builder.mul(index, stride)])


def by_count(builder: Any, count: Any, lanes: int, emit: Callable[[Any], object]) -> None:
    """Emit code for a whole vector, and masked code for one that `count` cuts short.

    `emit` gets a mask only at the end of a row, because masks are slow with AVX2, and are single loads on
    ARM.
    """
    with builder.if_else(builder.icmp_signed(">=", count, WORD(lanes)), likely=True) as (whole, edge):
        with whole:
            emit(None)
        with edge:
            limit = splat(builder, builder.trunc(count, INDEX), lanes)
            emit(builder.icmp_signed("<", limit.type(list(range(lanes))), limit))


def emit_load(builder: Any, address: Any, kind: Any, mask: Any = None) -> Any:
    place = builder.bitcast(offset(builder, address, 0, 0), kind.as_pointer())
    if mask is None:
        return builder.load(place, align=4)
    return call_llvm(builder, f"masked.load.v{kind.count}f32.p0", kind, place, INDEX(4), mask, kind(None))


def emit_store(builder: Any, value: Any, address: Any, mask: Any = None) -> None:
    place = builder.bitcast(offset(builder, address, 0, 0), value.type.as_pointer())
    if mask is None:
        builder.store(value, place, align=4)
    else:
        name = f"masked.store.v{value.type.count}f32.p0"
        call_llvm(builder, name, ir.VoidType(), value, place, INDEX(4), mask)
