"""Turns a recipe into a network and data that are known to fit each other."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.backends.host import one_blas_thread
from tnet.backends.ops import Ops
from tnet.backends.ranks import ALONE, Ranks
from tnet.base.errors import TnetError
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.corpus import labelled
from tnet.corpus.labelled import check_head
from tnet.engine.batching import Batching, cut_for_streams
from tnet.engine.front_end import carried_context
from tnet.engine.objectives.base import Objective
from tnet.formats.hdf5.checkpoint import Checkpoint
from tnet.formats.networks import FORMATS
from tnet.speech.features import is_encoder
from tnet.speech.frames import FrameBatch
from tnet.speech.tokenizer import build_units, extend_units
from tnet.speech.units import Units
from tnet.training.data import model_labelled
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.dataset import Dataset
from tnet.training.data.seeded_split import hold_out_by_seed
from tnet.training.data.source import Source
from tnet.training.data.split import hold_out
from tnet.training.data.statistics import outputs_needed, scan
from tnet.training.data.trained import NOTHING, Trained
from tnet.training.new_units import add_outputs
from tnet.training.progress import Progress, Schedule
from tnet.training.recipe.building import build_network
from tnet.training.recipe.schedules import ScheduleOptions
from tnet.training.recipe.settings import MAX_BATCH, FileLayers, Recipe
from tnet.training.transcripts import aligned, encoded, transcripts_of

log = logging.getLogger(__name__)

_ENCODER_SAVING = 4  # on an encoder's features, more updates only learn the training data by heart
_BATCH_FRAMES = 2000
LARGE_BYTES = 32_000_000  # of features


def _is_large(train: Dataset) -> bool:
    return 4 * train.frames * int(train.head.features.shape[1]) >= LARGE_BYTES


@dataclass(frozen=True)
class Assembly:
    """Holds all that a run needs before it touches a device: the network, the data and the batching."""

    recipe: Recipe  # with the defaults that depend on the network and the data
    objective: Objective
    network: Network  # whose new layers have no weights until a trainer has found room for them
    train: Dataset
    valid: Dataset | None
    batching: Batching
    checksums: dict[Path, int]  # of each archive
    listed_classes: list[str] | None  # those that the archives name
    augmentation: Augmentation | None = None
    earlier: Trained = NOTHING  # what the network's files have been trained on
    #: The places of the held-out utterances, if an earlier run had a say in them. That run may not last.
    held: NDArray[np.int64] | None = None

    @property
    def is_large(self) -> bool:
        """Tell whether the ranks share out the frames. Each holds all of a small data set."""
        return _is_large(self.train)

    @property
    def datasets(self) -> list[Dataset]:
        """Return the training data and, if there is any, the validation data."""
        return [self.train, self.valid] if self.valid else [self.train]

    def aligns(self, saved: Checkpoint | None = None) -> bool:
        """Tell whether the run, or what is left of a `saved` one, uses CTC's second loss."""
        progress = Progress(Schedule(self.recipe.settings.schedule, 0))
        if saved:
            progress.restore(saved.state)
        return bool(self.objective.aligned_weight(progress.schedule.epoch, progress.planned_epochs))

    def aligned(self, ops: Ops, saved: Checkpoint | None = None) -> "Assembly":
        """Return a copy with an aligner's labels for CTC's second loss, if those are needed."""
        if not self.aligns(saved):
            return self
        with one_blas_thread():
            return replace(self, train=aligned(self.train, self.network, ops))


