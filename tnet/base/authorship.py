"""Telling the files that tnet wrote, and that nobody has changed since, from all others.

A format such as a TextGrid has no place for a mark, and a second file beside it would litter the folder. So
tnet keeps a fingerprint of each file that it writes, in two places that make up for each other's gaps:

- The ledger, in the user's folder for program state. It works on every system and file system, and after a
  file is moved or copied under the same name.
- An extended attribute of the file, on Linux. It works for other users, and where the home folder does not
  last, as in a container.

A fingerprint that is lost does no harm: the file then counts as somebody else's, and is kept.
"""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from tnet.base.kinds import has_tnet_mark

_ATTRIBUTE = "user.tnet.fingerprint"
_MOST_HASHED = 1 << 22  # bytes; a larger file is known by its size and time, as reading it would be slow
_written_by_this_process: set[bytes] = set()  # needed only where the ledger cannot be written


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _fingerprint(path: Path) -> bytes:
    status = path.stat()
    if status.st_size > _MOST_HASHED:
        return _hash(f"{status.st_size} {status.st_mtime_ns}".encode())
    return _hash(path.read_bytes())


def _content_entry(path: Path, fingerprint: bytes) -> bytes:
    """The name is a part of it, since a typed transcript may well equal a recogniser's output."""
    return _hash(fingerprint + os.fsencode(path.name.casefold()))


def _place_entry(path: Path) -> bytes:
    return _hash(os.fsencode(path))


def _ledger_page(entry: bytes) -> Path:
    """Give the one of the ledger's 256 files that holds an entry."""
    import platformdirs

    return platformdirs.user_state_path("tnet", appauthor=False) / "outputs" / entry[:1].hex()


def _in_ledger(entry: bytes) -> bool:
    if entry in _written_by_this_process:
        return True
    try:
        return entry in _ledger_page(entry).read_bytes()
    except OSError:
        return False


def _add_to_ledger(entry: bytes) -> None:
    """Append an entry. This needs no lock: at worst, one that two processes tear is not found again."""
    if _in_ledger(entry):
        return
    page = _ledger_page(entry)
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("ab") as file:
            file.write(entry)
    except OSError:
        _written_by_this_process.add(entry)


def _attribute(path: Path) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE)
    return None


def record(draft: Path, target: Path) -> None:
    """Note that tnet wrote `draft`, which is about to be renamed to the real path `target`."""
    fingerprint = _fingerprint(draft)
    if sys.platform == "linux":
        with suppress(OSError):  # not every file system has attributes
            os.setxattr(draft, _ATTRIBUTE, fingerprint)
    _add_to_ledger(_content_entry(target, fingerprint))
    if has_tnet_mark(draft):
        _add_to_ledger(_place_entry(target))


def is_unedited_output(path: Path) -> bool:
    """Tell whether tnet wrote this file, and it has not been changed since."""
    path = path.resolve()
    fingerprint, attribute = _fingerprint(path), _attribute(path)
    if attribute is not None:
        return attribute == fingerprint
    if _in_ledger(_content_entry(path, fingerprint)):
        return True
    # An HDF5 file from another machine or an earlier release is known by its mark. That outlasts an edit, so
    # it does not count where tnet has written a file with another fingerprint.
    return has_tnet_mark(path) and not _in_ledger(_place_entry(path))
