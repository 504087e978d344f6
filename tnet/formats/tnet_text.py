"""Networks in TNet's text format: `<tag> OUTPUTS INPUTS`, then the layer's numbers."""

from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Component, create
from tnet.components.linear import Affine, DiscreteLinear, SharedLinear
from tnet.components.normalize import ShiftScale
from tnet.components.softmax import BlockSoftmax
from tnet.components.splice import Splice
from tnet.errors import TnetError, located, suggest
from tnet.formats import tnet_new_layers
from tnet.formats.files import replacing
from tnet.formats.tnet_tokens import Tokens, write_matrix, write_vector
from tnet.network import Network

_KINDS = {
    "<biasedlinearity>": "linear",
    "<discretelinearity>": "discrete_linear",
    "<sharedlinearity>": "shared_linear",
    "<sigmoid>": "sigmoid",
    "<tanh>": "tanh",
    "<relu>": "relu",
    "<softmax>": "softmax",
    "<blocksoftmax>": "block_softmax",
    "<expand>": "splice",
    "<bias>": "shift",
    "<window>": "scale",
} | {f"<{kind.replace('_', '')}>": kind for kind in tnet_new_layers.OPTIONS}
_TAGS = {kind: tag for tag, kind in _KINDS.items()}

Payload = tuple[dict[str, Any], dict[str, NDArray[np.float32]]]


def read(path: Path) -> Network:
    tokens = Tokens(path)
    layers: list[Component] = []
    while tokens.peek() not in ("", "<endblock>"):
        layer = _read_layer(tokens, layers[-1] if layers else None)
        if layer.kind == "scale" and layers and layers[-1].kind == "shift":
            parameters = layers.pop().parameters | layer.parameters
            layer = _assemble(
                "normalize", layer.input_width, ({}, {k: p.value for k, p in parameters.items()}), layer
            )
        layers.append(layer)
    if tokens.peek() and tokens.word("the end") and tokens.peek():
        raise tokens.error("more follows this <endblock>, which ends the network; remove one or the other")
    with located(path):
        return Network(layers)


def _read_layer(tokens: Tokens, below: Component | None) -> Component:
    tag = tokens.word("a tag")
    if not tag.startswith("<"):
        raise tokens.unexpected("a tag such as <biasedlinearity>", tag)
    if tag not in _KINDS:
        raise tokens.error(f"unknown tag {tag!r}; {suggest(tag, _KINDS)}")
    start = tokens.mark
    outputs, inputs = tokens.count("the number of outputs"), tokens.count("the number of inputs")
    if below and below.output_width != inputs:
        raise tokens.error(
            f"{tag} takes {inputs} values but the layer before it gives {below.output_width}; "
            "make the widths meet (a header gives the outputs first)"
        )
    if _KINDS[tag] in tnet_new_layers.OPTIONS:
        layer = tnet_new_layers.read_layer(tokens, _KINDS[tag], inputs, below)
    else:
        payload = _read_payload(tokens, _KINDS[tag], outputs, inputs)
        try:
            layer = _assemble(_KINDS[tag], inputs, payload, below)
        except TnetError as error:
            raise tokens.error(f"{tag}: {error}", start) from None
    if layer.output_width != outputs:
        raise tokens.error(
            f"{tag} gives {layer.output_width} values, not {outputs}; correct its header", start
        )
    return layer


def _read_payload(tokens: Tokens, kind: str, outputs: int, inputs: int) -> Payload:
    match kind:
        case "linear":
            return {"units": outputs}, {
                "weights": tokens.matrix(outputs, inputs),
                "bias": tokens.vector(outputs),
            }
        case "shared_linear":
            count = tokens.count("the number of instances")
            if outputs % count or inputs % count:
                raise tokens.error(
                    f"{count} instances do not divide {outputs} and {inputs}; correct the count"
                )
            weights, bias = tokens.matrix(outputs // count, inputs // count), tokens.vector(outputs // count)
            return {"units": outputs, "instances": count}, {"weights": weights, "bias": bias}
        case "discrete_linear":
            blocks = [tokens.matrix() for _ in range(tokens.count("the number of blocks"))]
            heights, widths = zip(*(block.shape for block in blocks), strict=True)
            weights = np.concatenate([block.ravel() for block in blocks])
            return {"inputs": widths, "outputs": heights}, {
                "weights": weights,
                "bias": tokens.vector(sum(heights)),
            }
        case "block_softmax":
            return {"sizes": tokens.integers()}, {}
        case "splice":
            return {"offsets": tokens.integers()}, {}
        case "shift" | "scale":
            return {}, {kind: tokens.vector(inputs)}
    return {}, {}


def _assemble(kind: str, inputs: int, payload: Payload, below: Component | None) -> Component:
    layer = create(kind, payload[0])
    layer.connect(inputs, below.output_shape if below else None)
    for name, parameter in layer.parameters.items():
        parameter.value = payload[1][name].reshape(parameter.value.shape)
    return layer


def check_writable(network: Network) -> None:
    for name, layer in zip(network.names, network.layers, strict=True):
        if layer.kind not in (*_TAGS, "normalize"):
            raise TnetError(f"TNet text has no tag for layer '{name}' ({layer.kind}); use the HDF5 format")


def write(network: Network, path: Path) -> None:
    with replacing(path) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
        for layer in network.layers:
            _write_layer(file, layer)


def _write_layer(file: TextIO, layer: Component) -> None:
    sizes = f"{layer.output_width} {layer.input_width}"
    if isinstance(layer, ShiftScale):
        for part, parameter in layer.parameters.items():
            file.write(f"{_TAGS[part]} {sizes}\n")
            write_vector(file, parameter.value)
        return
    file.write(f"{_TAGS[layer.kind]} {sizes}\n")
    if layer.kind in tnet_new_layers.OPTIONS:
        tnet_new_layers.write_payload(file, layer)
        return
    match layer:
        case SharedLinear():
            file.write(f"{layer.instances}\n")
        case DiscreteLinear():
            file.write(f"{len(layer.matrices())}\n")
        case BlockSoftmax():
            write_vector(file, np.array(layer.sizes))
        case Splice():
            write_vector(file, np.array(layer.times))
    if isinstance(layer, Affine):
        for matrix in layer.matrices():
            write_matrix(file, matrix)
        write_vector(file, layer.bias.value)