def assemble(recipe: Recipe, ranks: Ranks = ALONE, saved: Checkpoint | None = None) -> Assembly:
    """Open a recipe's archives, build its network, split off validation data, and check all of it.

    A run that resumes from a `saved` checkpoint keeps its units and its validation data.
    """
    settings, document, objective = recipe.settings, recipe.document, recipe.settings.make_objective()
    sources = {key: _open(recipe, key, objective) for key in ("train", "valid")}
    everything = sources["train"] + sources["valid"]
    heads = [source.head for source in everything]
    classes = labelled.check_alike(heads)

    train, valid = Dataset.of(sources["train"]), Dataset.of(sources["valid"]) if sources["valid"] else None
    if objective.transcribed:
        network = _recognizer(recipe, train, classes, saved.units if saved else None)
        with document.at("data", "valid"):
            valid = valid and model_labelled.references(valid)
    else:
        network = build_network(recipe, heads[0], outputs_needed(everything), classes)
        network.units = None
    network.audio = next((head.audio for head in heads if head.audio), network.audio)
    network.htk_processing = next((head.htk_processing for head in heads if head.htk_processing), None)
    with document.at("network", len(recipe.entries) - 1):
        objective.blocks(network)
        if network.units and len(network.units.symbols) != network.output_width:
            raise TnetError(
                f"the network has {network.output_width} outputs, but there are {len(network.units.symbols)} "
                "units with the blank; end it in a linear layer without 'units', and softmax"
            )
    with document.at("objective"):
        objective.prepare(network, heads[0].columns)
    for head in heads:
        check_head(head, network, objective, "the network file")
    recipe = recipe.changed(
        schedule=_schedule(recipe, network, objective, heads[0]), export=_exports(recipe, network)
    )
    regression = labelled.target_kind(heads[0]) == "targets" and not objective.probabilities
    for key in ("silence", "noise_alone", "join"):
        if getattr(settings.augment, key) and not objective.transcribed:
            with document.at("augment", key):
                raise TnetError("this needs transcripts, and 'objective: ctc'; remove it")
    with document.at("augment"):
        augmentation = Augmentation.of(
            settings.augment, heads[0], regression, train.frames / len(train.places)
        )
    if augmentation and network.vocabulary:
        with document.at("augment"):
            raise TnetError("the features are ids, which have no speed and no bands; remove 'augment'")
    for key in ("crop", "pad"):
        if getattr(settings.augment, key) and not network.timing.pools:
            with document.at("augment", key):
                raise TnetError(
                    "this needs one label for each utterance, and a statistics_pool layer; remove it"
                )

    files = (entry.path for entry in recipe.entries if isinstance(entry, FileLayers) and not saved)
    earlier, held = Trained.beside(files), saved.arrays.get("held") if saved else None
    if isinstance(settings.data.valid, float) and settings.data.valid:
        split = partial(_split, recipe, network, objective, earlier, held)
        train, valid = model_labelled.split_references(train, split) if network.units else split(train)
        held = valid.places if earlier.utterances else held
    if valid and network.units:
        train = model_labelled.apart_from(train, valid)
    batching, sizes = _batching(recipe, network, train, objective.transcribed)
    batching = replace(batching, lanes=settings.sgd.shuffle and _is_large(train) and recipe.setup_version > 2)
    with document.at("data", "train"):
        found = scan([train, valid] if valid and not sources["valid"] else [train], network, objective, ranks)
    checksums, network.priors = found.checksums, found.priors
    if valid and sources["valid"]:
        with document.at("data", "valid"):
            own = scan([valid], network, objective, ranks).checksums
        if set(own) & set(checksums):
            log.warning("data.valid has an archive that is trained on, so its figures will be too good")
        checksums += own
    if batching.memory and not batching.budget:
        train = train.cut(cut_for_streams(train.offsets, batching.shape[0]))
    if objective.targets and classes and len(classes) == network.output_width:
        network.classes = classes
    with document.at("class_weights"):
        objective.weigh_classes(network)
    by_path = dict(zip((source.path for source in everything), checksums, strict=True))
    if network.units:
        train, valid = encoded(train, network, "training"), valid and encoded(valid, network, "validation")
    recipe = recipe.changed(sgd=sizes, schedule=_sized(recipe, batching, train))
    return Assembly(
        recipe, objective, network, train, valid, batching, by_path, classes, augmentation, earlier, held
    )


def _split(
    recipe: Recipe,
    network: Network,
    objective: Objective,
    earlier: Trained,
    held: NDArray[np.int64] | None,
    dataset: Dataset,
) -> tuple[Dataset, Dataset]:
    """Hold out the fraction `data.valid` of the training data, or the utterances that were `held` before."""
    if held is not None and (chosen := np.isin(dataset.places, held)).sum() == len(held):
        return dataset.select(~chosen), dataset.select(chosen)
    fraction, classes, pooled = recipe.settings.data.valid, network.output_width, network.timing.pools
    if recipe.setup_version == 1:
        return hold_out_by_seed(dataset, fraction, recipe.settings.seed, classes if pooled else 0)
    if ("data", "valid") in recipe.inferred:
        log.info("data.train is not the recipe's own data, so its validation archive is not used")
    classes, by_lot = 0 if network.vocabulary else classes, recipe.setup_version > 2
    return hold_out(dataset, fraction, classes, pooled, objective.transcribed, earlier, by_lot)


def _recognizer(
    recipe: Recipe, dataset: Dataset, classes: list[str] | None, resumed: Units | None
) -> Network:
    """Build a recogniser, with units for the training transcripts. One that trains on keeps those it has.

    A `resumed` run keeps its units, since another release may choose others from the same text.
    """
    with recipe.document.at("data", "train"):
        transcripts = transcripts_of(dataset)

    def choose(own: Units | None) -> Units:
        chosen = recipe.settings.units
        with recipe.document.at("units"):
            return resumed or (
                extend_units(own, chosen, transcripts) if own else build_units(chosen, transcripts)
            )

    units = None if isinstance(recipe.entries[-1], FileLayers) else choose(None)
    network = build_network(recipe, dataset.sources[0].head, len(units.symbols) if units else 0, classes)
    if network.units:
        add_outputs(network, choose(network.units))
    else:
        network.units = units or choose(None)
    return network


