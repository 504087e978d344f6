"""What tnet's HDF5 formats share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tnet.errors import TnetError
from tnet.formats.files import head, replacing

ARCHIVE, NETWORK = "tnet-archive", "tnet-network"
_VERSIONS = {ARCHIVE: 1, NETWORK: 1}


def is_hdf5(path: Path) -> bool:
    head(path)
    return bool(h5py.is_hdf5(path))


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """h5py answers a damaged file with any of these."""
    try:
        yield
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise TnetError(f"{path}: cannot be read ({error}); is it damaged, or still being written?") from None


def open_hdf5(path: Path) -> h5py.File:
    if not is_hdf5(path):
        raise TnetError(f"{path}: this is not an HDF5 file; tnet-pack makes an archive from other formats")
    with damage_reported(path):
        # tnet replaces files and never changes them, so readers need no lock.
        return h5py.File(path, "r", locking=False)


def text_attribute(node: Any, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def holds_network(path: Path) -> bool:
    with open_hdf5(path) as file, damage_reported(path):
        return text_attribute(file, "format") == NETWORK


def check_version(file: h5py.File, kind: str) -> None:
    if text_attribute(file, "format") == kind and int(file.attrs["version"]) > _VERSIONS[kind]:
        raise TnetError(
            f"a later tnet wrote this file (format version {file.attrs['version']}); upgrade tnet"
        )


def member(group: h5py.Group, name: str, kind: type = h5py.Dataset) -> Any:
    """A dataset or group that is stored in this very file, or None."""
    link = group.get(name, getlink=True)
    if link is None:
        return None
    node = group[name] if isinstance(link, h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
        raise TnetError(f"'{name}' is a link, and tnet follows none; store the data itself under that name")
    if not isinstance(node, kind):
        raise TnetError(f"'{name}' should be a {kind.__name__.lower()}; see docs/formats.md")
    return node


def read_strings(dataset: h5py.Dataset, part: slice = slice(None)) -> list[str]:
    if dataset.dtype.kind in "iu":
        return [str(number) for number in dataset[part]]
    return list(dataset.asstr("utf-8")[part])


def as_strings(values: Sequence[str]) -> Any:
    return np.array(values, h5py.string_dtype())


@contextmanager
def creating(path: Path, kind: str) -> Iterator[h5py.File]:
    # The 1.10 layout checksums the file's own structure. Writing through a Python file makes a full disk
    # an ordinary OSError, where HDF5's own driver fails again in each object's destructor.
    with (
        replacing(path) as draft,
        draft.open("w+b") as raw,
        h5py.File(raw, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs.update(format=kind, version=_VERSIONS[kind])
        yield file
