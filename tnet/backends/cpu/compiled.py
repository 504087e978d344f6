"""Turns Python loops into kernels, which Numba compiles on first use and which run without Python.

A kernel takes the first and the end of a range of items, usually rows, and then arrays and numbers. It
neither allocates nor raises. No item's result may depend on which range it falls in.
"""

import itertools
import logging
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.typing import NDArray

from tnet.backends.cpu.linking import LinkOnlyCompiler
from tnet.base.jit import CACHE_ERRORS, through_cache
from tnet.base.progress import progress_bar

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
Matrix = NDArray[Any]

#: Stands for an optional vector that is not given, so that one compilation serves both cases.
ABSENT: Matrix = np.zeros(0, np.float32)

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INNER_OPTIONS = {**_OPTIONS, "pipeline_class": LinkOnlyCompiler}
# Numba notices only a change to the file of the function that it caches, not to those that it calls.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


def compiled(function: F) -> F:
    """Mark a function as one that kernels may call."""
    return cast(F, register_jitable(fastmath={"contract"}, **_INNER_OPTIONS)(function))


def reduction(function: F) -> F:
    """Do as `compiled` does, but let the function add its terms in the order that vectorises."""
    return cast(F, register_jitable(fastmath={"contract", "reassoc"}, **_INNER_OPTIONS)(function))


def or_absent(vector: Matrix | None) -> Matrix:
    return ABSENT if vector is None else vector


@dataclass(frozen=True)
class Task:
    """Holds a kernel with its arguments bound."""

    entry: int  # the address of void entry(first, end, words)
    words: Matrix
    arguments: tuple[object, ...]  # the words hold only their addresses
    count: int
    cost: int  # of one item, roughly in elements read
    concurrent: bool = False  # it need not wait for the task before it
    rows: tuple[Matrix, ...] = ()  # see `by_rows`
    parameter: int = 0  # for an optimiser's step, the address of the values that it changes

    def by_rows(self, *arrays: Matrix | None) -> "Task":
        """Declare that item n touches only row n of these arguments, and that no other is written."""
        return replace(self, rows=tuple(array for array in arrays if array is not None))


_body: Any = None
_compilations = itertools.count()


def _enter(first: int, end: int, words: Any) -> None:
    """Call a kernel with packed arguments. Each kernel has a copy of this, with `_body` set to itself."""
    _body(first, end, *words[0])


@cache
def _entry(function: Callable[..., None], kinds: tuple[Any, ...]) -> tuple[int, object]:
    """Load or compile a kernel for these kinds of argument.

    Return its address and the object that owns it.
    """
    members = [
        types.Array(numba.from_dtype(kind[0]), kind[1], "C" if kind[1] == 1 else "A")
        if isinstance(kind, tuple)
        else numba.typeof(kind())
        for kind in kinds
    ]
    signature = types.void(types.int64, types.int64, types.CPointer(types.Tuple(members)))
    enter = FunctionType(_enter.__code__, {"__name__": __name__, "_body": function})
    # A cache file for each signature: processes that add to one file at once can mix its entries up.
    enter.__qualname__ = (
        f"{function.__name__}_{zlib.crc32(f'{function.__module__}{kinds}'.encode(), _SOURCES):x}"
    )
    # Numba's own way to its cache first sets up the compiler, which takes as long as all else at the start.
    with suppress(*CACHE_ERRORS), global_compiler_lock:
        kept = FunctionCache(enter)._load_overload(signature, cpu_target.target_context)
        if kept:
            return kept.library.get_pointer_to_function(kept.fndesc.llvm_cfunc_wrapper_name), kept
    if not (number := next(_compilations)):
        log.info("compiling kernels for this processor; they are kept, so later runs start at once")
    with progress_bar(title=f"compiling kernel {number + 1}", bar_format="{desc}"):
        made = through_cache(partial(numba.cfunc, **_OPTIONS), enter, signature)
    return made.address, made


def _packed(argument: Any) -> tuple[Any, bytes]:
    """Return an argument's kind, and its bytes as Numba lays them out."""
    if isinstance(argument, np.ndarray):
        if argument.ndim == 1 and not argument.flags.c_contiguous:
            raise ValueError("a kernel's vectors must be contiguous")
        owners, address = (0, 0), argument.ctypes.data
        words = (*owners, argument.size, argument.itemsize, address, *argument.shape, *argument.strides)
        return (argument.dtype, argument.ndim), struct.pack(f"{len(words)}q", *words)
    if isinstance(argument, float | np.floating):
        return float, struct.pack("d", argument)
    if argument is None:
        return type(None), bytes(8)
    return int, struct.pack("q", argument)


def kernel(function: Callable[Concatenate[int, int, P], None]) -> Callable[Concatenate[int, int, P], Task]:
    """Turn a loop into a function that makes a `Task`.

    In place of the range, that function takes the count of items and the cost of one.
    """
    compiled(function)

    def bind(count: int, cost: int, /, *arguments: P.args, **_: P.kwargs) -> Task:
        kinds, parts = zip(*map(_packed, arguments), strict=True)
        words = np.frombuffer(b"".join(parts), np.int64)
        return Task(_entry(function, kinds)[0], words, arguments, count, cost)

    return bind
