"""SIGINT and SIGTERM, put off until the files are safe."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# SIGBREAK is Ctrl-Break on Windows, where no other signal can be sent to a single program.
_STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Collect the signals of the block in a list, in place of acting on them. Only the main thread can."""
    noted: list[int] = []
    numbers = _STOPS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda got, _: noted.append(got)) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold SIGINT and SIGTERM back until the block has ended."""
    noted: list[int] = []
    try:
        with noting_signals() as noted:
            yield
    finally:
        for number in noted:
            signal.raise_signal(number)


@contextmanager
def before_termination(tidy: Callable[[], object]) -> Iterator[None]:
    """Call `tidy` if SIGTERM comes in the block, since that ends the program without any `finally`."""
    before = signal.getsignal(signal.SIGTERM)

    def terminate(number: int, _: object) -> None:
        tidy()
        signal.signal(number, before)
        signal.raise_signal(number)

    # Any other handler means that the program goes on.
    fatal = before == signal.SIG_DFL or getattr(before, "__code__", None) is terminate.__code__
    if not fatal or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def leaving(number: int) -> BaseException:
    """Give the exception that ends the program as the signal would have."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
