"""NumPy's `.npz`, with one array for each utterance."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, head
from tnet.base.kinds import FileKind
from tnet.speech.frames import FrameBatch, each_in_pieces, grouped

_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def is_npz(path: Path) -> bool:
    return head(path).startswith(b"PK")


class Arrays(Mapping[str, NDArray[Any]]):
    """The arrays of a file, read on request. Pickled objects are refused."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not is_npz(path):
            raise TnetError(f"{path}: this is not an .npz file; write one with numpy.savez")
        try:
            self._zip = zipfile.ZipFile(path)
        except _DAMAGE as error:
            raise TnetError(f"{path}: cannot be read ({error}); is it damaged or cut short?") from None
        self._members = {name.removesuffix(".npy"): name for name in self._zip.namelist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, name: str) -> NDArray[Any]:
        try:
            with self._zip.open(self._members[name]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        except _DAMAGE as error:
            raise TnetError(
                f"{self._path}, utterance {name!r}: cannot be read ({error}); "
                "store a plain array under each name"
            ) from None


def read_groups(path: Path) -> Iterator[FrameBatch]:
    return grouped(str(path), ((name, {"features": array}) for name, array in Arrays(path).items()))


def write(groups: Iterable[FrameBatch], path: Path) -> None:
    with atomic_write(path, FileKind.NPZ) as draft, zipfile.ZipFile(draft, "w") as file:
        seen = set()
        for rows in each_in_pieces(groups):
            if rows.name in seen:
                raise TnetError(
                    f"{rows.group.source}: two utterances are named {rows.name!r}; rename one, or write .h5"
                )
            seen.add(rows.name)
            header = {"descr": rows.group.features.dtype.str, "fortran_order": False, "shape": rows.shape}
            with file.open(f"{rows.name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for piece in rows.pieces:
                    member.write(piece.tobytes())
