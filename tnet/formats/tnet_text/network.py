"""Networks in TNet's text format: `<tag> OUTPUTS INPUTS`, then the layer's numbers."""

from pathlib import Path
from typing import TextIO

from tnet.base.errors import TnetError, located, suggest
from tnet.base.files import atomic_write
from tnet.base.kinds import FileKind
from tnet.components.base import Component, create
from tnet.components.containers.container import MAX_NESTING
from tnet.components.containers.parallel import Parallel
from tnet.components.network import Network, check_layer_count
from tnet.components.normalize import ShiftScale
from tnet.components.rbm import Rbm
from tnet.components.sequence.recurrent import Recurrent
from tnet.formats.tnet_text import new_layers as tnet_new_layers
from tnet.formats.tnet_text.payloads import Payload, items_of, read_payload
from tnet.formats.tnet_text.tokens import Tokens, write_item

_KINDS = {
    "<biasedlinearity>": "linear",
    "<discretelinearity>": "discrete_linear",
    "<sharedlinearity>": "shared_linear",
    "<sparselinearity>": "sparse_linear",
    "<blocklinearity>": "block_transform",
    "<rbmsparse>": "rbm",
    "<blockarray>": "parallel",
    "<expand>": "splice",
    "<bias>": "shift",
    "<window>": "scale",
} | {
    f"<{kind.replace('_', '')}>": kind
    for kind in (
        "sigmoid",
        "tanh",
        "relu",
        "log",
        "softmax",
        "block_softmax",
        "copy",
        "transpose",
        "rbm",
        "recurrent",
        *tnet_new_layers.OPTIONS,
    )
}
_TAGS = {kind: tag for tag, kind in _KINDS.items()}


def read(path: Path) -> Network:
    tokens = Tokens(path)
    layers = _read_chain(tokens, depth=0)
    if tokens.peek() and tokens.word("the end") and tokens.peek():
        raise tokens.error("more follows this <endblock>, which ends the network; remove one or the other")
    with located(path):
        return Network(layers)


def _read_chain(tokens: Tokens, depth: int) -> list[Component]:
    """Read layers up to the end or an <endblock>. A <bias> and a <window> become one `normalize`."""
    layers: list[Component] = []
    while tokens.peek() not in ("", "<endblock>"):
        layer = _read_layer(tokens, layers[-1] if layers else None, depth)
        if layer.kind == "scale" and layers and layers[-1].kind == "shift":
            values = {
                name: parameter.value
                for name, parameter in (layers.pop().parameters | layer.parameters).items()
            }
            layer = _assemble("normalize", layer.input_width, ({}, values), layer)
        layers.append(layer)
        with located(tokens.path):
            check_layer_count(len(layers))
    return layers


def _read_branches(tokens: Tokens, depth: int) -> list[list[Component]]:
    if depth >= MAX_NESTING:
        raise tokens.error(f"layers may be nested {MAX_NESTING} deep; flatten the network")
    chains = []
    for number in range(1, tokens.count("the number of blocks") + 1):
        found = f"{tokens.word('<block>')} {tokens.word('its number')}"
        if found != f"<block> {number}":
            raise tokens.unexpected(f"<block> {number}", found)
        chains.append(_read_chain(tokens, depth + 1))
        tokens.word("<endblock>")
        if not chains[-1]:
            raise tokens.error(f"block {number} has no layers; give it one")
    return chains


def _read_layer(tokens: Tokens, below: Component | None, depth: int) -> Component:
    tag = tokens.word("a tag")
    if not tag.startswith("<"):
        raise tokens.unexpected("a tag such as <biasedlinearity>", tag)
    if tag not in _KINDS:
        raise tokens.error(f"unknown tag {tag!r}; {suggest(tag, _KINDS)}")
    start, kind = tokens.mark, _KINDS[tag]
    outputs, inputs = tokens.count("the number of outputs"), tokens.count("the number of inputs")
    if below and below.output_width != inputs:
        raise tokens.error(
            f"{tag} takes {inputs} values but the layer before it gives {below.output_width}; "
            "make the widths meet (a header gives the outputs first)"
        )
    if kind in tnet_new_layers.OPTIONS:
        layer = tnet_new_layers.read_layer(tokens, kind, inputs, below)
    else:
        chains = _read_branches(tokens, depth) if kind == "parallel" else None
        payload = read_payload(tokens, tag, outputs, inputs)
        try:
            layer = Parallel.of(chains) if chains else _assemble(kind, inputs, payload, below)
        except TnetError as error:
            raise tokens.error(f"{tag}: {error}", start) from None
    if layer.input_width != inputs:
        raise tokens.error(f"{tag} takes {layer.input_width} values, not {inputs}; correct its header", start)
    if layer.output_width != outputs:
        raise tokens.error(
            f"{tag} gives {layer.output_width} values, not {outputs}; correct its header", start
        )
    return layer


def _assemble(kind: str, inputs: int, payload: Payload, below: Component | None) -> Component:
    layer = create(kind, payload[0]).connect(inputs, below.output_shape if below else None)
    for name, value in payload[1].items():
        layer.parameters[name].value = value.reshape(layer.parameters[name].value.shape)
    return layer


def _has_tag(layer: Component) -> bool:
    if isinstance(layer, Parallel):
        return all(map(_has_tag, layer.inner()))
    if isinstance(layer, Recurrent) and layer.function == "tanh":
        return False
    return layer.kind in (*_TAGS, "normalize")


def check_writable(network: Network) -> None:
    for name, layer in zip(network.names, network.layers, strict=True):
        if not _has_tag(layer):
            raise TnetError(f"TNet text has no tag for layer '{name}' ({layer.kind}); use the HDF5 format")


def write(network: Network, path: Path) -> None:
    with (
        atomic_write(path, FileKind.NETWORK) as draft,
        draft.open("w", encoding="ascii", newline="\n") as file,
    ):
        for layer in network.layers:
            _write_layer(file, layer)


def _write_layer(file: TextIO, layer: Component) -> None:
    sizes = f"{layer.output_width} {layer.input_width}"
    if isinstance(layer, ShiftScale):
        for part, parameter in layer.parameters.items():
            file.write(f"{_TAGS[part]} {sizes}\n")
            write_item(file, parameter.value)
        return
    sparse = isinstance(layer, Rbm) and layer.sparsity_cost is not None
    file.write(f"{'<rbmsparse>' if sparse else _TAGS[layer.kind]} {sizes}\n")
    if isinstance(layer, Parallel):
        file.write(f"{len(layer.chains)}\n")
        for number, chain in enumerate(layer.chains, 1):
            file.write(f"<block> {number}\n")
            for inner in chain:
                _write_layer(file, inner)
            file.write("<endblock>\n")
    else:
        for item in (*tnet_new_layers.option_vectors(layer), *items_of(layer)):
            write_item(file, item)
