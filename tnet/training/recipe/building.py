"""Makes a recipe's network: connects its layers, and gives them their first values."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tnet.backends.host import free_host_memory, size_text
from tnet.base.errors import TnetError, located, suggest
from tnet.base.seeds import INITIAL
from tnet.components.base import Component, set_rate_factor, walk
from tnet.components.columns import BlockTransform, Ivector, Transpose
from tnet.components.embedding import Embedding
from tnet.components.linear import Affine, DiscreteLinear, Linear
from tnet.components.network import Network, names_of
from tnet.components.normalize import Scale
from tnet.components.softmax import BlockSoftmax
from tnet.components.splice import Splice, Subsample
from tnet.components.timing import Timing
from tnet.corpus.labelled import check_htk_processing
from tnet.formats.lists import read_label_map
from tnet.formats.networks import read_network
from tnet.formats.pretrained.files import is_checkpoint
from tnet.formats.word_vectors import fill_from_vectors
from tnet.speech.features import EncoderSettings, check_same
from tnet.speech.frames import FrameBatch
from tnet.training.recipe.settings import Entry, FileLayers, HammingDct, Recipe

log = logging.getLogger(__name__)


def _default_units(entries: Sequence[Entry], outputs: int) -> None:
    """Give the last layer with weights its default width: that of the softmax blocks, or of the targets."""
    last = next((entry for entry in reversed(entries) if isinstance(entry, Affine | FileLayers)), None)
    if isinstance(last, Linear) or (isinstance(last, DiscreteLinear) and last.blocks):
        last.units = last.units or (
            sum(entries[-1].sizes) if isinstance(entries[-1], BlockSoftmax) else outputs
        )


def build_network(recipe: Recipe, data: FrameBatch, outputs: int, names: list[str] | None) -> Network:
    """Connect the layers of a recipe, for features like those of `data`.

    `outputs` is the width that the targets need, and `names` the classes that the archives list. The new
    layers' weights are zeros, which take neither time nor memory, until `draw_weights`.
    """
    _default_units(recipe.entries, outputs)
    layers: list[Component] = []
    classes, units, audio, given = None, None, None, set[str]()
    for index, entry in enumerate(recipe.entries):
        width, first = layers[-1].output_width if layers else data.features.shape[1], len(layers)
        with recipe.document.at("network", index):
            if isinstance(entry, FileLayers):
                loaded = _load(
                    entry, data, width, "the layer before it gives" if layers else f"{data.source} has"
                )
                # Layers with weights before it may be there to adapt it to other features.
                if not any(parameter.learns for layer in layers for parameter in layer.parameters.values()):
                    check_htk_processing(data, loaded.htk_processing, str(entry.path))
                    with located(data.source):
                        check_same(data.audio, loaded.audio, str(entry.path))
                audio = audio if layers else loaded.audio
                layers += loaded.layers
                classes, units = loaded.classes, loaded.units
            elif isinstance(entry, HammingDct):
                layers += _hamming_dct(entry, width)
                classes = units = None
            else:
                if isinstance(entry, Embedding):
                    entry.vocabulary = entry.vocabulary or len(_words(entry, names) or []) or None
                if isinstance(entry, Subsample) and entry.longest_shift and data.frame_shift:
                    fitting = entry.longest_shift / data.frame_shift / Timing.of(layers).stride
                    entry.factor = min(entry.factor, max(1, int(fitting + 0.1)))
                try:
                    entry.connect(width, layers[-1].output_shape if layers else None)
                except TnetError as error:
                    raise TnetError(f"layer '{names_of([*layers, entry])[-1]}': {error}") from None
                layers.append(entry)
                classes = units = None
            for name in filter(None, (layer.name for layer in layers[first:])):
                if name in given:
                    raise TnetError(f"two layers are named {name!r}; rename one")
                given.add(name)
    with recipe.document.at("network"):
        if not any(layer.rate_factor for layer in layers):
            raise TnetError("no layer learns; add one with weights, or raise a learning_rate_factor above 0")
        needed = sum(parameter.value.nbytes for layer in layers for parameter in layer.parameters.values())
        free = free_host_memory()
        if needed > free:
            raise TnetError(
                f"the weights need {size_text(needed)} but {size_text(free)} of memory is free; "
                "lower the layers' units"
            )
        return Network(_delayed(layers, recipe.settings.sgd.target_delay), classes, audio=audio, units=units)


def draw_weights(recipe: Recipe, network: Network, names: list[str] | None) -> None:
    """Draw the first values of the layers that come from no file. It is slow, so check sizes before."""
    random = np.random.default_rng([recipe.settings.seed, INITIAL])
    places = {id(entry): index for index, entry in enumerate(recipe.entries)}
    for layer, above in zip_longest(network.layers, network.layers[1:]):
        if id(layer) in places:
            with recipe.document.at("network", places[id(layer)]):
                layer.initialize(random, above)
            if isinstance(layer, Embedding) and layer.vectors:
                with recipe.document.at("network", places[id(layer)], "vectors"):
                    found = fill_from_vectors(layer.vectors, _words(layer, names), layer.table.value)
                log.info("%s: vectors for %d of %d words", layer.vectors, found, layer.vocabulary)


def _hamming_dct(entry: HammingDct, channels: int) -> list[Component]:
    """Return the four layers that a `hamming_dct` entry stands for."""
    frames = 2 * entry.context + 1
    if entry.coefficients > frames:
        raise TnetError(f"{frames} frames have no {entry.coefficients} coefficients; ask for fewer")
    width, units = channels * frames, channels * entry.coefficients
    splice = Splice(context=entry.context).connect(channels)
    transpose = Transpose(frames=frames).connect(width)
    window = Scale().connect(width)
    cosines = BlockTransform(blocks=channels, units=units, name=entry.name).connect(width)
    window.parameters["scale"].value[:] = np.tile(np.hamming(frames), channels)
    cosines.initialize(np.random.default_rng(0), None)
    return [splice, transpose, window, cosines]


def _words(layer: Embedding, names: list[str] | None) -> list[str] | None:
    """Return the word of each id. The archive's classes are those only if there are as many."""
    if layer.words:
        return read_label_map(layer.words)
    return names if names and layer.vocabulary in (None, len(names)) else None


