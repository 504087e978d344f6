"""Marks weights that several products read unchanged, and that are therefore packed only once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tnet.backends.cpu.tasks import Matrix


class Prepacked(np.ndarray[Any, Any]):
    """This is a view of weights that keeps their packed copies.

    Its views, such as its transpose, share `packed`, in which each has an entry of its own.
    """

    packed: dict[object, Any]
    #: Gives room within a step. Without it, the weights are packed at once and for good.
    scratch: Callable[[tuple[int, ...]], Matrix] | None

    def __array_finalize__(self, parent: Any) -> None:
        is_view = isinstance(parent, Prepacked) and self.base is not None
        self.packed, self.scratch = (parent.packed, parent.scratch) if is_view else ({}, None)
