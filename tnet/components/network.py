"""A chain of connected components, and what is known about its outputs."""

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
from tnet.components.batch_norm import BatchNorm
from tnet.components.embedding import Embedding
from tnet.components.residual import Residual
from tnet.components.softmax import Softmax
from tnet.components.timing import Timing
from tnet.speech.features import FeatureSettings
from tnet.speech.units import Units


def names_of(layers: list[Component]) -> list[str]:
    """Each layer's name; one that was given none goes by its type and count, as in `linear2`."""
    given, counts = {layer.name for layer in layers}, Counter[str]()
    names = []
    for layer in layers:
        counts[layer.kind] += 1
        automatic = f"{layer.kind}{counts[layer.kind]}"
        names.append(layer.name or automatic + "_" * (automatic in given))
    return names


def check_layer_count(count: int) -> None:
    """Readers call this as they go, so that a file is refused before all of it has been read."""
    if count > MAX_LAYERS:
        raise TnetError(f"a network may have {MAX_LAYERS} layers, nested ones included; use fewer")


def checksum(values: Iterable[NDArray[np.float32]]) -> int:
    return reduce(lambda total, each: zlib.crc32(each.data, total), values, 0)


class Nodes(Protocol):
    """The graph that a network was made from, which has nodes beside and inside its layers."""

    names: list[str]
    outputs: list[str]

    def network(self, name: str) -> "Network": ...


@dataclass(eq=False)
class Network:
    layers: list[Component]
    classes: list[str] | None = None
    priors: NDArray[np.float64] | None = None
    audio: FeatureSettings | None = None  # how its input is computed from audio
    units: Units | None = None  # what the outputs of a recogniser stand for
    nodes: Nodes | None = None

    def __post_init__(self) -> None:
        if not self.layers:
            raise TnetError("the network has no layers; is the file empty or cut short?")
        check_layer_count(sum(1 for _ in walk(self.layers)))
        for index, (below, above) in enumerate(zip(self.layers, self.layers[1:], strict=False)):
            if below.output_width != above.input_width:
                raise TnetError(
                    f"layer '{self.names[index]}' gives {below.output_width} values but the next, "
                    f"'{self.names[index + 1]}', takes {above.input_width}; make the widths meet"
                )
        first = next((index for index, each in enumerate(self.layers) if each.kind != "splice"), 0)
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Embedding) and index > first:
                raise TnetError(f"layer '{self.names[index]}' reads ids, so only a splice may come before it")
        pool = next((index for index, each in enumerate(self.layers) if each.pools), len(self.layers))
        for index, layer in enumerate(self.layers[pool + 1 :], pool + 1):
            if layer.memory or any(layer.reach) or layer.stride > 1:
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
        """How many ids the network knows, if its input is ids."""
        return next((layer.vocabulary for layer in self.layers if isinstance(layer, Embedding)), None)

    @property
    def input_width(self) -> int:
        return self.layers[0].input_width

    @property
    def output_width(self) -> int:
        return self.layers[-1].output_width

    @property
    def softmax(self) -> Softmax | None:
        """The last layer, if it gives probabilities."""
        return self.layers[-1] if isinstance(self.layers[-1], Softmax) else None

    @property
    def names(self) -> list[str]:
        return names_of(self.layers)

    def parameters(self) -> Iterator[Parameter]:
        for layer in self.layers:
            yield from layer.parameters.values()

    def checksum(self) -> int:
        return checksum(each.value for each in self.parameters())

    def up_to(self, name: str) -> "Network":
        if self.nodes and name in self.nodes.names:
            return replace(self.nodes.network(name), audio=self.audio)
        if name not in self.names:
            known = self.names + (self.nodes.names if self.nodes else [])
            for index, layer in enumerate(self.layers):
                inner = [each.name or "" for each in layer.inner()] if isinstance(layer, Residual) else []
                if name and name in inner:
                    return Network(
                        self.layers[:index] + [*layer.inner()][: inner.index(name) + 1], audio=self.audio
                    )
                known += filter(None, inner)
            raise TnetError(f"there is no layer '{name}'; {suggest(name, dict.fromkeys(known))}")
        end = self.names.index(name) + 1
        return self if end == len(self.layers) else Network(self.layers[:end], audio=self.audio)

    def below(self, index: int) -> "Network":
        """The network that gives a layer's input."""
        return Network(self.layers[:index] or [create("identity", {}).connect(self.input_width)])

    def subsampled(self, factor: int) -> "Network":
        """With only the first of each `factor` outputs."""
        if factor == 1:
            return self
        layer = create("subsample", {"factor": factor}).connect(self.output_width)
        end = len(self.layers) - bool(self.softmax)
        return replace(self, layers=[*self.layers[:end], layer, *self.layers[end:]], nodes=None)

    def after(self, front_end: "Network") -> "Network":
        return Network(front_end.layers + self.layers, self.classes, self.priors, front_end.audio, self.units)

    def for_inference(self) -> "Network":
        """The same function without batch normalisation as a layer."""
        layers: list[Component] = []
        for layer in self.layers:
            layers[-1:] = layer.folded(layers[-1:]) if isinstance(layer, BatchNorm) else [*layers[-1:], layer]
        return Network(layers, self.classes, self.priors, self.audio, self.units)

    def check_input(self, width: int) -> None:
        if width != self.input_width:
            raise TnetError(
                f"the features have {width} values a frame but the network takes {self.input_width}; "
                "use the features, and any front end, that it was trained with"
            )

    def check_finite(self) -> None:
        for name, layer in zip(self.names, self.layers, strict=True):
            for key, parameter in layer.parameters.items():
                # The extremes show any NaN or infinity without a mask the size of the parameter.
                if not np.isfinite([parameter.value.min(), parameter.value.max()]).all():
                    raise TnetError(
                        f"layer '{name}' has NaN or infinity in its {key}; "
                        "train it with a lower learning rate"
                    )
