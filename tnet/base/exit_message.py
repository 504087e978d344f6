"""Turning an exception into a command's last line. It imports little, so it is there from the start."""

import sys
import traceback
from pathlib import Path
from types import TracebackType

from tnet.base.errors import TnetError

_PACKAGE = Path(__file__).parents[1]


def exit_message(error: BaseException) -> tuple[int, str] | None:
    """Give the exit status and the message for whatever a user or the machine can cause, or else None."""
    match error:
        # A library that is interrupted while it is imported may say so with an error of its own.
        case KeyboardInterrupt() | ImportError(__context__=KeyboardInterrupt()):
            return 130, "interrupted"
        case ModuleNotFoundError():
            return 1, f"error: {error}; install tnet again with pip, which adds all that it needs"
        case BrokenPipeError():
            return 141, ""
        case TnetError() | OSError():
            return 1, f"error: {error}"
        case MemoryError():
            return 1, f"error: out of memory ({error}); use less data, smaller layers or a smaller batch"
        case UnicodeEncodeError():
            text = error.object[max(0, error.start - 60) : error.end + 60]
            remedy = "rename it, or use a UTF-8 locale"
            return 1, f"error: {text!a} cannot be written in {error.encoding}; {remedy}"
        case OverflowError():
            return 1, f"error: a number is too large ({error}); check the sizes and times that you gave"
    return None


def _end(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Print an exception that nothing caught: in one line if it ends a command, else with its traceback."""
    frames = [frame for frame in traceback.extract_tb(trace) if Path(frame.filename).is_relative_to(_PACKAGE)]
    commands = [
        frame for frame in frames if Path(frame.filename).parent.name == "cli" or "__main__" in frame.filename
    ]
    if sys.flags.dev_mode or not commands:
        sys.__excepthook__(kind, error, trace)
        return
    place = f"{Path(frames[-1].filename).relative_to(_PACKAGE)}, line {frames[-1].lineno}"
    _, message = exit_message(error) or (
        1,
        f"error: {kind.__name__} in {place}: {' '.join(str(error).split()):.300}; check the input for "
        "extreme values. If it has none, this is a fault in tnet: please report it, with the traceback "
        "that PYTHONDEVMODE=1 gives",
    )
    print(f"tnet: {message}", file=sys.stderr)


def spare_tracebacks() -> None:
    """Let even an unforeseen exception end a command in one line. Other code keeps its tracebacks."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _end
