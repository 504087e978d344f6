"""Worker processes, for work of many small steps, in which threads would only wait for Python's lock."""

import gc
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module
from threading import Thread


def _begin(parent: int, module: str) -> None:
    import psutil

    def end_with_parent() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    Thread(target=end_with_parent, daemon=True).start()
    import_module(module)
    gc.freeze()  # or each full collection walks all that was imported


@contextmanager
def process_pool(count: int, module: str) -> Iterator[Executor]:
    """Start so many processes, which import `module` while the caller goes on."""
    from loky import ProcessPoolExecutor  # unlike Python's own, it does not run the user's script again

    alone = {"OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(count, initializer=_begin, initargs=(os.getpid(), module), env=alone)
    try:
        pool.submit(int)
        yield pool
    finally:
        pool.shutdown(kill_workers=True)  # which may not even have started
