"""Teaches Numba what kernels call: the declared functions, the type of lanes, and views of arrays."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from tnet.base.native.declaring import new_functions, new_instructions
from tnet.base.native.intrinsics import WORD, floats_at, line, part
from tnet.base.native.linking import OPTIONS
from tnet.base.native.simd import VECTOR


class _LanesType(types.Type):  # type: ignore[misc]
    """Represents a vector of WIDTH floats in Numba's type system."""


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _define_operator(function: Any, instruction: str) -> None:
    """Make a Python operator on two values of lanes compile to an LLVM instruction."""
    type_callable(function)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(function, _LANES, _LANES)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


for _name in ("add", "sub", "mul", "truediv"):
    _define_operator(getattr(operator, _name), f"f{_name[-3:]}")


def _vector(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    """Build a Numba vector of `length` elements at an address."""
    vector, size = context.make_array(kind)(context, builder), WORD(kind.dtype.bitwidth // 8)
    data = builder.inttoptr(address, vector.data.type)
    context.populate_array(vector, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return vector._getvalue()


def _line(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given = context.make_array(signature.args[0])(context, builder, values[0])
    offset = builder.mul(values[1], builder.extract_value(given.strides, 0))
    address = builder.add(builder.ptrtoint(given.data, WORD), offset)
    return _vector(context, builder, signature.return_type, address, builder.extract_value(given.shape, 1))


def _part(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])
    return _vector(context, builder, signature.return_type, builder.ptrtoint(data, WORD), values[2])


def _floats_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _vector(context, builder, signature.return_type, *values)


def _define(function: Any, typer: Callable[..., Any], generate: Callable[..., Any]) -> None:
    """Define a function by what gives its signature, and what emits a call of it."""

    @infer
    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, given: Any, _: Any) -> Any:
            return typer(*given)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(generate)


_INT = types.int64
_define(line, lambda matrix, row: types.Array(matrix.dtype, 1, "C")(matrix, _INT), _line)
_define(part, lambda vector, first, length: vector(vector, _INT, _INT), _part)
_define(floats_at, lambda address, length: types.Array(types.float32, 1, "C")(_INT, _INT), _floats_at)


def _define_instructions(function: Any, result: str, emit: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = emit(builder, *values)
        return context.get_dummy_value() if value is None else value

    kind = _LANES if result == "lanes" else getattr(types, result)
    _define(function, lambda *given: signature(kind, *given), generate)


def register_new() -> None:
    """Tell Numba of the functions that were declared since the last call."""
    while new_functions:
        function, freedoms = new_functions.pop()
        register_jitable(fastmath=freedoms, **OPTIONS)(function)
    while new_instructions:
        _define_instructions(*new_instructions.pop())
