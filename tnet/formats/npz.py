"""NumPy's `.npz`, with one array for each utterance."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.errors import TnetError
from tnet.formats.files import head, replacing
from tnet.formats.utterances import Utterances, grouped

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


def read_groups(path: Path) -> Iterator[Utterances]:
    return grouped(str(path), ((name, {"features": array}) for name, array in Arrays(path).items()))


def write(groups: Iterable[Utterances], path: Path) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
        seen = set()
        for group in groups:
            for name, features in group.each():
                if name in seen:
                    raise TnetError(
                        f"{group.source}: two utterances are named {name!r}; rename one, or write .h5"
                    )
                seen.add(name)
                with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, features)