def _delayed(layers: list[Component], frames: int) -> list[Component]:
    """Return the layers behind a splice that gives them `frames` of right context.

    As a layer, the delay stays with the network and its outputs.
    """
    if not frames:
        return layers
    shift = Splice(offsets=[frames], name="target_delay").connect(layers[0].input_width)
    # Text formats hold no names, so an earlier run's delay is known by its form.
    first = layers[0]
    if isinstance(first, Splice) and len(first.times) == 1 and first.times[0] > 0:
        return [shift, *layers[1:]]
    return [shift, *layers]


def _above_the_features(model: Path, data: FrameBatch) -> Network:
    """Read the layers of a pretrained encoder that the archive's features have not been through."""
    settings = data.audio
    if not isinstance(settings, EncoderSettings):
        raise TnetError(
            f"{model} goes on from its own hidden states, which {data.source} does not hold; "
            f"pack the recordings with --features encoder,model={model},layer=0"
        )
    from tnet.formats.pretrained import encoders  # only here, to spare the start of other runs

    return encoders.read(model, settings.layer)


def _set_factors(layers: dict[str, Component], factors: float | list[float] | dict[str, float]) -> None:
    """Give a file's layers their factors on the learning rate: one for all, one for each, or by name."""
    learners = {name: layer for name, layer in layers.items() if layer.rate_factor}
    if isinstance(factors, dict):
        learners |= {layer.name: layer for layer in walk(layers.values()) if layer.name and layer.rate_factor}
        by_key = {name.lower(): layer for name, layer in learners.items()}  # a recipe's keys ignore case
        for name, factor in factors.items():
            if name.lower() not in by_key:
                raise TnetError(
                    f"learning_rate_factor names '{name}', which is no taken layer that learns; "
                    f"{suggest(name, learners)}"
                )
            set_rate_factor([by_key[name.lower()]], factor)
    elif isinstance(factors, list):
        if len(factors) != len(learners):
            raise TnetError(
                f"learning_rate_factor has {len(factors)} factors but {len(learners)} of the taken layers "
                f"learn; give one for each of: {', '.join(learners):.500}"
            )
        for layer, factor in zip(learners.values(), factors, strict=True):
            set_rate_factor([layer], factor)
    else:
        set_rate_factor(layers.values(), factors)


def _load(entry: FileLayers, data: FrameBatch, width: int, giver: str) -> Network:
    """Read the layers of a `file` entry, which must take the `width` that `giver` names in a message."""
    network = _above_the_features(entry.path, data) if is_checkpoint(entry.path) else read_network(entry.path)
    with located(entry.path):
        # Automatic names count from the file's first layer, wherever the range starts.
        names = dict(zip(network.layers, network.names, strict=True))
        network = network.between(entry.from_, entry.up_to)
        named = zip(network.layers, network.names, strict=True)
        _set_factors({names.get(layer, name): layer for layer, name in named}, entry.learning_rate_factor)
    first = network.layers[0]
    if isinstance(first, Ivector):
        if first.output_width == width:
            network = replace(network, layers=network.layers[1:], audio=None)
        else:
            log.info("%s takes i-vectors; the features have none, so they are zeros", entry.path)
    if network.input_width != width:
        raise TnetError(
            f"{entry.path} takes {network.input_width} values but {giver} {width}; make the widths meet"
        )
    network.layers[-1].name = entry.name or network.layers[-1].name
    return network
