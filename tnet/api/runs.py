"""A table of training runs, from what their folders hold."""

import glob
import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import Any

from tnet.api.summaries import Summary, as_table
from tnet.base.errors import TnetError
from tnet.base.text import read_lines, read_text
from tnet.formats.hdf5 import checkpoint

log = logging.getLogger(__name__)

_RECIPE, _METRICS = "recipe.yaml", "metrics.jsonl"
_FIGURES = {
    "loss": ("loss", ".4f"),
    "accuracy": ("accuracy", ".2%"),
    "perplexity": ("perplexity", ".2f"),
    "error_rate": ("word errors", ".2%"),
    "character_error_rate": ("character errors", ".2%"),
}
_MOST_KEY_COLUMNS = 6  # more keys get a table of their own


def _is_run(path: Path) -> bool:
    return os.path.isfile(path / _RECIPE) and os.path.isfile(path / _METRICS)  # noqa: PTH113 (never raises)


def run_folders(source: Any) -> list[Path]:
    """List the paths that some names or patterns stand for, if any of them is a run's folder."""
    names = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return []
    # Windows's shells leave patterns to the program.
    matches = ([] if os.path.lexists(name) else sorted(glob.glob(str(name))) for name in names)  # noqa: PTH207
    paths = [Path(path) for name, found in zip(names, matches, strict=True) for path in found or [name]]
    return list(dict.fromkeys(paths)) if any(map(_is_run, paths)) else []


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a recipe's values under the keys that overrides use. A list of plain values is one value."""
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _settings(item, f"{key}.{part}".lstrip("."))
    else:
        yield key, value


def _shown(value: Any) -> str:
    if isinstance(value, str) and Path(value).is_relative_to(Path.cwd()):
        return str(Path(value).relative_to(Path.cwd()))
    if isinstance(value, list) and len(value) > 3 and all(Path(str(item)).is_absolute() for item in value):
        return f"[{_shown(value[0])} and {len(value) - 1} more]"
    if isinstance(value, list):
        return _shown(value[0]) if len(value) == 1 else f"[{','.join(map(_shown, value))}]"
    return "-" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@dataclass
class _Run:
    """What a run's folder says of it. Nothing outside the folder is read, so it may have been moved."""

    name: str
    settings: dict[str, Any]
    layers: list[str]
    metrics: list[dict[str, Any]]
    state: dict[str, Any]  # of the checkpoint, if there is one

    @classmethod
    def read(cls, folder: Path) -> "_Run":
        import yaml  # only here, to spare the start of tnet-info

        try:
            state = checkpoint.read_state(path) if (path := folder / "checkpoint.h5").exists() else {}
            # The checkpoint's recipe is the one that ran, whatever was edited since.
            recipe = state.get("recipe") or yaml.safe_load(read_text(folder / _RECIPE))
            layers = [f"{layer['type']}:{layer.get('units', '')}".rstrip(":") for layer in recipe["network"]]
            metrics = [dict(json.loads(line)) for _, line in read_lines(folder / _METRICS)]
            run = cls(str(folder), dict(_settings(recipe)), layers, metrics, state)
            run.facts([])
        except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:
            raise TnetError(
                f"{folder}: its {_RECIPE} or {_METRICS} is not as tnet wrote it ({error!r:.80}); restore it"
            ) from None
        return run

    def checksums(self, key: str) -> list[int]:
        """Give the checksums that the files under a key had, if they are known."""
        inputs = self.state.get("inputs", {})
        return [value for name, value in inputs.items() if key in (name, name.rpartition(".")[0])]

    def differs(self, other: "_Run", key: str) -> bool:
        """Compare a setting. Files are compared by name and content, since their folder may have moved."""
        if self.checksums(key) and other.checksums(key):
            names = {PureWindowsPath(_shown(run.settings.get(key))).name for run in (self, other)}
            return len(names) > 1 or self.checksums(key) != other.checksums(key)
        return bool(self.settings.get(key) != other.settings.get(key))

    def _best(self) -> dict[str, Any] | None:
        """Give the line of the metrics that belongs to final.h5; without a checkpoint, the best one."""
        progress = self.state.get("progress", {})
        kept = next((line for line in self.metrics if line["epoch"] == progress.get("best_epoch")), None)
        if kept or not progress.get("improved", True):
            return kept
        score = self.settings.get("schedule.score")
        figure = "valid_character_error_rate" if score == "error_rate" else f"valid_{score}"
        sign = -1 if score == "accuracy" else 1
        accepted = [line for line in reversed(self.metrics) if line["accepted"]]
        return min(accepted, key=lambda line: sign * (line.get(figure) or 0), default=None)

    def facts(self, keys: list[str]) -> dict[str, Any]:
        done, planned = self.metrics[-1]["epoch"] if self.metrics else 0, self.settings["schedule.epochs"]
        converged = self.state.get("progress", {}).get("schedule", {}).get("converged", False)
        return {
            "name": self.name,
            "finished": converged or done >= planned,
            "epochs": done,
            "planned_epochs": planned,
            "seconds": sum(line["seconds"] for line in self.metrics),
            "best": self._best(),
            "settings": {key: self.settings.get(key) for key in keys},
        }


