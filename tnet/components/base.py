"""Defines `Component`, the base class of layers, and the registry of layer types."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import IntEnum
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Array, Cursor, Rows
from tnet.backends.geometry import Triple
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, suggest
from tnet.base.options import MAX_WIDTH, NonNegative, OptionError, options, validate

T = TypeVar("T")


class Memory(IntEnum):
    """Says how much of its utterance an output frame depends on, beyond a fixed context."""

    NONE = 0
    PAST = 1
    WHOLE = 2


@dataclass(eq=False)
class Parameter:
    """Holds a parameter's values on the host, and the settings for training it."""

    value: NDArray[np.float32]
    learns: bool = False
    step_factor: float = 1.0
    decay_factor: float = 1.0
    #: The component sets gradient = keep * gradient + G, so its matrix product can apply momentum too.
    accumulates: bool = False
    velocity_limit: float = 0.0
    #: For a sparse layer: which weights exist, and where the velocities are added up.
    mask: "Parameter | None" = None
    accumulator: "Parameter | None" = None
    #: Only the rows in use are updated, so there is no velocity and no gradient of the parameter's size.
    by_rows: bool = False
    in_products: bool = True  # matrix products read it, and so need a copy in their precision


@dataclass
class Buffers:
    """Holds a parameter's buffers on a device."""

    value: Array
    operand: Array  # the value in the precision of the products
    gradient: Array | None = None
    keep: float = 0.0  # the factor on the old gradient; see `Parameter.accumulates`
    row_ids: Array | None = None  # which row of the value each row of a gradient `by_rows` belongs to


@dataclass(frozen=True)
class Step:
    """Holds what a component needs while a step is recorded. `step[parameter]` gives its device buffers."""

    ops: Ops
    rows: Rows  # of the component's input
    buffers: Mapping[Parameter, Buffers]
    cursor: Cursor
    training: bool
    arena: Arena
    position: int  # of the component in the plan
    share: float  # of a full batch; below 1 for a group of short utterances
    length: int  # how many frames each chunk moves on by from one step to the next
    #: State that goes from one step to the next, even between plans of different lengths.
    carried: dict[str, Any]
    #: Buffers that the component's forward pass leaves for its backward pass.
    saved: dict[str, Any] = field(default_factory=dict)
    parts: int = 1  # how many ranks have a part of this batch, and keep in step
    fused: bool = True
    backward: bool = False  # whether a backward pass follows, for which buffers must be kept
    #: Surrounds a layer's `gradients`, and records its update. Without it no layer learns.
    learning: "Callable[[Component], AbstractContextManager[None]] | None" = None

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """Return an uninitialised buffer, which each step must write whole before it reads any of it.

        It is cheaper than `ops.zeros`, because plans share its memory.
        """
        return self.arena.take(shape, dtype)

    def __getitem__(self, parameter: Parameter) -> Buffers:
        return self.buffers[parameter]

    def once(self, name: str, record: Callable[[], T]) -> T:
        """Call `record` the first time that `name` is asked for, and return its result from then on.

        This is for work that `backward` and `gradients` both need, when either may be the only one called.
        """
        if name not in self.saved:
            self.saved[name] = record()
        return cast(T, self.saved[name])

    def set_row_gradient(self, parameter: Parameter, ids: Array, dy: Array, mean: bool = False) -> None:
        """Compute the gradient of a parameter that learns `by_rows`, given `dy` for the rows in `ids`."""
        buffers, entries = self[parameter], ids.shape[0] * ids.shape[1]
        buffers.row_ids = self.ops.zeros((entries,), np.int32)
        buffers.gradient = self.ops.zeros((entries, dy.shape[1]), self.ops.master_dtype)
        self.ops.sum_by_id(ids, dy, mean, buffers.row_ids, buffers.gradient)


