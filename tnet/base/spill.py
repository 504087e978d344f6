"""Keeping what is looked up by name, such as a corpus's labels, on disk."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import TypeVar

from tnet.base.errors import TnetError

K = TypeVar("K")
T = TypeVar("T")


class Spill(Mapping[K, T]):
    """A mapping whose values lie in a temporary file, so that only the keys take memory.

    The file has no name, so nothing is unpickled but what was put here.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 22)  # noqa: SIM115 (closed with this object)
        self._places: dict[K, int] = {}
        weakref.finalize(self, self._file.close)

    def __setitem__(self, key: K, value: T) -> None:
        try:
            self._places[key] = self._file.seek(0, 2)
            self._file.write(len(data := pickle.dumps(value)).to_bytes(8) + data)
            self._file.flush()
        except OSError as error:
            raise TnetError(
                f"{tempfile.gettempdir()}: cannot write ({error.strerror}); set TMPDIR to a folder with room"
            ) from None

    def __getitem__(self, key: K) -> T:
        self._file.seek(self._places[key])
        value: T = pickle.loads(self._file.read(int.from_bytes(self._file.read(8))))
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[K]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
