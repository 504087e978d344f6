"""Turning a recipe into a network and data that are known to fit each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tnet.backends.ops import Targets
from tnet.components.base import Component, Trainable
from tnet.components.linear import Affine, DiscreteLinear, Linear
from tnet.components.softmax import BlockSoftmax
from tnet.corpus import labelled
from tnet.corpus.frames import class_priors, host_targets
from tnet.corpus.split import hold_out
from tnet.engine.plan import Objective
from tnet.errors import TnetError, located
from tnet.formats.networks import FORMATS, read_network
from tnet.formats.utterances import Utterances
from tnet.network import Network, names_of
from tnet.training.recipe import FileLayers, Recipe

# Each use of chance has a stream of its own, so that a change in one leaves the others alone.
INITIAL, SPLIT, SHUFFLE, NOISE = range(4)


@dataclass(frozen=True)
class Assembly:
    network: Network
    train: tuple[Utterances, Targets]
    valid: tuple[Utterances, Targets] | None


def output_blocks(network: Network, objective: Objective) -> list[int]:
    if objective == "mse":
        return [network.output_width]
    if not network.softmax:
        raise TnetError(
            "cross-entropy needs probabilities; end the network in softmax, or use 'objective: mse'"
        )
    return network.softmax.blocks


def assemble(recipe: Recipe) -> Assembly:
    settings, document = recipe.settings, recipe.document
    held = settings.data.valid
    train, valid = _read(recipe, "train", settings.data.train), _read(recipe, "valid", held)
    classes = labelled.check_alike(train + valid)

    network = _build(recipe, train[0], labelled.outputs_needed(train + valid))
    with document.at("network", len(recipe.entries) - 1):
        blocks = output_blocks(network, settings.objective)
    for part in train + valid:
        labelled.check_classes(part, network.classes, "the network file")
        labelled.check_targets(part, blocks, settings.objective == "xent")
    with document.at("export"):
        for name in settings.export:
            try:
                FORMATS[name].check_writable(network)
            except TnetError as error:
                raise TnetError(f"{error} alone, with 'export: []'") from None

    settings.schedule.resolve(classifies=settings.objective == "xent")
    if (
        settings.schedule.score == "accuracy"
        and settings.objective == "mse"
        and "targets" in train[0].columns
    ):
        with document.at("schedule", "score"):
            raise TnetError("squared error on dense targets has no accuracy; use 'score: loss'")

    train_data, valid_data = labelled.join(train), labelled.join(valid) if valid else None
    if isinstance(held, float) and held:
        train_data, valid_data = hold_out(train_data, held, np.random.default_rng([settings.seed, SPLIT]))
    targets = host_targets(train_data, blocks)
    if classes and len(classes) == network.output_width:
        network.classes = classes
    network.priors = class_priors(targets, blocks) if settings.objective == "xent" else None
    validation = (valid_data, host_targets(valid_data, blocks)) if valid_data else None
    return Assembly(network, (train_data, targets), validation)


def _read(recipe: Recipe, key: str, paths: Sequence[Path] | float) -> list[Utterances]:
    parts = []
    for path in paths if isinstance(paths, list) else []:
        with recipe.document.at("data", key):
            parts.append(labelled.read_labelled(path, prefer_dense=recipe.settings.objective == "mse"))
    return parts


def _default_units(entries: Sequence[Component | FileLayers], outputs: int) -> None:
    """The last layer with weights takes its width from the softmax blocks, or else from the data."""
    last = next((entry for entry in reversed(entries) if isinstance(entry, Affine | FileLayers)), None)
    if isinstance(last, Linear) or (isinstance(last, DiscreteLinear) and last.blocks):
        last.units = last.units or (
            sum(entries[-1].sizes) if isinstance(entries[-1], BlockSoftmax) else outputs
        )


def _build(recipe: Recipe, data: Utterances, outputs: int) -> Network:
    _default_units(recipe.entries, outputs)
    layers: list[Component] = []
    classes = None
    for index, entry in enumerate(recipe.entries):
        width = layers[-1].output_width if layers else data.features.shape[1]
        with recipe.document.at("network", index):
            if isinstance(entry, FileLayers):
                loaded = _load(entry, width, "the layer before it gives" if layers else f"{data.source} has")
                layers, classes = layers + loaded.layers, loaded.classes
            else:
                with located(f"layer '{names_of([*layers, entry])[-1]}'"):
                    entry.connect(width, layers[-1].output_shape if layers else None)
                layers, classes = [*layers, entry], None
            given = [layer.name for layer in layers if layer.name]
            if len(set(given)) < len(given):
                raise TnetError(f"two layers are named {max(given, key=given.count)!r}; rename one")
    if not any(layer.rate_factor for layer in layers):
        with recipe.document.at("network"):
            raise TnetError("no layer learns; add one with weights, or raise a learning_rate_factor above 0")
    random = np.random.default_rng([recipe.settings.seed, INITIAL])
    for index, layer in enumerate(layers):
        if layer in recipe.entries:
            layer.initialize(random, layers[index + 1] if index + 1 < len(layers) else None)
    return Network(layers, classes)


def _load(entry: FileLayers, width: int, giver: str) -> Network:
    network = read_network(entry.path)
    if network.input_width != width:
        raise TnetError(
            f"{entry.path} takes {network.input_width} values but {giver} {width}; make the widths meet"
        )
    for layer in network.layers:
        if isinstance(layer, Trainable):
            layer.learning_rate_factor = entry.learning_rate_factor
    network.layers[-1].name = entry.name or network.layers[-1].name
    return network
