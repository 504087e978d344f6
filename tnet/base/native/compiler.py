"""Turns a kernel into machine code that needs neither Numba nor Python, only the C library."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tnet.base.native.extensions import register_new
from tnet.base.native.intrinsics import ENTRY
from tnet.base.native.linking import OPTIONS
from tnet.base.native.processor import target_machine

cpu_target.target_context.refresh()  # which is slow, so a worker does it before it takes a kernel
_machine = cache(target_machine)


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return types.Array(numba.from_dtype(kind[0]), kind[1], "C" if kind[1] == 1 else "A")
    return numba.typeof(kind())


def _entry(name: str, function: Any) -> Any:
    """Write the function `name`, which unpacks the words and calls a function of Numba's."""
    context, packed = cpu_target.target_context, types.Tuple(function.argtypes[2:])
    module = context.create_module(name)
    entry = ir.Function(module, ENTRY, name)
    builder, (first, end, words) = ir.IRBuilder(entry.append_basic_block()), entry.args
    words = builder.bitcast(words, context.get_data_type(packed).as_pointer())
    values = first, end, *cgutils.unpack_tuple(builder, context.unpack_value(builder, packed, words))
    callee = context.declare_function(module, function)
    # If it were inlined, a kernel would lose its choice of vectors.
    context.call_conv.call_function(builder, callee, types.none, function.argtypes, values, ("noinline",))
    builder.ret_void()
    return llvm.parse_assembly(str(module))


@global_compiler_lock  # type: ignore[untyped-decorator]
def optimized(name: str, loop: Callable[..., None], kinds: tuple[Any, ...]) -> Any:
    """Give the LLVM module in which the function `name` runs a kernel."""
    register_new()
    arguments = types.int64, types.int64, *map(_numba_type, kinds)
    dispatcher = numba.njit(types.none(*arguments), fastmath={"contract"}, **OPTIONS)(loop)
    (result,) = dispatcher.overloads.values()
    module = _entry(name, result.fndesc)
    module.link_in(result.library._get_module_for_linking(), preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"  # so that no code is made of what has been inlined
    passes = llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return module


def machine_code(name: str, loop: Callable[..., None], kinds: tuple[Any, ...]) -> bytes:
    """Give the object file of `optimized`."""
    return bytes(_machine().emit_object(optimized(name, loop, kinds)))
