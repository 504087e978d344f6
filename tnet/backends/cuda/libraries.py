"""Loads CuPy with the NVRTC and cuBLAS that suit it and the GPUs."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

#: Each library, after those that it needs, with its folder in NVIDIA's wheels for CUDA 12.
_WHEEL_FOLDERS = {"nvrtc": "cuda_nvrtc", "cublasLt": "cublas", "cublas": "cublas"}


def _places(name: str) -> Iterator[str]:
    """Yield where CUDA 12's build of a library may be, in the order of NVIDIA's own search."""
    file = f"lib{name}.so.12"
    yield from (f"{folder or '.'}/nvidia/{_WHEEL_FOLDERS[name]}/lib/{file}" for folder in sys.path)
    yield f"{os.environ.get('CONDA_PREFIX', sys.prefix)}/lib/{file}"
    yield file  # wherever the system's loader looks
    roots = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), *Path("/usr/local").glob("cuda-12*")]
    yield from (f"{root}/lib64/{file}" for root in roots if root)


def prefer_cuda_12(cuda_version: int) -> None:
    """Load CUDA 12's libraries first if the driver, the GPUs or the installed CuPy need them.

    The search that CuPy uses takes the newest toolkit, unless a library is loaded already.
    """
    if cuda_version == 12 or any(distributions(name="cupy-cuda12x")):
        for name in _WHEEL_FOLDERS:
            for place in _places(name):
                with suppress(OSError):
                    ctypes.CDLL(place)
                    break


def install_command(cuda_version: int) -> str:
    """Return the shell command that installs the CuPy for a major version of CUDA."""
    install = f'pip install "cupy-cuda{cuda_version}x[ctk]"'  # Windows knows no other quotes
    if cuda_version == 12 and any(distributions(name="cupy-cuda13x")):  # the two share their files
        return f"pip uninstall -y cupy-cuda13x cupy-cuda12x && {install}"
    return install


def allow_for_no_cache() -> None:
    """Keep CuPy's kernels in memory if its cache folder cannot be written.

    CuPy would fail otherwise, and later versions already on import.
    """
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache"))
    try:
        folder = folder.expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # the latter if there is no home
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR="/")  # which it need not make


@cache
def load(cuda_version: int) -> tuple[Any, ctypes.CDLL]:
    """Return CuPy and cuBLAS. `cuda_version` is the newest that suits the driver and the GPUs."""
    prefer_cuda_12(cuda_version)
    allow_for_no_cache()
    import cupy
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return cupy, ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
