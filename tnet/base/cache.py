"""Keeps what is slow to make from a large file in the user's cache folder, which may be emptied at will."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.files import file_state
from tnet.base.version import VERSION

Arrays = tuple[NDArray[Any], ...]
_LEAST_BYTES = 1 << 19  # a smaller file is read in well under a second
_MOST_ENTRIES = 6


def cached(path: Path, how: object, count: int, make: Callable[[], Arrays]) -> Arrays:
    """Give the `count` arrays that `make` makes of a file, mapped into memory if they were made before.

    They are made again once the file, `how` or tnet's version changes.
    """
    import platformdirs

    state = file_state(path)
    if state.size < _LEAST_BYTES:
        return make()
    folder = platformdirs.user_cache_path("tnet", appauthor=False) / "prepared"
    # A shared disk may be another device on each machine.
    entry = folder / hashlib.sha256(repr((state[1:], how, VERSION)).encode()).hexdigest()
    with suppress(OSError, EOFError, ValueError):  # the entry is missing, or a part of it is
        arrays = tuple(np.asarray(np.load(entry / f"{number}.npy", "r")) for number in range(count))
        with suppress(OSError):
            os.utime(entry)
        return arrays
    arrays = make()
    with suppress(OSError):  # without a cache, each start is slow
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for old in [entry, *sorted(folder.iterdir(), key=os.path.getmtime)[: 1 - _MOST_ENTRIES]]:
            shutil.rmtree(old, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            for number, array in enumerate(arrays):
                with Path(draft, f"{number}.npy").open("wb") as file:
                    np.save(file, array)
                    file.flush()
                    os.fsync(file.fileno())
            Path(draft).rename(entry)
    return arrays


def as_array(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def as_text(array: NDArray[np.uint8]) -> str:
    return array.tobytes().decode()
