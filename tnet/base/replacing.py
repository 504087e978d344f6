"""Which existing files an output may replace."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from tnet.base.authorship import is_unedited_output
from tnet.base.errors import TnetError
from tnet.base.kinds import FileKind, hdf5_parts, kind_of

log = logging.getLogger(__name__)

_UNRECOGNISED = (FileKind.TEXT, FileKind.OTHER)
#: What an output in plain text may look like, depending on the words in it.
_PLAIN = (*_UNRECOGNISED, FileKind.RECORDINGS, FileKind.AUDACITY, FileKind.ANSWERS)
#: Under such a name, what cannot be recognised is taken for a damaged file of that kind.
_SUFFIXES = {
    FileKind.NETWORK: (".h5", ".hdf5", ".nnet", ".kaldi", ".onnx"),
    FileKind.CHECKPOINT: (".h5",),
    FileKind.TABLE: (".ark",),
    FileKind.INDEX: (".scp",),
    FileKind.HTK: (".fea", ".htk"),
}
_NETWORK_PARTS = {
    "layers": "HDF5 form",
    "audio": "feature settings",
    "classes": "class names",
    "htk_processing": "HTK processing",
}
_overwriting = ContextVar("overwriting", default=False)


@contextmanager
def overwriting() -> Iterator[None]:
    """Let the outputs of this block replace files of their own kind, whoever wrote those."""
    token = _overwriting.set(True)
    try:
        yield
    finally:
        _overwriting.reset(token)


def _holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _refusal(target: Path, what: str) -> TnetError:
    return TnetError(f"{target}: the output would replace this {what}; remove it, or choose another name")


def check_replaceable(target: Path, kind: FileKind | None = None) -> None:
    """Refuse a `target` that exists, unless it is an unedited output of tnet's, of the same `kind`."""
    if not _holds_something(target):
        return
    found = kind_of(target)
    if _overwriting.get():
        damaged = kind and found in _UNRECOGNISED and target.suffix.lower() in _SUFFIXES.get(kind, ())
        if kind not in (None, found) and not damaged:
            raise _refusal(target, found)
    elif not is_unedited_output(target):
        raise _refusal(target, f"{found}, which tnet does not know as its own unedited output")
    elif kind not in (None, found) and found not in _PLAIN:
        raise _refusal(target, found)


def check_replaceable_by(target: Path, draft: Path, kind: FileKind | None) -> None:
    """Check again once the new file is written, and refuse a network that holds more than the new one."""
    if not _holds_something(target):
        return
    kind = kind or kind_of(draft)
    check_replaceable(target, kind)
    if kind is FileKind.NETWORK:
        lost = (hdf5_parts(target) or set()) - (hdf5_parts(draft) or set())
        names = sorted(_NETWORK_PARTS.get(part, part) for part in ({"layers"} & lost or lost))
        if names:
            raise _refusal(target, f"network with one that lacks its {', '.join(names)}")


def spare_name(path: Path) -> Path:
    """Name an output that cannot take the place of `path`. Only an earlier such output gives way to it."""
    names = (path.with_stem(f"{path.stem}.new-{number}") for number in count(1))
    return next(name for name in names if not name.exists() or (name.is_file() and is_unedited_output(name)))


def set_aside_if_edited(path: Path) -> None:
    """Rename a file that an output may not replace, where refusing it would cost a run."""
    if _holds_something(path) and not is_unedited_output(path):
        names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
        free = next(name for name in names if not name.exists())
        path.rename(free)
        log.warning("%s may have been edited, so it is kept as %s", path, free.name)
