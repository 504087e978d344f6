"""Declares and loads the keys of a recipe. Their descriptions are the source of the recipe reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)

from tnet.base.errors import TnetError
from tnet.base.options import (
    MAX_LAYERS,
    AnyCase,
    Fraction,
    NonNegative,
    Positive,
    Width,
    as_plain,
    fixed_options,
    one_or_more,
    validate,
)
from tnet.components.base import Component, create
from tnet.components.containers.container import LayerOptions
from tnet.components.embedding import Embedding
from tnet.components.splice import MAX_OFFSET
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.objectives.base import Objective
from tnet.engine.optimizers import OPTIMIZERS
from tnet.engine.optimizers.base import Optimizer, Rule
from tnet.engine.weights import Weights
from tnet.formats.hdf5.folders import archives_in, check_finished
from tnet.formats.pretrained.files import is_on_hub
from tnet.speech.tokenizer import UnitOptions, UnitType
from tnet.training.data.augment_options import AugmentOptions
from tnet.training.recipe.bundled import BUNDLED, STAGES, is_bundled_data, is_copy, recipes_in
from tnet.training.recipe.document import Document
from tnet.training.recipe.registries import (
    chosen_options,
    one_of,
    refuse_foreign_options,
    with_registered_options,
)
from tnet.training.recipe.schedules import ScheduleOptions

_DERIVED = ("channels", "input_shape", "branches", "layers")
#: Counts the changes to how a run is set up, and a checkpoint keeps it. In 1, which tnet 0.1.0 wrote, the
#: seed chose the validation data, and the bundled `classifier` was another. In 2, the validation data was not
#: chosen by lot, and large data was shuffled as a whole and not in lanes.
SETUP_VERSION = 3
MAX_BATCH = 1 << 20
Batch = Annotated[int, Field(ge=1, le=MAX_BATCH)]
Size = Annotated[ByteSize, Field(ge=1), WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "integer"}]})]
Export = Annotated[Literal["tnet", "kaldi", "onnx"], AnyCase]


def _paths(value: Any) -> list[Path]:
    paths = value if isinstance(value, list) else [value]
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise ValueError("give the path of an archive, or a list of paths")
    return [Path(path) for path in paths]


def _paths_or_fraction(value: Any) -> list[Path] | float:
    try:
        fraction = float(value or 0)
    except (TypeError, ValueError):
        return _paths(value)
    if not 0 <= fraction < 1:
        raise ValueError("give an archive, a fraction below 1 such as 0.1, or 0 for no validation")
    return fraction


def _layers(value: Any) -> Any:
    """Let the path of a network file stand for a list with one `file` layer."""
    return [{"type": "file", "path": value}] if isinstance(value, str | PathLike) else value


def _factors(value: Any, check: Callable[[Any], Any]) -> Any:
    """Take TNet's 0:1:1 for a list, and give one message for all the forms of a factor."""
    try:
        return check(value.split(":") if isinstance(value, str) and ":" in value else value)
    except ValidationError:
        raise ValueError(
            f"{value!r:.60} is no factor; give a number of 0 or more, a list of them, or {{LAYER: number}}"
        ) from None


def _section(cls: type, names: Any = None) -> BeforeValidator:
    """Return the validator of a section, which may be empty, or only a `type` among `names`."""

    def keys(value: Any) -> Any:
        return {} if value is None else {"type": value} if names and isinstance(value, str) else value

    return BeforeValidator(keys, json_schema_input_type=cls | names | None)


@fixed_options
class DataOptions:
    """The archives to learn from."""

    train: Annotated[list[Path], BeforeValidator(_paths, json_schema_input_type=Path | list[Path])]
    """An archive, a folder of archives, a pattern such as `shards/*.h5`, or a list of these."""
    valid: Annotated[
        Any, PlainValidator(_paths_or_fraction, json_schema_input_type=Path | list[Path] | Fraction)
    ] = 0.1
    """Archives, given in the same ways and used as they are; or a fraction to
    [hold out](recipes.md#validation) of the training data; or 0 for none.
    """
    memory: Size | None = None
    """The budget for frames in memory, such as `200MB`. Data that needs more is streamed from disk. By
    default it follows from what is free.
    """


