"""Opening users' files, and replacing them without ever leaving half of one."""

import os
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tnet.base import authorship
from tnet.base.errors import FileInUseError, TnetError
from tnet.base.kinds import FileKind
from tnet.base.replacing import check_replaceable, check_replaceable_by, spare_name
from tnet.base.signals import before_termination, uninterrupted

DRAFT_PREFIX = ".tnet-"  # of the folders that hold files while they are written
# For the owner alone. Given exactly 0o700, Windows would keep others from the finished file too.
_DRAFT_MODE = 0o1700
_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5, 1, 1, 1, 1)  # seconds, between attempts to replace an open file
#: What Windows forbids in a name: some characters, a dot or space at the end, and a device such as `con`.
_FORBIDDEN = re.compile(
    r'[<>:"|?*\x01-\x1f]|(?<=[^./])[. ]+(?=/)|(?<![^/])(?=(con|prn|aux|nul|(com|lpt)\d) *[./])', re.IGNORECASE
)

File = str | os.PathLike[str]


def as_path(name: object) -> Path:
    """Take the name of a file from a caller."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise TnetError(f"{name!r:.60} is no path; give the name of a file")
    return Path(name)


def listed_path(text: str) -> Path:
    """Take a path from a list or a table, which may have been written on Windows."""
    is_literal = "\\" not in text or os.path.exists(text)  # noqa: PTH110 (any text may be tried)
    return Path(text if is_literal else text.replace("\\", "/"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        # Windows says of a directory only that permission is denied.
        if not os.path.isdir(path) or str(error.filename) != str(path):  # noqa: PTH112 (it never raises)
            reason = os.strerror(error.errno) if error.errno else error.strerror  # Windows has other words
            raise TnetError(f"{path}: {reason}; check the path") from None
        inside = path / "final.h5"
        remedy = (
            f"did you mean {inside}?" if inside.exists() else "give a file, such as an archive from tnet-pack"
        )
        raise TnetError(f"{path}: this is a directory; {remedy}") from None


def head(path: Path, size: int = 512) -> bytes:
    """Read the first bytes of a file, by which its format is known. A pipe is refused."""
    with reading(path):
        if path.is_fifo():  # what was read here would be missing later
            raise TnetError(f"{path}: this is a pipe, which cannot be read twice; give a regular file")
        with path.open("rb") as file:
            return file.read(size)


class FileState(NamedTuple):
    """What changes whenever a file does."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int  # which no program can set back


def file_state(path: Path) -> FileState:
    with reading(path):
        status = path.stat()
    return FileState(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino or path.resolve()  # some of Windows's network drives number no files


class Inputs:
    """Knows the files that a command reads, under whatever names and links, so that no output takes one."""

    def __init__(self, paths: Iterable[Path | None]) -> None:
        self._identities = {_identity(path) for path in paths if path} - {None}

    def check_spared(self, target: Path) -> None:
        if _identity(target) in self._identities:
            raise TnetError(f"{target}: the output would overwrite an input; choose another name")


def check_distinct(target: Path, inputs: Iterable[Path | None]) -> None:
    Inputs(inputs).check_spared(target)


def file_key(path: Path) -> str:
    """Give what two real paths share if they name one file. Windows and macOS do not tell `a` from `A`."""
    return str(path) if sys.platform == "linux" else unicodedata.normalize("NFC", str(path)).lower()


def output_path(name: str, folder: str | None, inputs: Inputs) -> Path:
    """Check that a name from a user's data stays in `folder` and spares the inputs, and give it as a path.

    On Windows, `_` takes the place of what is forbidden there. A colon would hide the output in another file.
    """
    if sys.platform == "win32" and folder and name.startswith(folder):
        name = folder + _FORBIDDEN.sub("_", name.removeprefix(folder).replace("\\", "/"))
    path = Path(name)
    if "\0" in name or (folder is not None and not path.resolve().is_relative_to(Path(folder).resolve())):
        raise TnetError(f"{name!r} would lie outside the folder {folder}; rename the utterance")
    inputs.check_spared(path)
    return path


def _flush(path: Path, mode: int) -> None:
    # Opening it as text, Windows would cut off a last byte that happens to be Ctrl-Z.
    descriptor = os.open(path, mode | getattr(os, "O_BINARY", 0))
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise TnetError(f"{target}: cannot write ({reason}); check the folder and its free space") from None
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 60) : error.end + 60]
        raise TnetError(
            f"{target}: {text!a} cannot be written in {error.encoding}; rename or correct it, "
            "or use a UTF-8 locale"
        ) from None


