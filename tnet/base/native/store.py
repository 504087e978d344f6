"""Keeps the kernels' machine code in files, and loads it into this process."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from tnet.base.native.processor import target_machine

_BESIDE = Path(__file__).parent / "__pycache__"


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "tnet-kernels")
        return
    yield _BESIDE / "kernels"
    import platformdirs

    yield platformdirs.user_cache_path("tnet", appauthor=False) / "kernels"


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(4)


def read(name: str) -> bytes | None:
    """Give the code that was kept under a name, unless it is missing or damaged."""
    for folder in _folders():
        with suppress(OSError):
            kept = (folder / name).read_bytes()
            if (code := kept[4:]) and kept[:4] == _checksum(code):
                return code
    return None


def write(name: str, code: bytes) -> None:
    """Keep code in the first folder that takes it. If none does, each run compiles it."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # No lock is needed: what two processes tear fails the checksum, and is compiled again.
            (folder / name).write_bytes(_checksum(code) + code)
            return


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def load(name: str, code: bytes) -> int:
    """Put code into memory for good, and give the address of its function `name`."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(name))
