"""Turning a recipe into a network and data that are known to fit each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tnet.backends.arguments import Targets
from tnet.components.base import Memory
from tnet.corpus import labelled
from tnet.corpus.batching import Shape, cut_for_streams
from tnet.corpus.frames import class_priors, host_targets
from tnet.corpus.split import hold_out
from tnet.engine import contrastive
from tnet.engine.plan import Objective, carried_context
from tnet.errors import TnetError
from tnet.formats.networks import FORMATS
from tnet.formats.utterances import Utterances
from tnet.network import Network
from tnet.training.building import build_network
from tnet.training.recipe import MAX_BATCH, SPLIT, Recipe


@dataclass(frozen=True)
class Assembly:
    network: Network
    train: tuple[Utterances, Targets | None]
    valid: tuple[Utterances, Targets | None] | None
    shape: Shape


def output_blocks(network: Network, objective: Objective) -> list[int]:
    if objective != "xent":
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

    network = build_network(recipe, train[0], labelled.outputs_needed(train + valid), classes)
    with document.at("network", len(recipe.entries) - 1):
        blocks = output_blocks(network, settings.loss)
        if settings.loss == "rbm":
            contrastive.prepare(network)
    for part in train + valid:
        labelled.check_features(part, network)
        if settings.loss != "rbm":
            labelled.check_classes(part, network.classes, "the network file")
            labelled.check_targets(part, blocks, settings.loss == "xent")
    with document.at("export"):
        for name in settings.export:
            try:
                FORMATS[name].check_writable(network)
            except TnetError as error:
                raise TnetError(f"{error} alone, with 'export: []'") from None

    if settings.objective == "sampled_softmax":
        with document.at("objective"):
            _check_sampling(network, train[0])
    settings.schedule.resolve(classifies=settings.objective == "xent" and not network.vocabulary)
    if (
        settings.schedule.score == "accuracy"
        and settings.loss != "xent"
        and labelled.target_kind(train[0]) in ("targets", "features")
    ):
        with document.at("schedule", "score"):
            raise TnetError("squared error on dense targets has no accuracy; use 'score: loss'")

    train_data, valid_data = labelled.join(train), labelled.join(valid) if valid else None
    if isinstance(held, float) and held:
        train_data, valid_data = hold_out(train_data, held, np.random.default_rng([settings.seed, SPLIT]))
    shape = _batch_shape(recipe, network, train_data)
    if network.memory:
        train_data = replace(train_data, offsets=cut_for_streams(train_data.offsets, shape[0]))
    if settings.loss == "rbm":
        return Assembly(network, (train_data, None), (valid_data, None) if valid_data else None, shape)
    targets = host_targets(train_data, blocks)
    if classes and len(classes) == network.output_width:
        network.classes = classes
    network.audio = train[0].audio
    network.priors = class_priors(targets, blocks) if settings.loss == "xent" else None
    validation = (valid_data, host_targets(valid_data, blocks)) if valid_data else None
    return Assembly(network, (train_data, targets), validation, shape)


def _read(recipe: Recipe, key: str, paths: Sequence[Path] | float) -> list[Utterances]:
    parts = []
    for path in paths if isinstance(paths, list) else []:
        with recipe.document.at("data", key):
            parts.append(labelled.read_labelled(path, recipe.settings.loss))
    return parts


def _check_sampling(network: Network, data: Utterances) -> None:
    if [layer.kind for layer in network.layers[-2:]] != ["linear", "softmax"]:
        raise TnetError(
            "sampled_softmax needs a network that ends in linear and softmax; end it so, or use xent"
        )
    if data.columns.get("labels", data.features).ndim != 1:
        raise TnetError(f"sampled_softmax needs one label a frame, which {data.source} lacks; use xent")


def _batch_shape(recipe: Recipe, network: Network, data: Utterances) -> Shape:
    """Also fills in the recipe's sizes, whose defaults depend on the network."""
    sgd = recipe.settings.sgd
    for key in ("batch_size",) if network.memory else ("streams", "steps"):
        if getattr(sgd, key):
            kind, keys = ("a", "streams and sgd.steps") if network.memory else ("no", "batch_size")
            with recipe.document.at("sgd", key):
                raise TnetError(f"the network has {kind} recurrent layer; use sgd.{keys} instead")
    if not network.memory:
        # Single frames; or, where context must be carried, chunks long enough to share its cost.
        sgd.batch_size = sgd.batch_size or 256
        longest = min(sgd.chunk_frames, sgd.batch_size) if any(carried_context(network)) else 1
        length = max(each for each in range(1, longest + 1) if sgd.batch_size % each == 0)
        return sgd.batch_size // length, length
    lengths = np.diff(data.offsets)
    sgd.streams = sgd.streams or 16
    sgd.steps = sgd.steps or (round(lengths[lengths > 0].mean()) if network.memory is Memory.WHOLE else 20)
    if sgd.streams * sgd.steps > MAX_BATCH:
        with recipe.document.at("sgd"):
            raise TnetError(
                f"streams times steps may be at most {MAX_BATCH}; lower one, or cut the utterances"
            )
    return sgd.streams, sgd.steps
