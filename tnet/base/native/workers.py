"""Compiles the kernels that are missing, with other processes beside this one if there are many."""

import logging
import sys
from collections import deque
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import import_module
from inspect import unwrap
from multiprocessing import current_process
from typing import Any

from tqdm import tqdm

from tnet.base.limits import thread_count
from tnet.base.native import store
from tnet.base.native.code import Code
from tnet.base.native.versions import check_compilers
from tnet.base.processes import process_pool
from tnet.base.progress import progress_bar

log = logging.getLogger(__name__)

_KERNELS_A_PROCESS, _MOST_PROCESSES = 4, 6  # fewer kernels than that would not pay for a process's start
_COMPILER = "tnet.base.native.compiler"


@cache
def _announce() -> None:
    with tqdm.external_write_mode(sys.stderr):  # since a bar may be showing
        log.info("compiling kernels for this processor; they are kept, so later runs start at once")


def _compiled(code: Code) -> bytes:
    check_compilers()
    machine_code: bytes = import_module(_COMPILER).machine_code(code.name, code.loop, code.kinds)
    store.write(code.name, machine_code)
    return machine_code


def _compiled_by_name(module: str, loop: str, kinds: tuple[Any, ...], name: str) -> bytes | None:
    """Compile in a worker, unless the kernel is made at run time or has changed since the caller read it."""
    found = getattr(import_module(module), loop, None)
    return _compiled(code) if found and (code := Code(unwrap(found), kinds)).name == name else None


def _hand_out(
    workers: Executor, waiting: deque[Code], handed: dict[Code, Future[bytes | None]], _: object
) -> None:
    """Give the last of the waiting kernels to a worker that has become free."""
    with suppress(IndexError, RuntimeError):  # none is left, or the workers are gone
        code = waiting.pop()
        loop = code.loop.__module__, code.loop.__name__
        handed[code] = workers.submit(_compiled_by_name, *loop, code.kinds, code.name)
        handed[code].add_done_callback(partial(_hand_out, workers, waiting, handed))


def compile_all(codes: list[Code]) -> dict[Code, bytes]:
    """Compile kernels and keep them. What a worker fails to do is done here."""
    _announce()
    # Workers begin with the longest and this process with the shortest, so that they end together.
    in_order = sorted(codes, key=lambda code: len(code.loop.__code__.co_code))
    waiting, made, handed = deque(in_order), dict[Code, bytes](), dict[Code, Future[bytes | None]]()
    count = min(thread_count(), len(codes) // _KERNELS_A_PROCESS, _MOST_PROCESSES) - 1
    with progress_bar(title="compiling", total=len(codes), unit=" kernels") as bar, ExitStack() as stack:
        if count > 0 and not current_process().daemon:
            with suppress(OSError, BrokenExecutor):  # the system allows no more processes
                workers = stack.enter_context(process_pool(count, _COMPILER))
                for _ in range(count):  # an empty job each, so that no kernel waits for a worker's start
                    workers.submit(int).add_done_callback(partial(_hand_out, workers, waiting, handed))
        for code in in_order:
            with suppress(ValueError):  # a worker has it
                waiting.remove(code)
            job = handed.get(code)
            made[code] = (job and not job.exception() and job.result()) or _compiled(code)
            bar.update()
    return made
