"""Binds kernels to their arguments, and gives the addresses of their machine code.

A kernel takes the first and the end of a range of items, usually rows, and then arrays and numbers. It
neither allocates nor raises. No item's result may depend on which range it falls in.
"""

import ctypes
import hashlib
import struct
import threading
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from tnet.base.native import processor, store
from tnet.base.version import VERSION

P = ParamSpec("P")
Loop = Callable[..., None]
#: void entry(first, end, words). ctypes releases the interpreter's lock during a call of this type.
Entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)

_PACKAGE = Path(__file__).parents[2]
_lock = threading.RLock()
_wanted: list["Code"] = []  # since an address was last asked for


@cache
def _sources(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


class Code:
    """Stands for the machine code of a kernel, for some kinds of argument.

    Nothing is loaded until an address is asked for, so that the missing kernels are compiled side by side.
    """

    def __init__(self, loop: Loop, kinds: tuple[Any, ...]) -> None:
        self.loop, self.kinds, self._address = loop, kinds, 0
        # A kernel may use whatever is in its own part of tnet, and in this package.
        sources = _sources(_PACKAGE / loop.__module__.split(".")[1]), _sources(Path(__file__).parent)
        made_of = (
            VERSION,
            sources,
            loop.__module__,
            kinds,
            processor.TRIPLE,
            processor.NAME,
            processor.FEATURES,
        )
        self.name = f"{loop.__name__}_{hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]}"

    @property
    def address(self) -> int:
        if not self._address:
            with _lock:
                _load(list(dict.fromkeys([self, *_wanted])))
        return self._address


def _load(codes: list[Code]) -> None:
    _wanted.clear()
    found = {code: store.read(code.name) for code in codes if not code._address}
    if missing := [code for code, machine_code in found.items() if not machine_code]:
        from tnet.base.native.workers import compile_all

        found |= compile_all(missing)
    for code, machine_code in found.items():
        assert machine_code
        code._address = store.load(code.name, machine_code)


@cache
def _code(loop: Loop, kinds: tuple[Any, ...]) -> Code:
    _wanted.append(code := Code(loop, kinds))
    return code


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


def bound(loop: Loop, arguments: tuple[object, ...]) -> tuple[Code, NDArray[np.int64]]:
    """Give a kernel's code for these arguments, and the words that hold their values and addresses."""
    kinds, parts = zip(*map(_packed, arguments), strict=True)
    return _code(loop, kinds), np.frombuffer(b"".join(parts), np.int64)


def native(loop: Callable[Concatenate[int, int, P], None]) -> Callable[Concatenate[int, P], None]:
    """Turn a kernel into a function that runs it in the calling thread, on a given count of items."""

    def run(count: int, /, *arguments: P.args, **_: P.kwargs) -> None:
        code, words = bound(loop, arguments)
        Entry(code.address)(0, count, words.ctypes.data)

    run.__wrapped__ = loop  # type: ignore[attr-defined]
    return run
