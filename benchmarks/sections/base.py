"""What a section of the benchmark is, and what it is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

#: Figures by the name of their row, as JSON can hold them.
Rows = Mapping[str, Any]
Measured = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Run:
    device: str  # cpu or cuda
    precisions: Sequence[str]
    rounds: int
    workloads: Sequence[str]
    folder: Path  # empty when the section starts, and removed after it


@dataclass(frozen=True)
class Section:
    title: str
    devices: tuple[str, ...]  # that the section applies to
    measure: Callable[[Run], Measured]
    table: Callable[[Rows], str]
