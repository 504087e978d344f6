"""A run's folder."""

import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from tnet.errors import TnetError
from tnet.formats.files import replacing
from tnet.formats.networks import FORMATS, write_network
from tnet.network import Network

_FILES = ("recipe.yaml", "metrics.jsonl", *(f"final{each.suffix}" for each in FORMATS.values()))


class RunFolder:
    def __init__(self, path: Path | None, recipe_name: str) -> None:
        """Nothing is written yet. The default is the first free one of runs/NAME, runs/NAME-2, ..."""
        names = (Path("runs", recipe_name + (f"-{number}" if number > 1 else "")) for number in count(1))
        self.path = path or next(name for name in names if not name.exists())
        self.model = self.path / "final.h5"
        self._metrics: list[str] = []
        for name in _FILES:
            if (self.path / name).exists():
                raise TnetError(
                    f"{self.path}: a run would overwrite the {name} there; choose another --output"
                )

    def begin(self, recipe: Any) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # Creating this file claims the folder, should two runs start at once.
            (self.path / "metrics.jsonl").touch(exist_ok=False)
        except OSError as error:
            raise TnetError(f"{error.filename}: {error.strerror}; choose another --output") from None
        self._write(
            "recipe.yaml",
            yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, allow_unicode=True),
        )

    def _write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as draft:
            draft.write_text(text, "utf-8")

    def add_metrics(self, metrics: dict[str, Any]) -> None:
        self._metrics.append(json.dumps(metrics) + "\n")
        self._write("metrics.jsonl", "".join(self._metrics))

    def save(self, network: Network, formats: Sequence[str] = ("hdf5",)) -> None:
        for name in formats:
            write_network(network, self.path / f"final{FORMATS[name].suffix}", name)