def _differing_keys(runs: list[_Run]) -> list[str]:
    """List the keys in which runs differ. Networks of other kinds of layers become the key `network`."""
    if len({tuple(layer.partition(":")[0] for layer in run.layers) for run in runs}) > 1:
        for run in runs:
            others = {key: value for key, value in run.settings.items() if not key.startswith("network.")}
            run.settings = others | {"network": run.layers}
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [key for key in keys if any(one.differs(other, key) for one, other in combinations(runs, 2))]


def _key_columns(runs: list[_Run], keys: list[str]) -> Iterator[list[str]]:
    for key in keys:
        cells = [_shown(run.settings.get(key)) for run in runs]
        if len(set(cells)) == 1:  # a file was changed between the runs
            cells = [f"{cells[0]} (checksum {sum(run.checksums(key)) % 2**32:08x})" for run in runs]
        yield [key, *cells]


def _result_columns(runs: list[dict[str, Any]]) -> Iterator[list[str]]:
    bests = [run["best"] or {} for run in runs]
    unvalidated = any(best and best.get("valid_loss") is None for best in bests)
    for part in ("valid", "train") if unvalidated else ("valid",):
        for figure, (title, form) in _FIGURES.items():
            values = [best.get(f"{part}_{figure}") for best in bests]
            if any(value is not None for value in values):
                yield [
                    f"{part} {title}",
                    *("-" if value is None else format(value, form) for value in values),
                ]
    yield ["best epoch", *(f"{round(best['epoch'], 3):g}" if best else "-" for best in bests)]
    endings = ("" if run["finished"] else f" of {run['planned_epochs']}, unfinished" for run in runs)
    yield [
        "epochs",
        *(f"{round(run['epochs'], 3):g}{ending}" for run, ending in zip(runs, endings, strict=True)),
    ]
    yield ["time", *(str(timedelta(seconds=round(run["seconds"]))) for run in runs)]


def compare_runs(source: Any) -> Summary | None:
    """Make a table of the runs that `source` names, if it names any."""
    runs = []
    for path in run_folders(source):
        if _is_run(path):
            runs.append(_Run.read(path))
        elif path.exists():
            log.warning("%s is left out, since it is no run's folder with %s and %s", path, _RECIPE, _METRICS)
        else:
            raise TnetError(f"{path}: No such file or directory; check the path")
    if not runs:
        return None
    keys, names = _differing_keys(runs), ["run", *(run.name for run in runs)]
    facts, by_key = [run.facts(keys) for run in runs], list(_key_columns(runs, keys))
    beside = by_key if len(keys) <= _MOST_KEY_COLUMNS else []
    text = as_table(list(zip(names, *beside, *_result_columns(facts), strict=True)))
    if len(keys) > _MOST_KEY_COLUMNS:
        text += "\n\n" + as_table([["key", *names[1:]], *by_key])
    return Summary(text, kind="runs", keys=keys, runs=facts)
