"""Folders: walking a user's, and keeping a run's to one process."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import DRAFT_PREFIX

log = logging.getLogger(__name__)

_OF_WINDOWS = ("$recycle.bin", "system volume information")  # hidden at the top of a drive or a memory card


def _is_shown(name: str) -> bool:
    return name[0] != "." and name.lower() not in _OF_WINDOWS


def files_under(folder: Path) -> Iterator[Path]:
    """List the files in a fixed order and through links, without hidden ones such as macOS's `._a.wav`."""

    def refuse(error: OSError) -> None:
        raise TnetError(f"{error.filename}: {error.strerror}; make the folder readable, or move it away")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name for name in folders if _is_shown(name) and str(Path(parent, name).resolve()) not in seen
        )
        yield from (Path(parent, name) for name in sorted(names) if _is_shown(name))


def remove_drafts(folder: Path, is_own: Callable[[Path], bool]) -> None:
    """Remove the half-written files of a killed run, but not those of another command."""
    for drafts in folder.glob(f"{DRAFT_PREFIX}*"):
        if all(map(is_own, drafts.iterdir())):
            shutil.rmtree(drafts)


@contextmanager
def locked(folder: Path, remedy: str) -> Iterator[None]:
    """Make the folder and lock it. The system lets go of the lock when the process ends, however it ends."""
    import filelock  # slow to import, and most commands lock nothing

    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".lock").open("ab").close()
    except OSError as error:
        raise TnetError(f"{error.filename}: {error.strerror}; {remedy}") from None
    with ExitStack() as stack:
        try:
            stack.enter_context(
                filelock.FileLock(
                    folder / ".lock", blocking=False, fallback_to_soft=False, preserve_lock_file=True
                )
            )
        except filelock.Timeout:
            raise TnetError(f"{folder}: the folder is in use by a run; stop that, or {remedy}") from None
        except (OSError, NotImplementedError):
            log.warning("%s cannot be locked, so take care that no other run uses it", folder)
        yield
