"""Kaldi's extended file names: a file, `file:offset`, `-`, `command |` and `| command`.

Whoever passes a name that the user did not type must ask `is_command` first.
"""

import io
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, atomic_write, reading
from tnet.base.kinds import FileKind
from tnet.formats.kaldi.primitives import Reader

T = TypeVar("T")
WITH_OFFSET = re.compile(r"(.+):([0-9]{1,18})")


def is_command(location: str) -> bool:
    return location.startswith("|") or location.endswith("|")


def _split(location: str) -> tuple[Path, int]:
    parts = WITH_OFFSET.fullmatch(location)
    return (Path(parts[1]), int(parts[2])) if parts else (Path(location), 0)


def file_read(location: str) -> Path | None:
    """Give the file behind a name, if there is one, so that no output takes its place."""
    return None if is_command(location) else Path("/dev/stdin") if location == "-" else _split(location)[0]


def is_stream(location: str) -> bool:
    """Tell whether this is a pipe or a device, whose other end may be waiting."""
    path = _split(location)[0]
    return is_command(location) or location == "-" or path.is_fifo() or path.is_char_device()


def _check_status(process: subprocess.Popen[bytes]) -> None:
    status = process.wait()
    if status:
        raise TnetError(f"the command {process.args!r} failed with status {status}; see its messages above")


class _Output(io.RawIOBase):
    """A command's output. Its failure is reported in place of an end of data, which would mislead."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = cast(io.BufferedReader, self._process.stdout).readinto1(buffer)
        if not size:
            _check_status(self._process)
        return size


@contextmanager
def _running(command: str, **pipe: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command.strip(), shell=True, **pipe) as process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


@contextmanager
def opened(location: str) -> Iterator[Reader]:
    """Open a file, a place in one, standard input or a command's output."""
    if location.endswith("|"):
        with _running(location[:-1], stdout=subprocess.PIPE) as process:
            stream = io.BufferedReader(_Output(process))
            yield Reader(stream, f"the output of {process.args!r}")
            while stream.read1():
                pass
    elif location == "-":
        yield Reader(cast(io.BufferedReader, sys.stdin.buffer), "standard input")
    else:
        path, offset = _split(location)
        with reading(path), path.open("rb") as file:
            if offset:
                file.seek(offset)
            yield Reader(file, path, offset)


def read_object(location: str, read: Callable[[Reader], T]) -> T:
    """Read one object without a key, as in `read_object(name, Reader.matrix)`."""
    with opened(location) as reader:
        return read(reader.begin())


@contextmanager
def created(location: str, inputs: Inputs, kind: FileKind | None = None) -> Iterator[IO[bytes]]:
    """Open a file, standard output or a command's input. A file appears only if the block ends well."""
    if location.startswith("|"):
        with _running(location[1:], stdin=subprocess.PIPE) as process:
            assert process.stdin
            try:
                yield process.stdin
                process.stdin.close()
            except BrokenPipeError:
                _check_status(process)
                raise TnetError(f"the command {process.args!r} stopped reading early; check it") from None
            finally:
                with suppress(BrokenPipeError):
                    process.stdin.close()
            _check_status(process)
    elif location.endswith("|"):
        raise TnetError(f"{location!r} is a command to read from; write '| command' for an output")
    elif location in ("-", "/dev/stdout"):
        if sys.stdout is None:
            raise TnetError("standard output is closed; give a file to write to")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(location):
        with Path(location).open("wb") as file:
            yield file
    else:
        inputs.check_spared(Path(location))
        with atomic_write(Path(location), kind) as draft, draft.open("wb") as file:
            yield file
