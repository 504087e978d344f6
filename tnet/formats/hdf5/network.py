"""Networks in HDF5: every layer's options and parameters, with class names and priors.

- The root attributes are `format` (`tnet-network`), `version` and `layers` (their number), and optionally
  `audio` and `htk_processing` as in an archive.
- `layers/N` has the attributes `type`, `input_width` and `options` (JSON, as in a recipe), and a float32
  dataset for each parameter. Its optional `origins` has the markers and options that a Kaldi file gave the
  layer, as JSON.
- `weights` has a row for each output. Equal blocks are stacked as (blocks, outputs, inputs), and unequal
  ones lie end to end in a vector. A branch's parameters are named `BRANCH.LAYER.NAME`.
- The optional `classes` is a JSON list stored as bytes, and `priors` has a float64 for each output.
- A recogniser's `units` is a JSON object stored as bytes. It has the `type`, the `symbols` of the outputs
  and the number of the `blank`. A symbol that begins with U+2581 begins a word. `capitals` says that words
  are to be written in capitals, `pieces` is sentencepiece's model in Base64, and `lexicon` gives each word
  a list of pronunciations. In the optional `orthography`, `dotless_i` is set for Turkish capitals, and
  `signs` lists the punctuation marks that are letters.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tnet.base.errors import TnetError, located
from tnet.base.kinds import FileKind
from tnet.base.options import as_plain
from tnet.components.base import Component, create, walk
from tnet.components.network import Network, check_layer_count
from tnet.formats.hdf5 import common as hdf5
from tnet.speech.units import Units

# These say how to train, which is the recipe's business; a layer frozen once must not stay frozen unasked.
_NOT_STORED = ("init", "learning_rate_factor")
_NOT_STORED_OF = {"embedding": ("vectors", "words")}


def _stored(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """Give a layer's options without those that say how to train it."""
    if kind == "parallel":
        options["branches"] = [
            [_stored(layer["type"], layer) for layer in chain] for chain in options["branches"]
        ]
    if kind == "residual":
        options["layers"] = [_stored(layer["type"], layer) for layer in options["layers"]]
    left_out = (*_NOT_STORED, *_NOT_STORED_OF.get(kind, ()))
    return {key: value for key, value in options.items() if key not in left_out}


def write(network: Network, path: Path) -> None:
    with hdf5.creating(path, FileKind.NETWORK) as file:
        fill(file, network, path)


def fill(file: h5py.File, network: Network, path: Path | None = None) -> None:
    """Store a network in an open file, to which a checkpoint or an aligner adds its own group."""
    file.attrs["layers"] = len(network.layers)
    for index, layer in enumerate(network.layers):
        group = file.create_group(f"layers/{index}")
        stored = _stored(layer.kind, as_plain(layer))
        # Fixed-length text lies in the object's header, which has a checksum.
        group.attrs.update(
            type=np.bytes_(layer.kind),
            options=np.bytes_(json.dumps(stored)),
            input_width=layer.input_width,
        )
        origins = [nested.origin for nested in walk([layer])]
        if any(origins):
            group.create_dataset("origins", data=[np.bytes_(json.dumps(origins))], fletcher32=True)
        for name, parameter in layer.parameters.items():
            group.create_dataset(name, data=parameter.value, fletcher32=True)
    if network.classes is not None:
        hdf5.store_text(file, "classes", json.dumps(network.classes))
    if network.priors is not None:
        file.create_dataset("priors", data=network.priors, fletcher32=True)
    if network.units:
        hdf5.store_text(file, "units", network.units.as_json())
    if network.audio:
        file.attrs["audio"] = np.bytes_(network.audio.as_json(path))
    if network.htk_processing:
        file.attrs["htk_processing"] = np.bytes_(network.htk_processing)


def read(path: Path) -> Network:
    with hdf5.reading(path) as file:
        if hdf5.text_attribute(file, "format") != hdf5.NETWORK:
            raise TnetError(
                "this HDF5 file is not a tnet network; is it an archive, given in the wrong place?"
            )
        hdf5.check_version(file, hdf5.NETWORK)
        groups = hdf5.member(file, "layers", h5py.Group) or {}
        layers: list[Component] = []
        count = int(file.attrs["layers"])
        check_layer_count(count)
        for index in range(count):
            with located(f"layers/{index}"):
                if str(index) not in groups:
                    raise TnetError("the layer is missing; use an intact copy of the file")
                layers.append(_read_layer(hdf5.member(groups, str(index), h5py.Group), layers))
        network = Network(layers, audio=hdf5.feature_settings(file))
        network.htk_processing = hdf5.text_attribute(file, "htk_processing") or None
        network.check_finite()
        classes, priors = (hdf5.member(file, name) for name in ("classes", "priors"))
        network.classes = None if classes is None else json.loads(classes[()].tobytes())
        network.priors = None if priors is None else priors[()].astype(np.float64)
        units = hdf5.member(file, "units")
        if units is not None:
            network.units = Units.from_json(units[()].tobytes())
        if any(
            stored is not None and len(stored) != network.output_width
            for stored in (network.classes, network.priors, network.units.symbols if network.units else None)
        ):
            raise TnetError("the classes, priors or units do not match the outputs; use an intact copy")
        return network


def _read_layer(group: h5py.Group, below: list[Component]) -> Component:
    layer = create(hdf5.text_attribute(group, "type"), json.loads(hdf5.text_attribute(group, "options")))
    layer.connect(int(group.attrs["input_width"]), below[-1].output_shape if below else None)
    for name, parameter in layer.parameters.items():
        dataset = hdf5.member(group, name)
        if dataset is None or dataset.shape != parameter.value.shape:
            raise TnetError(f"'{name}' should have the shape {parameter.value.shape}; use an intact copy")
        dataset.read_direct(parameter.value)
    origins = hdf5.member(group, "origins")
    if origins is not None:
        for nested, origin in zip(walk([layer]), json.loads(origins[0]), strict=False):
            nested.origin = origin
    return layer
