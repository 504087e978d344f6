"""Defines `Network`: a chain of connected layers, with what is known about its input and outputs."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, suggest
from tnet.base.options import MAX_LAYERS
from tnet.components.base import Component, Memory, Parameter, create, walk
from tnet.components.containers.residual import Residual
from tnet.components.embedding import Embedding
from tnet.components.norms.batch_norm import BatchNorm
from tnet.components.softmax import Softmax
from tnet.components.timing import Timing
from tnet.speech.features import FeatureSettings
from tnet.speech.units import Units


def names_of(layers: list[Component]) -> list[str]:
    """Return each layer's name; one that was given none goes by its type and count, as in `linear2`."""
    given, counts = {layer.name for layer in layers}, Counter[str]()
    names = []
    for layer in layers:
        counts[layer.kind] += 1
        automatic = f"{layer.kind}{counts[layer.kind]}"
        if automatic in given:
            automatic += "_"
        names.append(layer.name or automatic)
    return names


def check_layer_count(count: int) -> None:
    """Refuse too many layers. Readers call this as they go, to refuse a file before reading all of it."""
    if count > MAX_LAYERS:
        raise TnetError(f"a network may have {MAX_LAYERS} layers, nested ones included; use fewer")


def checksum(values: Iterable[NDArray[np.float32]]) -> int:
    """Return the CRC-32 of some arrays together."""
    return reduce(lambda total, array: zlib.crc32(array.data, total), values, 0)


class Nodes(Protocol):
    """Describes the graph that a network was made from, whose nodes may be cut out as networks."""

    names: list[str]
    outputs: list[str]

    def network(self, name: str) -> "Network": ...


