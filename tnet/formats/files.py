"""Opening users' files, and replacing them without ever leaving half of one."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tnet.errors import TnetError


def head(path: Path, size: int = 512) -> bytes:
    """The first bytes of a file, by which its format is known."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise TnetError(f"{path}: {error.strerror}; check the path") from None


def read_text(path: Path) -> str:
    head(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TnetError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def check_distinct(target: Path, inputs: Iterable[Path | None]) -> None:
    for source in inputs:
        if source and source.exists() and target.exists() and source.samefile(target):
            raise TnetError(f"{target}: the output would overwrite an input; choose another name")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to. It takes the place of `target` only if the block ends well."""
    real = target.resolve()
    if real.exists() and not real.is_file():
        raise TnetError(f"{target}: this is not a regular file; give the name of a file to write")
    try:
        with tempfile.TemporaryDirectory(prefix=".tnet-", dir=real.parent) as folder:
            draft = Path(folder, real.name)
            yield draft
            _flush(draft)
            draft.replace(real)
        _flush(real.parent)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise TnetError(f"{target}: cannot write ({reason}); check the folder and its free space") from None
