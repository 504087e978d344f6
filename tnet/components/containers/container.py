"""Defines the base class of layers that hold chains of other layers."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field

from tnet.backends.arguments import Array, Rows
from tnet.backends.geometry import Triple
from tnet.base.errors import TnetError, located
from tnet.base.options import as_plain
from tnet.components.base import Component, Memory, Nesting, Parameter, Step, create, walk
from tnet.components.timing import Timing

MAX_NESTING = 16
_depth = ContextVar("depth", default=0)

LayerOptions = Annotated[dict[str, Any], BeforeValidator(lambda v: {"type": v} if isinstance(v, str) else v)]
Entries = Annotated[list[LayerOptions], Field(min_length=1)]


def entries_of(chain: Sequence[Component]) -> list[dict[str, Any]]:
    """Return the recipe entries that describe these layers."""
    return [{"type": layer.kind, **as_plain(layer)} for layer in chain]


def without_context(x: Array, rows: Rows, context: tuple[int, int], columns: slice = slice(None)) -> Array:
    """Return a view of some columns of each chunk, without `context` at its ends."""
    (chunks, length), (left, right) = rows.frames.shape, (0, 0) if rows.whole else context
    return x.reshape((chunks, length, x.shape[1]), copy=False)[:, left : length - right, columns]


def positions_from(position: int) -> Iterator[int]:
    """Yield pseudo-random positions for nested layers, which only have to differ from all other layers'."""
    while True:
        position = (position * 1_000_003 + 1_000_033) % (1 << 31)
        yield position


class Container(Nesting):
    """Builds chains of layers from recipe entries, and presents their parameters as its own."""

    def connected(
        self, entries: Sequence[dict[str, Any]], width: int, prefix: str, shape: Triple | None = None
    ) -> list[Component]:
        """Build and connect a chain of layers.

        Their parameters become this layer's too, named by `prefix`, their place and their name.
        """
        if _depth.get() >= MAX_NESTING:
            raise TnetError(f"layers may be nested {MAX_NESTING} deep; flatten the network")
        outer, chain = _depth.set(_depth.get() + 1), list[Component]()
        try:
            for index, entry in enumerate(entries):
                with located(f"branch {prefix[:-1]}, layer {index}" if prefix else f"layer {index}"):
                    options = {key: value for key, value in entry.items() if key != "type"}
                    layer = create(str(entry.get("type")).lower(), options)
                    if layer.kind == "embedding":
                        raise TnetError("an embedding cannot stand in a branch; put it first in the network")
                    if layer.stride > 1 or layer.pools:
                        raise TnetError(
                            f"{layer.kind} drops frames, so it must stand outside the {self.kind}"
                        )
                    if layer.gap:
                        raise TnetError(f"{layer.kind} must stand below the {self.kind}, not inside it")
                    layer.connect(width, shape)
                self.parameters |= {
                    f"{prefix}{index}.{name}": parameter for name, parameter in layer.parameters.items()
                }
                chain.append(layer)
                width, shape = layer.output_width, layer.output_shape
        finally:
            _depth.reset(outer)
        return chain

    def adopt(self, chains: Sequence[Sequence[Component]]) -> Self:
        """Take over the parameter values of `chains`, which have the same options as this layer's."""
        models = [layer for chain in chains for layer in chain]
        given = (parameter for layer in models for parameter in layer.parameters.values())
        for parameter, other in zip(self.parameters.values(), given, strict=True):
            vars(parameter).update(
                value=other.value, step_factor=other.step_factor, decay_factor=other.decay_factor
            )
        for made, model in zip(walk(self.inner()), walk(models), strict=True):
            made.origin = model.origin
        return self

    def inner(self) -> Iterator[Component]:
        return (layer for chain in self.chains for layer in chain)

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        for chain in self.chains:
            for layer, following in zip(chain, [*chain[1:], above], strict=True):
                if layer.kind == "normalize":
                    raise TnetError("normalize is not estimated inside a branch; put it before or after them")
                layer.initialize(random, following)

    @property
    def context_frames(self) -> tuple[int, int]:
        left, right = zip(*(Timing.of(chain).context for chain in self.chains), strict=True)
        return max(left), max(right)

    @property
    def memory(self) -> Memory:
        return max(layer.memory for layer in self.inner())

    @property
    def rate_factor(self) -> float:
        return self.learning_rate_factor if any(layer.rate_factor for layer in self.inner()) else 0.0

    def learning(self) -> dict[Parameter, float]:
        outer_factor = self.rate_factor
        inner = (pair for layer in self.inner() for pair in layer.learning().items())
        return {parameter: factor * outer_factor for parameter, factor in inner if outer_factor}

    def inside(self, step: Step) -> Step:
        """Return the step for the inner layers. If this layer is frozen, they work as at inference."""
        return step if self.learning_rate_factor else replace(step, training=False, learning=None)
