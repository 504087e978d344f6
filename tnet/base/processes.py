"""Worker processes, for work of many small steps, in which threads would only wait for Python's lock."""

import gc
import os
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import resource_tracker
from threading import Thread

_WATCH_SECONDS = 0.1


def _begin(parent: int, module: str) -> None:
    import psutil

    def end_with_parent() -> None:
        try:
            process = psutil.Process(parent)
            # Whoever started the parent may collect it only after this process has closed their pipes.
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    Thread(target=end_with_parent, daemon=True).start()
    import_module(module)
    gc.freeze()  # or each full collection walks all that was imported


@contextmanager
def _without_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back from this thread, and so from the processes that it starts until they ignore it."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose start would let the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def process_pool(count: int, module: str) -> Iterator[Executor]:
    """Start so many processes, which import `module` while the caller goes on."""
    from loky import ProcessPoolExecutor  # unlike Python's own, it does not run the user's script again

    alone = {"OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(count, initializer=_begin, initargs=(os.getpid(), module), env=alone)
    try:
        with _without_interrupts():
            pool.submit(int)  # which starts them
        yield pool
    finally:
        pool.shutdown(kill_workers=True)  # which may not even have started
