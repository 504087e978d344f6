"""Compiling with Numba, which is imported late: that is slow, and work on a GPU should not need it."""

import pickle
import sys
import time
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

_PATIENCE = 1.0  # seconds; about what it takes to import Numba and load a cached function
_CUT = (EOFError, pickle.UnpicklingError, ValueError)  # a cache file was cut, as by a power cut
_UNWRITABLE = (RuntimeError, OSError)  # there is no folder that can be written, or its disk is full
CACHE_ERRORS = _CUT + _UNWRITABLE


def through_cache(decorator: Callable[..., Any], function: Callable[..., Any], signature: Any) -> Any:
    """Compile with one of Numba's decorators, whatever the state of its cache."""
    from numba.core.caching import FunctionCache

    try:
        try:
            return decorator(signature, cache=True)(function)
        except _CUT:
            FunctionCache(function).flush()
            return decorator(signature, cache=True)(function)
    except _UNWRITABLE:
        return decorator(signature)(function)


@cache
def _compiled(function: Callable[..., None], signature: tuple[Any, ...]) -> Any:
    import numba

    return through_cache(numba.njit, function, signature)


def compiled_when_worthwhile(function: Callable[..., None]) -> Callable[..., None]:
    """Run a loop of NumPy calls in Python until Numba is loaded or would have paid off, then compiled."""
    spent = 0.0

    @wraps(function)
    def run(*arguments: Any) -> None:
        nonlocal spent
        if "numba" in sys.modules or spent > _PATIENCE:
            import numba

            _compiled(function, tuple(map(numba.typeof, arguments)))(*arguments)
        else:
            start = time.perf_counter()
            function(*arguments)
            spent += time.perf_counter() - start

    return run
