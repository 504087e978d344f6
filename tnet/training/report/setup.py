"""Describes what a run was given: its data and its settings."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from tnet.base.options import as_plain, validate
from tnet.training.assembly import Assembly
from tnet.training.data.dataset import Dataset
from tnet.training.recipe.settings import Settings
from tnet.training.report.drawing import text
from tnet.training.wording import first_few, plural

_NAMES_SHOWN = 24
_ALWAYS_SHOWN = ("objective", "seed", "optimizer.type", "schedule.type", "schedule.epochs")
_SHOWN_ELSEWHERE = ("data", "network", "export")


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


def _some(names: Sequence[str]) -> str:
    return first_few([name[:40] for name in names], _NAMES_SHOWN)


def _size(dataset: Dataset, speakers: set[str]) -> str:
    """Describe a data set by its utterances, frames, duration and speakers."""
    size = f"{plural(len(dataset.places), 'utterance')}, {plural(dataset.frames, 'frame')}"
    frame_shift = dataset.sources[0].head.frame_shift
    if frame_shift:
        size += f" ({duration(dataset.frames * frame_shift)})"
    return f"{size}, {plural(len(speakers), 'speaker')}" if speakers else size


def _data(assembly: Assembly) -> Iterator[tuple[str, str]]:
    """Yield the rows of the section on data."""
    train, valid, network = assembly.train, assembly.valid, assembly.network
    trained = set(train.listed("speakers", gaps=True)) - {""}
    yield "training", f"{_some([source.path.name for source in train.sources])}: {_size(train, trained)}"
    if valid:
        speakers, own = set(valid.listed("speakers", gaps=True)) - {""}, valid.sources != train.sources
        origin = _some([source.path.name for source in valid.sources]) if own else "held out"
        yield "validation", f"{origin}: {_size(valid, speakers)}"
        if trained and speakers - trained:
            yield "held-out speakers", _some(sorted(speakers - trained))
        elif trained and speakers:
            yield "held-out speakers", "none, so expect lower figures on new speakers"
        elif network.audio:
            yield "held-out speakers", "not known; tnet-pack --speakers names them"
    else:
        yield "validation", "none"
    width = f"{train.head.features.shape[1]:,} a frame"
    yield "features", f"{width}: {network.audio}" if network.audio else width
    if network.units:
        yield f"{len(network.units.symbols):,} units", _some(network.units.symbols)
    elif network.classes:
        yield f"{len(network.classes):,} classes", _some(network.classes)


def _written(value: Any) -> str:
    """Write a value as a recipe would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and Path(value).is_absolute():  # the page is meant to be shared
        return Path(value).name
    return str(value).lower() if isinstance(value, bool) else str(value)


def _settings(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the main settings, and all that differ from their defaults."""
    usual = as_plain(validate(Settings, {"data": {"train": "any"}, "network": ["linear"]}))
    for key, value in as_plain(settings).items():
        if isinstance(value, dict):
            own = {
                name: item
                for name, item in value.items()
                if f"{key}.{name}" in _ALWAYS_SHOWN or item != usual.get(key, {}).get(name)
                if value.get("type") == "newbob" or not name.endswith("_halving")
            }
            if own and key not in _SHOWN_ELSEWHERE:
                yield key, _written(own)[1:-1]
        elif key in _ALWAYS_SHOWN or (key not in _SHOWN_ELSEWHERE and value != usual.get(key)):
            yield key, _written(value)


def _section(title: str, rows: Iterable[tuple[str, str]]) -> str:
    body = "".join(f"<tr><th>{text(key)}</th><td>{text(value, 1200)}</td></tr>" for key, value in rows)
    return f'<section><h2>{title}</h2><table class="facts">{body}</table></section>'


def describe_setup(assembly: Assembly, device: str) -> str:
    """Return the report's sections on data and settings."""
    settings = [*_settings(assembly.recipe.settings), ("device", device)]
    return _section("Data", _data(assembly)) + _section("Settings", settings)