@fixed_options
@with_registered_options("sgd")
class SgdOptions:
    """Batches and the update."""

    learning_rate: NonNegative | None = None
    """The rate that the schedule starts from. Each `optimizer.type` has its own default, but for `mse` with
    `sgd` short trials find one.
    """
    momentum: Fraction = 0.0
    """The share of the velocity that a step keeps. `adamw` has its `betas` instead."""
    weight_decay: NonNegative = 0.0
    """Each step multiplies the weights, but not the biases, by 1 - rate * weight_decay."""
    batch_size: Batch | None = None
    """Output frames in a step; 256 by default. A recurrent network takes `streams` and `steps` instead."""
    batch_frames: Batch | None = None
    """Makes a batch of whole utterances of like length, up to this many input frames with their padding. It
    takes the place of `batch_size`, `streams` and `steps`. Where whole utterances are needed it is 2000 by
    default.
    """
    streams: Batch | None = None
    """Utterances side by side in a batch of a recurrent network; 16 by default."""
    steps: Batch | None = None
    """Frames of each stream in a batch; 20 by default. The error goes back no further. For a bidirectional
    network it only sets the update's N, and defaults to the utterances' mean length.
    """
    accumulate: Batch = 1
    """Makes one update from this many batches, like a batch that many times as large, in less memory."""
    gradient: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    """`mean` divides a batch's summed gradient by the nominal size of a batch; `sum` does not."""
    shuffle: bool = True
    """A new order of frames in each epoch."""
    clip_norm: Positive | None = None
    """Scales the gradient down so that its norm over all parameters, after any division by the size of a
    batch, is at most this.
    """
    chunk_frames: Width = 8
    """With a splice above other layers, runs of frames are shuffled, so that they share their context. Their
    length is the largest divisor of `batch_size` up to this.
    """
    l1: NonNegative = 0.0
    """After the step, each weight of a `sparse_linear` moves rate * l1 towards 0."""
    target_delay: Annotated[int, Field(ge=0, le=MAX_OFFSET)] = 0
    """How many frames of right context the network gets before it answers."""


@fixed_options
@with_registered_options("optimizer")
class OptimizerOptions:
    """The update rule. Its rate, decay, clipping and batches are those of `sgd`."""

    type: Annotated[str, one_of(OPTIMIZERS)] = field(default="sgd", metadata={"choices": OPTIMIZERS})
    """How a gradient becomes a step."""


@fixed_options
class ParallelOptions:
    """How several ranks share a run."""

    type: Annotated[Literal["sync", "bmuf"], AnyCase] = "sync"
    """`sync` sums the gradients over the ranks in every step; `bmuf` averages their models after each block
    of steps.
    """
    block_steps: Batch = 100
    """Updates in a block of `bmuf`."""
    block_momentum: Fraction | None = None
    """The momentum of `bmuf` from block to block; by default 1 - 1/ranks."""


@fixed_options
@with_registered_options("")
class Settings:
    """What tnet-train is to train, on what, and how."""

    data: DataOptions
    network: Annotated[
        list[LayerOptions], BeforeValidator(_layers), Field(min_length=1, max_length=MAX_LAYERS)
    ]
    """A list of layers, or the path of a network file."""
    objective: Annotated[str, one_of(OBJECTIVES)] = field(default="xent", metadata={"choices": OBJECTIVES})
    """What training lowers."""
    units: Annotated[UnitOptions, _section(UnitOptions, UnitType)] = field(default_factory=UnitOptions)
    augment: Annotated[AugmentOptions, _section(AugmentOptions)] = field(default_factory=AugmentOptions)
    sgd: Annotated[SgdOptions, _section(SgdOptions)] = field(default_factory=SgdOptions)
    optimizer: Annotated[OptimizerOptions, _section(OptimizerOptions, str)] = field(
        default_factory=OptimizerOptions
    )
    schedule: Annotated[ScheduleOptions, _section(ScheduleOptions)] = field(default_factory=ScheduleOptions)
    parallel: Annotated[ParallelOptions, _section(ParallelOptions)] = field(default_factory=ParallelOptions)
    cpu_precision: Annotated[Literal["fp32", "bf16"], AnyCase] = "fp32"
    """What a CPU trains in, if that is faster there and `--precision` is not given."""
    checkpoint_minutes: NonNegative = 5.0
    """The time between checkpoints within an epoch."""
    seed: Annotated[int, Field(ge=0)] = 1
    """Decides the first weights, the shuffling and all other chance, but not the validation data."""
    export: Annotated[list[Export], one_or_more(Export)] | None = None
    """Formats written beside `final.h5`; `[]` for none. By default `tnet`, if that can hold the network."""
    tensorboard: bool = False
    """Writes each epoch's figures to the run's folder as events for TensorBoard. It needs the extra
    `tensorboard`.
    """

    def make_objective(self) -> Objective:
        """Create the chosen objective with its options."""
        refuse_foreign_options(self, self.objective)
        kind = OBJECTIVES[self.objective]
        return kind(**chosen_options(kind, self))

    def make_optimizer(self, weights: Weights, rule: Rule) -> Optimizer:
        """Create the chosen optimiser with its options."""
        kind = OPTIMIZERS[self.optimizer.type]
        return kind(weights, rule, **chosen_options(kind, self))


