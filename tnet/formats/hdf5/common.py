"""What tnet's HDF5 formats share."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tnet.base.errors import TnetError, located
from tnet.base.files import atomic_write, head
from tnet.base.kinds import HDF5_DAMAGE, FileKind, hdf5_kind
from tnet.base.signals import uninterrupted
from tnet.formats.hdf5.strings import as_attribute, check_heaps
from tnet.speech.features import FeatureSettings, from_json

ARCHIVE, NETWORK = "tnet-archive", "tnet-network"
_VERSIONS = {ARCHIVE: 1, NETWORK: 1}
_CACHED_BYTES, _SENT_BYTES = 1 << 28, 1 << 25  # of a new file: what stays in memory, and what leaves at once


def is_hdf5(path: Path) -> bool:
    head(path)
    return bool(h5py.is_hdf5(path))


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """Turn the many errors with which h5py answers a damaged file into one message."""
    try:
        yield
    except HDF5_DAMAGE as error:
        raise TnetError(f"{path}: cannot be read ({error}); is it damaged, or still being written?") from None


def open_hdf5(path: Path) -> h5py.File:
    """Open a file for reading, once its strings are known to be safe to read."""
    if not is_hdf5(path):
        raise TnetError(f"{path}: this is not an HDF5 file; tnet-pack makes an archive from other formats")
    with damage_reported(path):
        check_heaps(path)
        # tnet replaces files and never changes them, so readers need no lock. But if this process has
        # the file open already, HDF5 insists on the choice that was made then.
        for locking in (False, True, "best-effort"):
            try:
                return h5py.File(path, "r", locking=locking)
            except OSError as error:
                if "locking" not in str(error):
                    raise
        return h5py.File(path, "r")


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open a file for a block in which any error names it."""
    with open_hdf5(path) as file, damage_reported(path), located(path):
        yield file


def text_attribute(node: Any, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def feature_settings(file: h5py.File) -> FeatureSettings | None:
    text = text_attribute(file, "audio")
    return from_json(text, Path(file.filename)) if text else None


def holds_network(path: Path) -> bool:
    return is_hdf5(path) and hdf5_kind(path) in (FileKind.NETWORK, FileKind.CHECKPOINT)


def check_version(file: h5py.File, kind: str) -> None:
    if text_attribute(file, "format") == kind and int(file.attrs["version"]) > _VERSIONS[kind]:
        raise TnetError(
            f"a later tnet wrote this file (format version {file.attrs['version']}); upgrade tnet"
        )


def member(group: h5py.Group, name: str, kind: type = h5py.Dataset) -> Any:
    """Give a dataset or group, or None if it is missing. A link is refused."""
    link = group.get(name, getlink=True)
    if link is None:
        return None
    node = group[name] if isinstance(link, h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
        raise TnetError(f"'{name}' is a link, and tnet follows none; store the data itself under that name")
    if not isinstance(node, kind):
        raise TnetError(f"'{name}' should be a {kind.__name__.lower()}; see docs/formats.md")
    return node


def store_text(group: h5py.Group, name: str, text: str, **filters: Any) -> None:
    """Store text as bytes: strings of variable length have no checksum, and fixed ones are padded."""
    group.create_dataset(name, data=np.frombuffer(text.encode(), np.uint8), fletcher32=True, **filters)


class _Patient(io.FileIO):
    """A file that hides a failed write from HDF5, and keeps the first error for later."""

    error: OSError | None = None
    _written = 0

    def _attempt(self, change: Callable[[Any], int], argument: Any, pretended: int) -> int:
        try:
            return change(argument)
        except OSError as error:
            self.error = self.error or error.with_traceback(None)
            return pretended

    def write(self, data: Any) -> int:
        before, self._written = self._written, self._written + len(data)
        if sys.platform == "linux" and self._written // _SENT_BYTES > before // _SENT_BYTES:
            # The rest of a large file goes to the disk meanwhile, and does not push the input out of memory.
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)  # noqa: TID251
        return self._attempt(super().write, data, len(data))

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size, size or 0)


@contextmanager
def creating_in_steps(
    path: Path, kind: FileKind
) -> Iterator[Callable[[], AbstractContextManager[h5py.File]]]:
    """Create a file. Each change goes into a `with step() as file`, and slow work between the steps.

    HDF5 writes in destructors, where an exception is lost with its data, and then crashes the program. So
    neither a failed write nor a signal is raised before the step ends.
    """
    name = ARCHIVE if kind is FileKind.ARCHIVE else NETWORK
    with atomic_write(path, kind) as draft, _Patient(draft, "w+") as raw, ExitStack() as stack:

        @contextmanager
        def guarded() -> Iterator[None]:
            with uninterrupted():
                try:
                    yield
                finally:
                    if raw.error:
                        raise raw.error

        @contextmanager
        def step() -> Iterator[h5py.File]:
            with guarded():
                yield file

        try:
            with guarded():
                buffered = stack.enter_context(io.BufferedRandom(raw))
                # The 1.10 layout checksums the file's own structure.
                file = stack.enter_context(h5py.File(buffered, "w", libver=("v110", "v110")))
                file.attrs.update(format=as_attribute(name), version=_VERSIONS[name])
            yield step
        finally:
            with guarded():
                stack.close()


@contextmanager
def creating(path: Path, kind: FileKind) -> Iterator[h5py.File]:
    """Create a file in a single step."""
    with creating_in_steps(path, kind) as step, step() as file:
        yield file