def _schedule(recipe: Recipe, network: Network, objective: Objective, head: FrameBatch) -> ScheduleOptions:
    """Return the schedule with its default score, and refuse a score that the objective lacks."""
    schedule = recipe.settings.schedule.resolved(objective.figure(network))
    unlabelled = labelled.target_kind(head) in ("targets", "features")
    with recipe.document.at("schedule", "score"):
        if schedule.score == ("accuracy" if objective.transcribed else "error_rate"):
            raise TnetError(
                f"this objective has no {schedule.score}; use 'score: {objective.figure(network)}'"
            )
        if schedule.score == "accuracy" and unlabelled and not objective.probabilities:
            raise TnetError("squared error on dense targets has no accuracy; use 'score: loss'")
    return schedule


def _sized(recipe: Recipe, batching: Batching, dataset: Dataset) -> ScheduleOptions:
    """Return the schedule with the epochs that its counts of updates ask for."""
    schedule, rows = recipe.settings.schedule, batching.budget or batching.shape[0] * batching.shape[1]
    updates = -(-batching.timing.strides(dataset.frames) // (rows * recipe.settings.sgd.accumulate))
    if schedule.updates and "epochs" not in recipe.document.values["schedule"]:
        schedule = schedule.sized(updates * (_ENCODER_SAVING if is_encoder(dataset.head.audio) else 1))
    return schedule.warmed_up(updates) if ("schedule", "warmup") in recipe.inferred else schedule


def _open(recipe: Recipe, key: str, objective: Objective) -> list[Source]:
    """Open the archives of `data.train` or `data.valid`. A fraction has none."""
    paths = getattr(recipe.settings.data, key)
    with recipe.document.at("data", key):
        return [Source(path, objective.targets) for path in (paths if isinstance(paths, list) else [])]


def _exports(recipe: Recipe, network: Network) -> Sequence[str]:
    """Return the formats to export. A named one must hold the network; the default is dropped if not."""
    named = recipe.settings.export
    for name in ["tnet"] if named is None else named:
        try:
            FORMATS[name].check_writable(network)
        except TnetError as error:
            if named is None:
                log.info("TNet's text format cannot hold this network, so only final.h5 is written")
                return []
            with recipe.document.at("export"):
                raise TnetError(f"{error} alone, with 'export: []'") from None
    return ["tnet"] if named is None else named


def _batching(
    recipe: Recipe, network: Network, data: Dataset, whole: bool
) -> tuple[Batching, dict[str, int]]:
    """Choose the shape of a batch. Also return the sizes in `sgd`, whose defaults depend on the network."""
    sgd, timing = recipe.settings.sgd, network.timing
    typical = timing.strides(round(np.diff(data.offsets).mean()))

    def refuse(keys: Sequence[str], reason: str) -> None:
        for key in keys:
            if getattr(sgd, key):
                with recipe.document.at("sgd", key):
                    raise TnetError(f"{reason} instead")

    if sgd.batch_frames or timing.pools or whole:
        refuse(["batch_size", "streams", "steps"], "a batch is whole utterances; use sgd.batch_frames")
        frames = sgd.batch_frames or _BATCH_FRAMES
        budget = timing.strides(frames)
        shape = max(1, budget // typical), min(budget, typical)
        return Batching.of(network, shape, budget), {"batch_frames": frames}
    if not network.memory:
        refuse(["streams", "steps"], "the network has no recurrent layer; use sgd.batch_size")
        # Single frames; or, where context must be carried, chunks long enough to share its cost.
        size = sgd.batch_size or 256
        longest = min(sgd.chunk_frames, size) if any(carried_context(network)) else 1
        length = max(divisor for divisor in range(1, longest + 1) if size % divisor == 0)
        return Batching.of(network, (size // length, length)), {"batch_size": size}
    refuse(["batch_size"], "the network has a recurrent layer; use sgd.streams and sgd.steps")
    streams, steps = sgd.streams or 16, sgd.steps or (typical if network.memory is Memory.WHOLE else 20)
    if streams * steps > MAX_BATCH:
        with recipe.document.at("sgd"):
            raise TnetError(
                f"streams times steps may be at most {MAX_BATCH}; lower one, or cut the utterances"
            )
    return Batching.of(network, (streams, steps)), {"streams": streams, "steps": steps}