@fixed_options
class HammingDct:
    """TNet's front end: each channel's trajectory, windowed and reduced to cosine coefficients. It stands for
    `splice`, `transpose`, a Hamming window as `scale`, and `block_transform`.
    """

    kind: ClassVar[str] = "hamming_dct"
    context: Annotated[int, Field(ge=1, le=MAX_OFFSET)]
    """Frames on each side."""
    coefficients: Width
    """How many are kept for each channel."""
    name: str | None = None
    """The name of the last of these layers."""


@fixed_options
class FileLayers:
    """The layers of a network file, in place."""

    kind: ClassVar[str] = "file"
    path: Path
    """A network in any format that tnet reads; or a pretrained encoder, as a folder or `hf:OWNER/NAME`, of
    which the layers above the archive's are taken.
    """
    from_: Annotated[str | None, Field(alias="from")] = None
    """The first layer to take, by the name that `tnet-info` shows; those before it are left out."""
    up_to: str | None = None
    """The last layer to take; those after it are left out."""
    name: str | None = None
    """A new name for the last layer taken."""
    learning_rate_factor: Annotated[
        NonNegative | list[NonNegative] | dict[str, NonNegative], WrapValidator(_factors)
    ] = 1.0
    """One factor for all the layers, a list with one for each taken layer that learns, or factors by name,
    as in `{linear1: 0, linear2: 0.1}`, where the other layers have 1. A factor of 0 freezes a layer.
    """


Entry = Component | FileLayers | HammingDct
GROUPS: dict[str, type[FileLayers | HammingDct]] = {group.kind: group for group in (FileLayers, HammingDct)}


@dataclass(frozen=True)
class Recipe:
    """A loaded recipe: its validated settings, its layers, and the document that they came from."""

    name: str
    settings: Settings
    entries: list[Entry]
    document: Document
    #: The sections and keys whose values tnet chooses by the data or the machine, and a resumed run keeps.
    inferred: tuple[tuple[str, str], ...] = ()
    setup_version: int = SETUP_VERSION

    def changed(self, **sections: Any) -> "Recipe":
        """Return a copy with other values: a dictionary of them for a section, or one for a plain key."""
        new = {
            name: replace(getattr(self.settings, name), **own) if isinstance(own, dict) else own
            for name, own in sections.items()
        }
        return replace(self, settings=replace(self.settings, **new))

    def resolved(self) -> Any:
        """Return every value, defaults included, in a form that can be run again from any folder."""
        layers = []
        for entry, given in zip(self.entries, self.settings.network, strict=True):
            # What follows from the layers below is left to follow again, since an override may change them.
            own = {key: value for key, value in as_plain(entry).items() if key not in _DERIVED}
            layers.append(
                {"type": entry.kind, **own, **{key: given[key] for key in _DERIVED if key in given}}
            )
        return as_plain(self.settings) | {"network": layers}


