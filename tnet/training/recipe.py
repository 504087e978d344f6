"""The keys of a recipe; docs/recipes.md explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ByteSize, Field, PlainValidator

from tnet.components.base import Component, create
from tnet.components.embedding import Embedding
from tnet.components.splice import MAX_OFFSET
from tnet.engine.plan import Objective
from tnet.errors import TnetError
from tnet.options import AnyCase, NonNegative, Positive, Width, as_plain, options, validate
from tnet.training.document import Document
from tnet.training.schedules import ScheduleOptions

# A wheel has the recipes inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


# Each use of chance has a stream of its own, so that a change in one leaves the others alone.
INITIAL, SPLIT, SHUFFLE, NOISE = range(4)
_DERIVED = ("channels", "input_shape", "branches")
MAX_BATCH = 1 << 20
Batch = Annotated[int, Field(ge=1, le=MAX_BATCH)]


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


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
    if isinstance(value, str | PathLike):
        return [{"type": "file", "path": value}]
    return (
        [{"type": each} if isinstance(each, str) else each for each in value]
        if isinstance(value, list)
        else value
    )


def _section(value: object) -> object:
    """A section whose keys are all commented out is empty."""
    return {} if value is None else value


@options
class DataOptions:
    train: Annotated[list[Path], BeforeValidator(_paths)]
    valid: Annotated[Any, PlainValidator(_paths_or_fraction)] = 0.1
    memory: Annotated[ByteSize, Field(ge=1)] | None = None


@options
class SgdOptions:
    learning_rate: NonNegative = 0.5
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    weight_decay: NonNegative = 0.0
    batch_size: Batch | None = None
    streams: Batch | None = None
    steps: Batch | None = None
    gradient: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    shuffle: bool = True
    clip_norm: Positive | None = None
    chunk_frames: Width = 8
    l1: NonNegative = 0.0
    target_delay: Annotated[int, Field(ge=0, le=MAX_OFFSET)] = 0
    samples: Annotated[int, Field(ge=1, le=1 << 16)] = 1024


@options
class ParallelOptions:
    type: Annotated[Literal["sync", "bmuf"], AnyCase] = "sync"
    block_steps: Batch = 100
    block_momentum: Annotated[float, Field(ge=0, lt=1)] | None = None


@options
class Settings:
    data: DataOptions
    network: Annotated[list[dict[str, Any]], BeforeValidator(_layers), Field(min_length=1, max_length=10_000)]
    objective: Annotated[Literal["xent", "mse", "sampled_softmax", "rbm"], AnyCase] = "xent"
    sgd: Annotated[SgdOptions, BeforeValidator(_section)] = field(default_factory=SgdOptions)
    schedule: Annotated[ScheduleOptions, BeforeValidator(_section)] = field(default_factory=ScheduleOptions)
    parallel: Annotated[ParallelOptions, BeforeValidator(_section)] = field(default_factory=ParallelOptions)
    checkpoint_minutes: NonNegative = 5.0
    seed: Annotated[int, Field(ge=0)] = 1
    export: Annotated[
        list[Annotated[Literal["tnet", "kaldi", "onnx"], AnyCase]], BeforeValidator(_listed)
    ] = field(default_factory=lambda: ["tnet"])

    @property
    def loss(self) -> Objective:
        """The objective that the network is judged by; sampling only estimates it."""
        return "xent" if self.objective == "sampled_softmax" else self.objective


@options
class HammingDct:
    """TNet's front end: each channel's trajectory, windowed and reduced to cosine coefficients."""

    kind: ClassVar[str] = "hamming_dct"
    context: Annotated[int, Field(ge=1, le=MAX_OFFSET)]
    coefficients: Width
    name: str | None = None


@options
class FileLayers:
    """The layers of a network file, in place."""

    kind: ClassVar[str] = "file"
    path: Path
    name: str | None = None
    learning_rate_factor: NonNegative = 1.0


Entry = Component | FileLayers | HammingDct
_GROUPS: dict[str, type[FileLayers | HammingDct]] = {each.kind: each for each in (FileLayers, HammingDct)}


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: Settings
    entries: list[Entry]
    document: Document

    def resolved(self) -> Any:
        """Every value, defaults included, in a form that can be run again from any folder."""
        layers = []
        for entry, given in zip(self.entries, self.settings.network, strict=True):
            # What follows from the layers below is left to follow again, since an override may change them.
            own = {key: value for key, value in as_plain(entry).items() if key not in _DERIVED}
            layers.append(
                {"type": entry.kind, **own, **{key: given[key] for key in _DERIVED if key in given}}
            )
        return as_plain(self.settings) | {"network": layers}


def load_recipe(source: str | PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()) -> Recipe:
    if isinstance(source, Mapping):
        name, document = "recipe", Document.from_mapping(source)
    else:
        path = _find(Path(source))
        name, document = path.stem, Document.from_file(path)
    for assignment in sorted(overrides, key=lambda each: not _sets_score(each)):
        schedule = document.values.get("schedule")
        if _sets_score(assignment) and isinstance(schedule, dict) and schedule.get("score"):
            _forget_thresholds(schedule, assignment.partition("=")[2])
        document.override(assignment)
    with document.at():
        settings = validate(Settings, document.values)
    for key in ("train", "valid"):
        if isinstance(paths := getattr(settings.data, key), list):
            paths[:] = [document.resolve(("data", key, index), path) for index, path in enumerate(paths)]
    entries = [_entry(document, index, values) for index, values in enumerate(settings.network)]
    return Recipe(name, settings, entries, document)


def _sets_score(assignment: str) -> bool:
    return assignment.lower().startswith("schedule.score=")


def _forget_thresholds(schedule: dict[str, Any], score: str) -> None:
    """Newbob's thresholds are in the units of its score, so they mean nothing for another."""
    if (str(schedule["score"]).lower() == "accuracy") != (score.strip().lower() == "accuracy"):
        schedule.update(start_halving=None, end_halving=None)


def _find(path: Path) -> Path:
    bundled = {each.stem: each for each in sorted(BUNDLED.glob("*.yaml"))}
    if path.is_file():
        return path
    if str(path) not in bundled:
        raise TnetError(
            f"{path}: there is no such recipe file; check the path, or use one of: {', '.join(bundled)}"
        )
    return bundled[str(path)]


def _entry(document: Document, index: int, values: dict[str, Any]) -> Entry:
    rest = {key: value for key, value in values.items() if key != "type"}
    with document.at("network", index):
        if "type" not in values:
            raise TnetError("'type' is missing; write a layer as {type: linear, units: 1024}")
        kind = str(values["type"]).lower()
        entry = validate(_GROUPS[kind], rest) if kind in _GROUPS else create(kind, rest)
    for key in ("path",) if kind == "file" else ("vectors", "words") if isinstance(entry, Embedding) else ():
        if path := getattr(entry, key):
            setattr(entry, key, document.resolve(("network", index, key), path))
    return entry
