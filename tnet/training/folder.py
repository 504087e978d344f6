"""Finds, locks and writes a run's folder."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import yaml

from tnet.base.errors import FileInUseError, TnetError
from tnet.base.files import write_text
from tnet.base.folders import locked, remove_drafts
from tnet.base.replacing import overwriting, set_aside_if_edited
from tnet.components.network import Network
from tnet.formats.networks import FORMATS, write_network
from tnet.training.data import trained
from tnet.training.recipe.document import run_heading

log = logging.getLogger(__name__)

_CHECKPOINT, _METRICS = "checkpoint.h5", "metrics.jsonl"
_FILES = (
    "recipe.yaml",
    _CHECKPOINT,
    _METRICS,
    "report.html",
    *(f"final{kind.suffix}" for kind in FORMATS.values()),
)

_RUNS = Path("runs")


@dataclass(frozen=True)
class NewFolder:
    """A folder that was made for a run. `made` has it and any new parent, the deepest first."""

    made: tuple[Path, ...]


def _default_folders(recipe_name: str) -> Iterator[Path]:
    return (_RUNS / (recipe_name + (f"-{number}" if number > 1 else "")) for number in count(1))


def last_default_folder(recipe_name: str) -> Path | None:
    """Give the last in use of runs/NAME, runs/NAME-2, ..."""
    return max(enumerate(takewhile(Path.exists, _default_folders(recipe_name))), default=(0, None))[1]


def new_default_folder(recipe_name: str) -> NewFolder:
    """Make the first free one of those."""
    parents = () if _RUNS.exists() else (_RUNS,)
    for path in _default_folders(recipe_name):
        try:
            path.mkdir(parents=True)  # which succeeds for only one of the runs that start at once
            break
        except OSError as error:
            if not os.path.lexists(path):
                raise TnetError(f"{error.filename}: {error.strerror}; choose another --output") from None
    return NewFolder((path, *parents))


def _remove_if_empty(folders: Sequence[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


class RunFolder(ExitStack):
    """A run's folder, which one process has at a time.

    Nothing is written before `begin`, and a run that never begins leaves no folder.
    """

    def __init__(self, path: Path | NewFolder, resume: bool) -> None:
        super().__init__()
        if isinstance(path, NewFolder):
            self.callback(_remove_if_empty, path.made)
            path = path.made[0]
        self.path, self._resume, self._locked = path, resume, False
        self.model, self.checkpoint = path / "final.h5", path / _CHECKPOINT
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            if (path / ".lock").exists() or (resume and self._resumable()):
                self._lock()
            self._check_free()
            on_failure.pop_all()

    def _resumable(self) -> bool:
        # A run that ended no epoch and left no checkpoint holds nothing that starting again would lose.
        metrics = self.path / _METRICS
        return self.checkpoint.exists() or (metrics.is_file() and not metrics.stat().st_size)

    def _check_free(self) -> None:
        """Refuse a folder that holds a run's files, unless that run is being resumed."""
        found = next((name for name in _FILES if (self.path / name).exists()), None)
        resumable = self._resumable()
        if found and not (resumable and self._resume):
            remedy = "choose another --output"
            if resumable:
                remedy = f"add --resume to go on with that run, or {remedy}"
            lacking = f", and there is no {_CHECKPOINT} to resume from" if self._resume else ""
            raise TnetError(f"{self.path}: a run would overwrite the {found} there{lacking}; {remedy}")

    def _lock(self) -> None:
        self.enter_context(locked(self.path, "choose another --output"))
        self._locked = True

    def begin(self, recipe: Any) -> None:
        """Lock the folder, and write the resolved recipe to it."""
        if not self._locked:
            self._lock()
            self._resume = False  # whatever is there now came from a run that started meanwhile
            self._check_free()
        remove_drafts(self.path, lambda file: file.name in (*_FILES, "valid.txt", trained.FILE_NAME))
        (self.path / _METRICS).touch()
        text = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, allow_unicode=True)
        self.keep("recipe.yaml", run_heading(self.path) + text)

    def keep(self, name: str, text: str) -> None:
        """Write a file that describes the run. One that somebody has edited is set aside."""
        path = self.path / name
        if not path.exists() or path.read_text("utf-8", "replace") != text:
            set_aside_if_edited(path)
            write_text(path, text)

    def write_metrics(self, metrics: Sequence[dict[str, Any]]) -> None:
        self.rewrite(_METRICS, "".join(json.dumps(epoch) + "\n" for epoch in metrics))

    def rewrite(self, name: str, text: str) -> None:
        """Write a file that every epoch renews. It is the run's, on whichever machine that began."""
        try:
            with overwriting():
                write_text(self.path / name, text)
        except FileInUseError as error:  # looking at a run must not end it
            log.warning("%s", error)

    def save(self, network: Network, formats: Sequence[str] = ("hdf5",)) -> None:
        """Write the network as `final`, with the suffix of each format."""
        for name in formats:
            path = self.path / f"final{FORMATS[name].suffix}"
            set_aside_if_edited(path)
            write_network(network, path, name, beside_hdf5=True)
