"""Timing, and keeping measurements apart."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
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
    module, function = name.rsplit(".", 1)
    return getattr(import_module(f"benchmarks.{module}"), function)(*arguments)


@contextmanager
def worker() -> Iterator[Callable[..., Any]]:
    """Calls `module.function` in a process of its own, so that no other's threads or memory pool compete."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda name, *arguments: pool.submit(_call, name, *arguments).result()


def isolated(name: str, *arguments: object) -> Any:
    """One call in a new process."""
    with worker() as call:
        return call(name, *arguments)


def alternate(rounds: int, **sides: Callable[[], float]) -> dict[str, list[float]]:
    """Each side's figure from each round. Taking turns spreads a change in the machine's speed over all."""
    figures = [[float(f"{side():.5g}") for side in sides.values()] for _ in range(rounds)]
    return dict(zip(sides, map(list, zip(*figures, strict=True)), strict=True))