def load_recipe(source: str | PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()) -> Recipe:
    """Load a recipe from a file, a bundled name or a dictionary, with overrides such as `seed=2`."""
    if isinstance(source, Mapping):
        name, document = "recipe", Document.from_mapping(source)
    else:
        path = _find(Path(source))
        name, document = path.stem, Document.from_file(path)
    for assignment in sorted(overrides, key=_sets_score, reverse=True):
        schedule = document.values.get("schedule")
        if _sets_score(assignment) and isinstance(schedule, dict) and schedule.get("score"):
            _forget_thresholds(schedule, assignment.partition("=")[2])
        document.override(assignment)
    with document.at():
        settings = validate(Settings, document.values)
    inferred = [] if settings.data.memory else [("data", "memory")]
    data: dict[str, Any] = {"train": _resolve_archives(document, "train", settings.data.train)}
    if isinstance(settings.data.valid, list):
        if _is_left_over(document, data["train"], settings.data.valid):
            data["valid"] = DataOptions.valid
            inferred.append(("data", "valid"))
        else:
            data["valid"] = _resolve_archives(document, "valid", settings.data.valid)
    entries = [_entry(document, index, values) for index, values in enumerate(settings.network)]
    rate = settings.sgd.learning_rate
    if rate is None:
        rate = OPTIMIZERS[settings.optimizer.type].default_rate
        if OBJECTIVES[settings.objective].follows_scale and settings.optimizer.type == "sgd":
            inferred.append(("sgd", "learning_rate"))
    if settings.schedule.warmup_updates and not settings.schedule.warmup:
        inferred.append(("schedule", "warmup"))
    units = {"path": settings.units.path and document.resolve(("units", "path"), settings.units.path)}
    noise = settings.augment.noise_from
    augment = {"noise_from": noise and document.resolve(("augment", "noise_from"), noise)}
    return Recipe(name, settings, entries, document, tuple(inferred)).changed(
        data=data, sgd={"learning_rate": rate}, units=units, augment=augment
    )


def _resolve_archives(document: Document, key: str, paths: list[Path]) -> list[Path]:
    """List the archives that some files, folders and patterns stand for."""
    found: list[Path] = []
    for index, given in enumerate(paths):
        path = document.resolve(("data", key, index), given)
        matches = [] if path.exists() else document.matches(("data", key, index), given)
        with document.at("data", key, *[index] * (len(paths) > 1)):
            for folder in dict.fromkeys(match.parent for match in matches):
                check_finished(folder)
            for match in matches or [path]:
                found += archives_in(match) if match.is_dir() else [match]
    return [path.resolve() for path in found]


def _is_left_over(document: Document, train: list[Path], valid: list[Path]) -> bool:
    """Tell whether a bundled recipe's validation archives are still named beside the user's own data."""
    if document.is_overridden("data", "valid") or all(map(is_bundled_data, train)):
        return False
    if document.is_bundled:
        return document.is_overridden("data", "train")
    # A copy of a bundled recipe, or a run's recipe.yaml, names the bundled data by its whole path.
    if not all(map(is_bundled_data, valid)):
        return False
    return document.is_overridden("data", "train") or is_copy(Path(document.name))


def _sets_score(assignment: str) -> bool:
    return assignment.lower().startswith("schedule.score=")


def _forget_thresholds(schedule: dict[str, Any], score: str) -> None:
    """Drop newbob's thresholds if the score changes its unit, since they would then mean nothing."""
    if (str(schedule["score"]).lower() == "accuracy") != (score.strip().lower() == "accuracy"):
        schedule.update(start_halving=None, end_halving=None)


def _find(path: Path) -> Path:
    """Return the recipe file at a path, or else the bundled recipe of that name."""
    bundled = recipes_in(BUNDLED, STAGES)
    if path.is_file():
        return path
    if str(path) not in bundled:
        names = ", ".join(recipes_in(BUNDLED))
        raise TnetError(f"{path}: there is no such recipe file; check the path, or use one of: {names}")
    return bundled[str(path)]


def _entry(document: Document, index: int, values: dict[str, Any]) -> Entry:
    """Create one entry of `network`, and resolve its paths."""
    rest = {key: value for key, value in values.items() if key != "type"}
    with document.at("network", index):
        if "type" not in values:
            raise TnetError("'type' is missing; write a layer as {type: linear, units: 1024}")
        kind = str(values["type"]).lower()
        entry = validate(GROUPS[kind], rest) if kind in GROUPS else create(kind, rest, GROUPS)
    files = ("path",) if kind == "file" else ("vectors", "words") if isinstance(entry, Embedding) else ()
    found: dict[str, Any] = {}
    for key in files:
        path = getattr(entry, key)
        if path and not is_on_hub(path):
            found[key] = document.resolve(("network", index, key), path)
    return replace(entry, **found) if found else entry
