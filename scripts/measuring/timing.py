"""Timing, and keeping measurements apart."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import Any

REPEATS = 3


def seconds_per_call(call: Callable[[], object], wait: Callable[[], object], calls: int) -> float:
    """The median over some batches of calls, after one batch that warms up."""
    times = []
    for _ in range(1 + REPEATS):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def _call(name: str, *arguments: object) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f"measuring.{module}"), function)(*arguments)


def isolated(name: str, *arguments: object) -> Any:
    """Call `module.function` in a new process, so that no thread pool or memory pool of another competes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, name, *arguments).result()
