"""NumPy's `.npz`, with one array for each utterance."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, head
from tnet.base.kinds import FileKind, starts_as
from tnet.speech.frames import FrameBatch, grouped
from tnet.speech.stream import UtteranceStream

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
    return starts_as(FileKind.NPZ, head(path))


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


def read_batches(path: Path) -> Iterator[FrameBatch]:
    return grouped(str(path), ((name, {"features": array}) for name, array in Arrays(path).items()))


def write(stream: UtteranceStream, path: Path) -> None:
    with atomic_write(path, FileKind.NPZ) as draft, zipfile.ZipFile(draft, "w") as file:
        seen = set()
        for utterance, blocks in stream:
            if utterance.id in seen:
                raise TnetError(
                    f"{blocks.head.source}: two utterances are named {utterance.id!r}; "
                    "rename one, or write .h5"
                )
            seen.add(utterance.id)
            dtype, shape = blocks.head.features.dtype, (blocks.count(), blocks.width)
            with file.open(f"{utterance.id}.npy", "w", force_zip64=True) as member:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for block in blocks:
                    member.write(block.astype(dtype, copy=False).tobytes())
