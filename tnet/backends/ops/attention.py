"""Declares the ops of attention within an utterance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tnet.backends.arguments import Array, Rows

MAX_HEAD_WIDTH, MAX_DISTANCE = 256, 127


@dataclass(frozen=True)
class Distances:
    """Holds relative positions: a vector that is added to a key for its distance from the query.

    All heads share the table. A key that lies beyond either end of it takes that end's row.
    """

    table: Array  # (distances, head width), in the precision of the products
    before: int  # the first row is for a key so many rows before the query
    gradient: Array | None  # float32, in which `attention_gradient` leaves the table's derivative


@dataclass(frozen=True)
class Heads:
    """Says which rows attend to which. Each chunk holds one utterance, and padding."""

    rows: Rows
    count: int
    window: tuple[int, int]  # how many rows before and after its own a row sees
    #: The table of rotary positions, float32 (length, head width): for each time the cosines, and then the
    #: sines, of the angles that rotate each column of a head's first half with its partner in the second.
    rotations: Array | None
    scratch: Callable[..., Array]  # as `Step.scratch`
    distances: Distances | None = None
    saved: dict[str, Any] = field(default_factory=dict)  # what `attend` leaves for `attention_gradient`


class AttentionOps(ABC):
    """Computes multi-head self-attention and its derivative."""

    @abstractmethod
    def attend(self, x: Array, bias: Array, heads: Heads, out: Array) -> None:
        """Compute softmax(queries @ keys.T / sqrt(head width)) @ values for each head; 0 for padding.

        A row of x + bias holds the queries, the keys and the values, each head by head. `x` is overwritten.
        """

    @abstractmethod
    def attention_gradient(self, x: Array, y: Array, dy: Array, heads: Heads, out: Array) -> None:
        """Compute the derivative at the input of `attend`, given its `x` and output as it left them."""
