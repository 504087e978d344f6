"""Binds kernels to their arguments as tasks, which threads share out. `base/native` compiles them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from tnet.base.native.code import Code, bound

P = ParamSpec("P")
Matrix = NDArray[Any]

#: Stands for an optional vector that is not given, so that one compilation serves both cases.
ABSENT: Matrix = np.zeros(0, np.float32)


def or_absent(vector: Matrix | None) -> Matrix:
    return ABSENT if vector is None else vector


@dataclass(frozen=True)
class Task:
    """Holds a kernel with its arguments bound."""

    code: Code
    words: Matrix
    arguments: tuple[object, ...]  # the words hold only their addresses
    count: int
    cost: int  # of one item, roughly in elements read
    concurrent: bool = False  # it need not wait for the task before it
    rows: tuple[Matrix, ...] = ()  # see `by_rows`
    parameter: int = 0  # for an optimiser's step, the address of the values that it changes

    def by_rows(self, *arrays: Matrix | None) -> "Task":
        """Declare that item n touches only row n of these arguments, and that no other is written."""
        return replace(self, rows=tuple(array for array in arrays if array is not None))


def kernel(loop: Callable[Concatenate[int, int, P], None]) -> Callable[Concatenate[int, int, P], Task]:
    """Turn a loop into a function that makes a `Task`.

    In place of the range, that function takes the count of items and the cost of one.
    """

    def bind(count: int, cost: int, /, *arguments: P.args, **_: P.kwargs) -> Task:
        return Task(*bound(loop, arguments), arguments, count, cost)

    bind.__wrapped__ = loop  # type: ignore[attr-defined]
    return bind