@dataclass(eq=False)
class Network:
    """Holds a chain of connected layers, and checks that they fit together."""

    layers: list[Component]
    classes: list[str] | None = None
    priors: NDArray[np.float64] | None = None
    audio: FeatureSettings | None = None  # how its input is computed from audio
    units: Units | None = None  # what the outputs of a recogniser stand for
    nodes: Nodes | None = None
    htk_processing: str | None = None  # of its input, if that came from HTK files

    def __post_init__(self) -> None:
        """Refuse layers whose widths or order do not fit together."""
        if not self.layers:
            raise TnetError("the network has no layers; is the file empty or cut short?")
        check_layer_count(sum(1 for _ in walk(self.layers)))
        for index, (below, above) in enumerate(zip(self.layers, self.layers[1:], strict=False)):
            if below.output_width != above.input_width:
                raise TnetError(
                    f"layer '{self.names[index]}' gives {below.output_width} values but the next, "
                    f"'{self.names[index + 1]}', takes {above.input_width}; make the widths meet"
                )
        first = next((index for index, layer in enumerate(self.layers) if layer.kind != "splice"), 0)
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Embedding) and index > first:
                raise TnetError(f"layer '{self.names[index]}' reads ids, so only a splice may come before it")
        pool = next((index for index, layer in enumerate(self.layers) if layer.pools), len(self.layers))
        for index, layer in enumerate(self.layers[pool + 1 :], pool + 1):
            if layer.memory or any(layer.context_frames) or layer.stride > 1:
                raise TnetError(
                    f"layer '{self.names[index]}' works across frames, but '{self.names[pool]}' leaves one "
                    "row for the whole utterance; put it before the pooling"
                )

    @property
    def memory(self) -> Memory:
        return max(layer.memory for layer in self.layers)

    @property
    def timing(self) -> Timing:
        return Timing.of(self.layers)

    @property
    def vocabulary(self) -> int | None:
        """Return how many ids the network knows, if its input is ids."""
        return next((layer.vocabulary for layer in self.layers if isinstance(layer, Embedding)), None)

    @property
    def input_width(self) -> int:
        return self.layers[0].input_width

    @property
    def output_width(self) -> int:
        return self.layers[-1].output_width

    @property
    def softmax(self) -> Softmax | None:
        """Return the last layer, if it gives probabilities."""
        return self.layers[-1] if isinstance(self.layers[-1], Softmax) else None

    @property
    def names(self) -> list[str]:
        return names_of(self.layers)

    def parameters(self) -> Iterator[Parameter]:
        for layer in self.layers:
            yield from layer.parameters.values()

    def checksum(self) -> int:
        return checksum(parameter.value for parameter in self.parameters())

    def up_to(self, name: str) -> "Network":
        """Return the network that ends at the layer or graph node `name`."""
        if self.nodes and name in self.nodes.names:
            return replace(self.nodes.network(name), audio=self.audio)
        if name not in self.names:
            known = self.names + (self.nodes.names if self.nodes else [])
            for index, layer in enumerate(self.layers):
                inner = [nested.name or "" for nested in layer.inner()] if isinstance(layer, Residual) else []
                if name and name in inner:
                    return self._on_same_input(
                        self.layers[:index] + [*layer.inner()][: inner.index(name) + 1]
                    )
                known += filter(None, inner)
            raise TnetError(f"there is no layer '{name}'; {suggest(name, dict.fromkeys(known))}")
        end = self.names.index(name) + 1
        return self if end == len(self.layers) else self._on_same_input(self.layers[:end])

    def starting_at(self, name: str) -> "Network":
        """Return the network without the layers before `name`. How its input is computed is then unknown."""
        if name not in self.names:
            raise TnetError(f"there is no layer '{name}' to start from; {suggest(name, self.names)}")
        start = self.names.index(name)
        return Network(self.layers[start:], self.classes, self.priors, units=self.units) if start else self

    def between(self, first: str | None, last: str | None) -> "Network":
        """Return the layers from `first` to `last`. None stands for the network's own first or last."""
        network = self.up_to(last) if last else self
        if first in self.names and first not in network.names:
            raise TnetError(f"the first layer, '{first}', comes after the last, '{last}'; swap them")
        return network.starting_at(first) if first else network

    def _on_same_input(self, layers: list[Component]) -> "Network":
        return Network(layers, audio=self.audio, htk_processing=self.htk_processing)

    def below(self, index: int) -> "Network":
        """Return the network that gives a layer's input."""
        return Network(self.layers[:index] or [create("identity", {}).connect(self.input_width)])

    def subsampled(self, factor: int) -> "Network":
        """Return the network that gives only the first of each `factor` outputs."""
        if factor == 1:
            return self
        layer = create("subsample", {"factor": factor}).connect(self.output_width)
        end = len(self.layers) - bool(self.softmax)
        return replace(self, layers=[*self.layers[:end], layer, *self.layers[end:]], nodes=None)

    def after(self, front_end: "Network") -> "Network":
        """Return the network that runs `front_end` and then this one."""
        joined = front_end._on_same_input(front_end.layers + self.layers)
        joined.classes, joined.priors, joined.units = self.classes, self.priors, self.units
        return joined

    def for_inference(self) -> "Network":
        """Return an equivalent network with each top-level batch normalisation folded into fixed layers."""
        layers: list[Component] = []
        for layer in self.layers:
            layers[-1:] = layer.folded(layers[-1:]) if isinstance(layer, BatchNorm) else [*layers[-1:], layer]
        return replace(self, layers=layers, nodes=None)

    def check_input(self, width: int) -> None:
        """Refuse features of another width than the network takes."""
        if width != self.input_width:
            raise TnetError(
                f"the features have {width} values a frame but the network takes {self.input_width}; "
                "use the features, and any front end, that it was trained with"
            )

    def check_finite(self) -> None:
        """Refuse a network that has NaN or infinity in a parameter."""
        for name, layer in zip(self.names, self.layers, strict=True):
            for key, parameter in layer.parameters.items():
                # The extremes show any NaN or infinity without a mask the size of the parameter.
                if not np.isfinite([parameter.value.min(), parameter.value.max()]).all():
                    raise TnetError(
                        f"layer '{name}' has NaN or infinity in its {key}; "
                        "train it with a lower learning rate"
                    )