def _patiently(change: Callable[[], object]) -> None:
    """Rename or remove a file. Windows refuses that while it is open, as in a virus scanner or a reader."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()


def _in_use(target: Path, remedy: str) -> FileInUseError:
    return FileInUseError(f"{target}: this file is open in a program, or may not be replaced; {remedy}")


class _Drafts(ExitStack):
    """New files, each in a folder of its own beside the file that it is to replace."""

    def __init__(self) -> None:
        super().__init__()
        self.finished: list[tuple[Path, Path, Path]] = []  # the target, its draft and its real path

    def begin(self, target: Path, kind: FileKind | None) -> tuple[Path, Path]:
        """Check that `target` may be written, and give the path of its draft and its own real path."""
        real = Path(os.path.realpath(target))  # `resolve` raises on a loop of links
        if real.exists() and not real.is_file():
            raise TnetError(f"{target}: this is not a regular file; give the name of a file to write")
        # Renaming needs no right to write the file itself.
        if real.exists() and not real.stat().st_mode & 0o222:
            raise TnetError(f"{target}: this file is write-protected; remove it, or choose another name")
        check_replaceable(target, kind)
        folder = real.parent / f"{DRAFT_PREFIX}{os.urandom(5).hex()}"
        folder.mkdir(_DRAFT_MODE)
        remove = self.callback(partial(shutil.rmtree, folder, ignore_errors=True))
        self.enter_context(before_termination(remove))
        return folder / real.name, real

    def _change(self, target: Path, change: Callable[[], object]) -> None:
        """Remove or replace `target`. If that is refused, the drafts are saved under other names."""
        with _writing(target):
            try:
                _patiently(change)
            except PermissionError:
                saved = [(draft, spare_name(real)) for _, draft, real in self.finished if draft.exists()]
                for draft, spare in saved:
                    authorship.record(draft, spare)
                    draft.replace(spare)
                names = " and ".join(spare.name for _, spare in saved)
                raise _in_use(target, f"the output is saved beside it as {names}") from None

    def publish(self) -> None:
        """Rename the finished drafts to their targets.

        The old files go before a new one comes, so not even SIGKILL leaves old and new side by side.
        """
        with uninterrupted():
            for target, _, real in self.finished[1:]:
                self._change(target, partial(real.unlink, missing_ok=True))
                _flush_folder(real)
            for target, draft, real in self.finished:
                self._change(target, partial(draft.replace, real))
                _flush_folder(real)


def _flush_folder(file: Path) -> None:
    with suppress(OSError):  # some file systems cannot
        _flush(file.parent, os.O_RDONLY)


_together: ContextVar[_Drafts | None] = ContextVar("together", default=None)


def check_writable(target: Path, kind: FileKind | None = None) -> None:
    """Fail before long work as `atomic_write` would after it."""
    with _Drafts() as drafts, _writing(target):
        draft, real = drafts.begin(target, kind)
        draft.touch()
        if real.exists():
            try:
                _patiently(partial(real.rename, real))  # which changes nothing
            except PermissionError:
                raise _in_use(target, "close it, or choose another name") from None


@contextmanager
def atomic_write(target: Path, kind: FileKind | None = None) -> Iterator[Path]:
    """Give a path to write to. That file takes the place of `target` only if the block ends well.

    An existing `target` is refused unless it is an unedited output of tnet's. So is one of another kind: at
    once if the new `kind` is given, or else by what was written.
    """
    with _Drafts() as own:
        drafts = _together.get() or own
        with _writing(target):
            draft, real = drafts.begin(target, kind)
            yield draft
            check_replaceable_by(target, draft, kind)
            _flush(draft, os.O_RDWR)  # Windows flushes only what is open for writing
            authorship.record(draft, real)
        with suppress(OSError):  # there is no old file, or the file system has no modes
            shutil.copymode(real, draft)
        drafts.finished.append((target, draft, real))
        own.publish()


def write_text(target: Path, text: str | Iterable[str], kind: FileKind | None = None) -> None:
    """Write UTF-8 text, which may come in pieces, through `atomic_write`."""
    with atomic_write(target, kind) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines([text] if isinstance(text, str) else text)


@contextmanager
def replacing_together() -> Iterator[None]:
    """Let all files that are written in the block appear at its end, or none of them."""
    with _Drafts() as drafts:
        token = _together.set(drafts)
        try:
            yield
        finally:
            _together.reset(token)
        drafts.publish()
