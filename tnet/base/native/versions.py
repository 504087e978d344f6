"""Checks the versions of Numba and llvmlite.

Kernels rely on how Numba lays out arrays and links functions, so only versions that were tried may run.
"""

import re

from tnet.base.errors import TnetError

#: The first version that is known to work, and the first that is not; as in pyproject.toml.
SUPPORTED = {"numba": ("0.62", "0.69"), "llvmlite": ("0.45", "0.51")}
REQUIREMENTS = [f"{name}>={first},<{end}" for name, (first, end) in SUPPORTED.items()]


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def check_compilers() -> None:
    """Refuse compilers of unsupported versions, or that are switched off."""
    import llvmlite
    import numba

    for package in (numba, llvmlite):
        first, end = map(_numbers, SUPPORTED[package.__name__])
        if not first <= _numbers(package.__version__) < end:
            raise TnetError(
                f"the CPU's kernels are not known to work with {package.__name__} {package.__version__}; "
                "run: pip install " + " ".join(f'"{requirement}"' for requirement in REQUIREMENTS)
            )
    if numba.config.DISABLE_JIT:
        raise TnetError("the CPU's kernels must be compiled; unset NUMBA_DISABLE_JIT")