@options
class Component:
    """This is the base class of layers.

    Its methods run once, while a step is recorded, and describe the work in terms of ops.
    """

    kind: ClassVar[str]
    name: str | None = None
    """For `--layer` and messages. By default it is the type and a count, as in `linear2`."""

    #: Whether a row that was seen as x by y by z still is after this layer.
    keeps_shape: ClassVar[bool] = False
    #: Whether it gives one row for the utterance.
    pools: ClassVar[bool] = False

    def __post_init__(self) -> None:
        #: The marker and options that a Kaldi file gave the layer, kept so that it is written as it came.
        self.origin: dict[str, Any] = {}

    def inner(self) -> Iterator["Component"]:
        """Yield the layers nested directly in this one."""
        return iter(())

    def connect(self, input_width: int, shape: Triple | None = None) -> Self:
        """Build the layer for rows of `input_width` values, which have `shape` if they are images."""
        if not 1 <= input_width <= MAX_WIDTH:
            raise TnetError(f"{self.kind} would take {input_width} values; the limit is {MAX_WIDTH}")
        self.parameters: dict[str, Parameter] = {}
        self.input_width, self.given_shape = input_width, shape
        self.output_shape = shape if self.keeps_shape else None
        self.output_width = self.build(input_width)
        if not 1 <= self.output_width <= MAX_WIDTH:
            raise TnetError(f"{self.kind} would give {self.output_width} values; the limit is {MAX_WIDTH}")
        return self

    def build(self, input_width: int) -> int:
        """Declare the parameters and return the output width."""
        return input_width

    def add_constant(self, name: str, shape: tuple[int, ...]) -> Parameter:
        """Add a parameter of zeros that is saved with the network but not trained."""
        self.parameters[name] = Parameter(np.zeros(shape, np.float32))
        return self.parameters[name]

    def initialize(self, random: np.random.Generator, above: "Component | None") -> None:
        """Give the parameters their first values, to suit the layer `above`.

        It is not called for a layer that comes from a file.
        """

    @property
    def context_frames(self) -> tuple[int, int]:
        """Return how many frames before and after its own an output frame depends on."""
        return 0, 0

    @property
    def stride(self) -> int:
        """Return the subsampling factor: the layer gives an output for the first of each so many frames."""
        return 1

    @property
    def gap(self) -> int:
        """Return how many rows a batch must leave between two utterances."""
        return 0

    def after_subsampling(self, factor: int) -> "Component | None":
        """Return a layer that gives every `factor`-th output of this one from every `factor`-th frame.

        Only a layer with context is asked. It returns None if there is no such layer.
        """
        return None

    @property
    def memory(self) -> Memory:
        """Return how much of the utterance an output depends on, beyond `context_frames`."""
        return Memory.NONE

    @property
    def rate_factor(self) -> float:
        """Return the factor on the learning rate, which is 0 if the layer does not learn."""
        return 0.0

    def learning(self) -> dict[Parameter, float]:
        """Return the parameters that learn, each with its factor on the learning rate."""
        return {
            parameter: self.rate_factor
            for parameter in self.parameters.values()
            if parameter.learns and self.rate_factor
        }

    def is_identity(self, training: bool) -> bool:
        """Tell whether a plan may leave this layer out."""
        return False

    def forward(self, step: Step, x: Array, y: Array) -> None:
        """Fill the output `y` from the input `x`."""
        raise NotImplementedError

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        """Fill `dx`, the derivative at the input, from `dy`, the derivative at the output.

        It is called only if a layer below learns, and must leave `x`, `y` and `dy` as they are.
        """
        raise TnetError(f"no gradient passes through {self.kind}; freeze the layers below it")

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        """Fill each parameter's gradient, summed over the rows. Called only if this layer learns."""


@options
class Trainable(Component):
    """This is the base class of layers with parameters that learn."""

    learning_rate_factor: NonNegative = 1.0
    """Multiplies the layer's rate. 0 freezes it, decay included."""

    def add_parameter(self, name: str, shape: tuple[int, ...], *, decay: bool = True) -> Parameter:
        """Add a parameter of zeros that learns. Weight decay applies to it if `decay` is true."""
        parameter = self.add_constant(name, shape)
        parameter.learns, parameter.decay_factor = True, float(decay)
        return parameter

    @property
    def rate_factor(self) -> float:
        return self.learning_rate_factor


@options
class Biased(Trainable):
    """This is the base class of layers that end by adding a bias, which may go into the next kernel."""

    def add_bias(self, length: int) -> None:
        """Add the bias parameter. A bias shorter than the row is repeated along it."""
        self.bias = self.add_parameter("bias", (length,), decay=False)
        self.bias.accumulates = True

    def multiply(self, step: Step, x: Array, y: Array) -> None:
        """Run the forward pass without the bias."""
        raise NotImplementedError

    def forward(self, step: Step, x: Array, y: Array) -> None:
        self.multiply(step, x, y)
        step.ops.activate("identity", y, step[self.bias].value, y)


class Nesting(Trainable):
    """This is the base class of layers that run chains of other layers.

    The inner layers learn in `descend`, so it has no `gradients` of its own.
    """

    chains: list[list[Component]]

    def descend(self, step: Step, x: Array, dy: Array, dx: Array | None) -> None:
        """Let the layers inside learn from `dy`, and fill `dx` if a layer below needs it."""
        raise NotImplementedError


def walk(layers: Iterable[Component]) -> Iterator[Component]:
    """Yield each layer, followed by all that are nested in it."""
    for layer in layers:
        yield layer
        yield from walk(layer.inner())


def set_rate_factor(layers: Iterable[Component], factor: float) -> None:
    """Set the learning rate factor of those layers that can learn. 0 freezes them."""
    for layer in layers:
        if isinstance(layer, Trainable):
            layer.learning_rate_factor = factor


C = TypeVar("C", bound=Component)
_REGISTRY: dict[str, type[Component]] = {}


@dataclass_transform(kw_only_default=True, eq_default=False)
def component(kind: str) -> Callable[[type[C]], type[C]]:
    """Register a class as the layer type `kind`. Its annotated fields become options, and are saved."""

    def register(cls: type[C]) -> type[C]:
        taken = _REGISTRY.get(kind)
        if taken and (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"the layer type '{kind}' already belongs to {taken.__module__}")
        cls.kind = kind
        _REGISTRY[kind] = options(cls)
        return cls

    return register


def registered() -> Mapping[str, type[Component]]:
    """Return the registered layer types by name."""
    return _REGISTRY


def create(kind: str, values: Mapping[str, Any], also_suggest: Iterable[str] = ()) -> Component:
    """Create an unconnected component from its type's name and its options, loading a plugin if needed."""
    if kind not in _REGISTRY:
        for plugin in entry_points(group="tnet.components", name=kind):
            plugin.load()
    if kind not in _REGISTRY:
        known = sorted([*_REGISTRY, *also_suggest])
        raise OptionError(("type",), f"unknown layer type '{kind}'; {suggest(kind, known)}")
    return validate(_REGISTRY[kind], values)
