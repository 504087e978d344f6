"""SIGINT and SIGTERM, put off until the files are safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """A list that they are added to. Python lets only its main thread have handlers."""
    noted: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: noted.append(got)) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals take their course after the block."""
    noted: list[int] = []
    try:
        with noting_signals() as noted:
            yield
    finally:
        for number in noted:
            signal.raise_signal(number)


def leaving(number: int) -> BaseException:
    """What ends the program as the signal would have."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
