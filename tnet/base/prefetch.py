"""Making the next item while the last is in use, so that reading, computing and writing overlap."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
_PATIENCE = 1.0  # seconds: enough to close a file properly, whereas a pipe may stay silent for ever


@contextmanager
def prefetch(
    items: Iterable[T], wait: bool = False, abandoned: Callable[[], object] = lambda: None
) -> Iterator[Iterator[T]]:
    """Iterate over `items` in a thread that stays one item ahead. An error is raised in its turn.

    With `wait`, leaving early waits for the item under way, however long that takes. Otherwise the thread
    may be left at work, and then `abandoned` is called.
    """
    made: SimpleQueue[list[T] | BaseException] = SimpleQueue()
    wanted: SimpleQueue[bool] = SimpleQueue()
    ended: list[bool] = []  # an interrupted `join` leaves `is_alive` false

    # Python aborts if it closes standard input on exit while a thread waits on it; this keeps it open.
    def make(stdin: object = sys.stdin) -> None:
        source = iter(items)
        try:
            for item in source:
                made.put([item])
                del item
                if not wanted.get():
                    break
            getattr(source, "close", lambda: None)()
            last: list[T] | BaseException = []
        except BaseException as error:
            last = error
        ended.append(True)
        made.put(last)

    def take() -> Iterator[T]:
        while result := made.get():
            if isinstance(result, BaseException):
                raise result
            wanted.put(True)
            yield result.pop()

    thread = Thread(target=make, name="tnet-prefetch", daemon=True)
    thread.start()
    try:
        yield take()
    finally:
        wanted.put(False)
        try:
            thread.join(None if wait else _PATIENCE)
        finally:
            if not ended:
                abandoned()
