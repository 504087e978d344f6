"""Downloading the packages that a node lacks, and making them importable there."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path

from gpu_check import ROOT

MOST_WHEEL_BYTES, MOST_TREE_BYTES = 40_000_000, 64 << 20
#: The node must have these, which are too large to carry.
_ON_EVERY_NODE = re.compile(r"cupy.*|cuda-.*|nvidia-.*|torch|numba|llvmlite|numpy")
#: No stage uses these.
_UNUSED = re.compile(r"av|mpich|mpi4py|mypy|ruff|sherpa-onnx|types-.*")
#: Small, and fetched even if the node has it: pydantic asks for the latest.
_SELDOM_NEW_ENOUGH = {"typing-extensions"}
_NEWEST_GLIBC = 28  # the minor version, which every system that runs PyTorch has


def package_name(requirement: str) -> str:
    """Return the normalised name in a requirement, a line of `pip freeze` or a wheel's file name stem."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def _requirements(project: dict[str, list[str]], group: str) -> Iterator[str]:
    """Yield a group's requirements, with those of the extras that it names in their place."""
    for requirement in project[group]:
        if extras := re.fullmatch(r"tnet\[(.*)]", requirement):
            for extra in extras[1].split(","):
                yield from _requirements(project, extra.strip())
        elif not _UNUSED.fullmatch(package_name(requirement)):
            yield requirement


def _wheel_requirements(wheel: Path) -> list[str]:
    (metadata,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    listed = PathDistribution(metadata).requires or []
    return [requirement for requirement in listed if not re.search(r"\bextra *==", requirement)]


@dataclass
class _Downloads:
    """Fetches wheels one by one, since pip's own resolver would also fetch what the node has."""

    folder: Path
    target: list[str]  # pip's flags that describe the node
    present: set[str]
    wheels: dict[str, set[Path]] = field(default_factory=dict)  # for each package, with all that it needs

    def fetch(self, requirement: str) -> set[Path]:
        """Return the wheels that the node lacks for a requirement. Raises LookupError if one is not found."""
        name = package_name(requirement)
        if name in self.present or _ON_EVERY_NODE.fullmatch(name):
            return set()
        if name not in self.wheels:
            command = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "--no-deps",
                "--only-binary=:all:",
                *self.target,
            ]
            done = subprocess.run(
                [*command, "-d", self.folder / name, requirement], capture_output=True, text=True
            )
            if done.returncode:
                raise LookupError(done.stderr.strip().rpartition("ERROR: ")[2].partition("\n")[0])
            # There is none if the requirement is for another system.
            found = self.wheels[name] = set(self.folder.glob(f"{name}/*.whl"))
            try:
                for needed in [needed for wheel in found for needed in _wheel_requirements(wheel)]:
                    found |= self.fetch(needed)
            except LookupError:
                del self.wheels[name]
                raise
        return self.wheels[name]


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _room_for_wheels() -> int:
    """Return the bytes that the wheels may take, alone and beside the checkout's files."""
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    return min(MOST_WHEEL_BYTES, MOST_TREE_BYTES - _size(ROOT / name for name in listed.split("\0")))


def prepare(folder: Path, python: str, machine: str, present: Iterable[str]) -> None:
    """Replace the wheels in `folder` by those that the node lacks.

    tnet's own requirements must fit. Those of the tests follow, the smallest first, as far as they fit.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = project["optional-dependencies"] | {"tnet": project["dependencies"]}
    systems = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, _NEWEST_GLIBC + 1))]
    target = [f"--python-version={python}", *(f"--platform={system}_{machine}" for system in systems)]
    room = _room_for_wheels()
    with tempfile.TemporaryDirectory() as scratch:
        downloads = _Downloads(Path(scratch), target, set(map(package_name, present)) - _SELDOM_NEW_ENOUGH)
        try:
            kept = {wheel for needed in _requirements(groups, "tnet") for wheel in downloads.fetch(needed)}
        except LookupError as error:
            raise SystemExit(f"a package that tnet needs cannot be fetched: {error}") from None
        if _size(kept) > room:
            largest = max(kept, key=lambda wheel: wheel.stat().st_size, default=folder).name
            raise SystemExit(
                f"tnet needs {_size(kept) / 1e6:.1f} MB of wheels, and {room / 1e6:.1f} MB fit; the "
                f"largest is {largest}. Name more packages that the node has, or shrink the checkout."
            )
        optional = {}
        for requirement in _requirements(groups, "test"):
            try:
                optional[package_name(requirement)] = downloads.fetch(requirement)
            except LookupError as error:
                print(f"left out {package_name(requirement)}: {error}")
        for name in sorted(optional, key=lambda name: _size(optional[name])):
            if _size(kept | optional[name]) <= room:
                kept |= optional[name]
            else:
                print(f"left out {name}: its {_size(optional[name] - kept) / 1e6:.1f} MB do not fit")
        folder.mkdir(parents=True, exist_ok=True)
        for wheel in folder.glob("*.whl"):
            wheel.unlink()
        for wheel in kept:
            shutil.copy(wheel, folder)
        print(f"{folder} has {len(kept)} wheels of {_size(kept) / 1e6:.1f} MB")


def install(folder: Path, target: Path) -> dict[str, str]:
    """Unpack the wheels, and return an environment in which the node's Python finds them and the checkout.

    A virtual environment would not do. NVIDIA's search for cuBLAS and NVRTC looks only in the running
    Python's own site-packages, whatever else is on its path.
    """
    for wheel in sorted(folder.glob("*.whl")):
        try:
            shutil.unpack_archive(wheel, target, "zip")
        except (shutil.ReadError, zipfile.BadZipFile) as error:
            print(f"{wheel.name} is damaged, so the stages that need it will fail: {error}")
    path = [str(ROOT), str(target), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}
