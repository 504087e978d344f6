"""Reads a recipe's YAML and applies overrides to it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import Any

import yaml

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.options import Key, OptionError
from tnet.base.text import read_text
from tnet.training.recipe.bundled import BUNDLED, STAGES, earlier_output

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # with aliases expanded
MAX_DEPTH = 32
_ODD_SPACES = {"\t": "tabs", "\N{NO-BREAK SPACE}": "no-break spaces"}
_RUN_HEADING = "# If this run has moved together with its inputs, tnet finds them again. It was in "


def run_heading(folder: Path) -> str:
    """Return the first line of a run's recipe, which says where the run is."""
    return f"{_RUN_HEADING}{json.dumps(str(folder.resolve()))}\n"


class Document:
    """Holds a recipe's plain values and where each was written, so that a message can name the line."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self.values: Any = {}
        self._places: dict[Key, tuple[str, Path]] = {}
        self._count = 0
        self.overrides: list[str] = []
        self._former_folder: Path | None = None  # of a run's own recipe

    @classmethod
    def from_file(cls, path: Path) -> "Document":
        if len(head(path, MAX_BYTES + 1)) > MAX_BYTES:
            raise TnetError(f"{path}: a recipe may have at most {MAX_BYTES} bytes; is this the right file?")
        document, text = cls(str(path), path.parent), read_text(path)
        document.values = document._parse(text, (), None)
        if text.startswith(_RUN_HEADING) and path.with_name("metrics.jsonl").exists():
            with suppress(ValueError, TypeError):
                document._former_folder = Path(json.loads(text.partition("\n")[0].removeprefix(_RUN_HEADING)))
        if not isinstance(document.values, dict):
            raise TnetError(f"{path}: this is not a recipe; write the keys 'data' and 'network' in it")
        return document

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Document":
        document = cls("the recipe", Path())
        document.values = _copied(values)
        return document

    def override(self, assignment: str) -> None:
        """Apply `sgd.momentum=0.5`, or `network.2.units=512` for an item of a list."""
        dotted, equals, text = assignment.partition("=")
        if not equals or not dotted:
            raise TnetError(f"'{assignment}' is not an override; write KEY=VALUE, as in sgd.momentum=0.5")
        key: Key = tuple(
            int(part) if part.isdecimal() else part for part in dotted.strip().lower().split(".")
        )
        place = f"override '{assignment}'"
        self.overrides.append(assignment)
        parent: Any = self.values
        part: Any
        for depth, part in enumerate(key):
            if isinstance(parent, dict):
                self._places.setdefault(key[: depth + 1], (place, Path()))
                parent.setdefault(part, None)
            elif not isinstance(parent, list) or not isinstance(part, int) or part >= len(parent):
                raise TnetError(f"{place}: there is no '{_dotted(key[: depth + 1])}'; lists count from 0")
            if depth == len(key) - 1:
                self._places = {known: at for known, at in self._places.items() if known[: len(key)] != key}
                self._places[key] = (place, Path())
                parent[part] = self._parse(text, key, place)
            elif parent[part] is None:
                parent[part] = {}
            elif isinstance(parent[part], str) and isinstance(parent, list):
                parent[part] = {"type": parent[part]}
            parent = parent[part]

    @property
    def is_bundled(self) -> bool:
        return self._folder in (BUNDLED, STAGES)

    def is_overridden(self, *key: str) -> bool:
        """Tell whether an override gave a key's value, or a part of it."""
        parts = [place for known, (place, _) in self._places.items() if known[: len(key)] == key]
        return any(place.startswith("override '") for place in (self._origin(key)[0], *parts))

    def _origin(self, key: Key) -> tuple[str, Path]:
        """Return where a key's value was written, and the folder that its paths are relative to."""
        known = (self._places[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self._places)
        return next(known, (self.name, self._folder))

    def resolve(self, key: Key, path: str | Path) -> Path:
        """Resolve a key's path against the recipe's folder, or the working folder for an override."""
        (place, folder), path = self._origin(key), Path(path).expanduser()
        if self._former_folder and path.is_absolute() and not place.startswith("override '"):
            with suppress(ValueError):  # it was on another drive
                moved = folder / os.path.relpath(path, self._former_folder)
                path = moved.resolve() if moved.exists() else path
        if folder == STAGES and path.is_relative_to("runs"):
            with self.at(*key):
                return earlier_output(Path(self.name), path)
        return (folder / path).resolve()

    def matches(self, key: Key, pattern: Path) -> list[Path]:
        """Return what a key's pattern matches, without hidden files. The folder's own name is no pattern."""
        folder = self._origin(key)[1]
        found = glob(str(pattern.expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207 (it may be whole)
        return sorted(folder / name for name in found)

    @contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Name the place of `key` in errors that arise from its value."""
        try:
            yield
        except TnetError as error:
            key += error.key if isinstance(error, OptionError) else ()
            raise TnetError(f"{self._origin(key)[0]}{f' ({_dotted(key)})' if key else ''}: {error}") from None

    def _parse(self, text: str, key: Key, override: str | None) -> Any:
        """Parse the YAML for `key`. `override` names the override that it comes from, if any."""
        try:
            # YAML forbids tabs, but an editor that inserts them shows them as spaces.
            loader = yaml.SafeLoader(text.expandtabs(8))
            node = loader.get_single_node()
            return None if node is None else self._convert(loader, node, key, override)
        except yaml.MarkedYAMLError as error:
            marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
            lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
            reason = ", ".join(filter(None, (error.context, error.problem)))
            place = override or f"{self.name}, line {lines}"
            unseen = "".join(
                f", and replace the {name}" for space, name in _ODD_SPACES.items() if space in text
            )
            remedy = f"check the indentation, colons and brackets{unseen}"
            if "escape" in reason:
                remedy = "put a path with backslashes in single quotes"
            raise TnetError(f"{place}: {reason}; {remedy}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise TnetError(
                f"{override or self.name}: this is not plain YAML ({reason}); correct it"
            ) from None

    def _convert(self, loader: yaml.SafeLoader, node: yaml.Node, key: Key, override: str | None) -> Any:
        """Turn a YAML node into plain values with lower-case keys, and note their lines."""
        self._count += 1
        if self._count > MAX_VALUES or len(key) > MAX_DEPTH:
            raise TnetError(
                f"{self.name}: a recipe may have {MAX_VALUES} values, {MAX_DEPTH} deep; simplify it"
            )
        children: dict[Any, tuple[yaml.Node, yaml.Node]] = {}
        if isinstance(node, yaml.SequenceNode):
            children = {index: (child, child) for index, child in enumerate(node.value)}
        elif isinstance(node, yaml.MappingNode):
            for name, child in node.value:
                word = str(name.value).lower() if isinstance(name, yaml.ScalarNode) else "?"
                if word in children:
                    place = override or f"{self.name}, line {name.start_mark.line + 1}"
                    raise TnetError(f"{place}: '{word}' is given twice; keep one")
                children[word] = (name, child)
        elif re.fullmatch(r"[-+]?0[0-9]+|[-+0-9]+:[0-9:.]+", node.value):
            return node.value  # YAML would read 010 as eight, and 1:0:1 as 3601
        else:
            return loader.construct_object(node)
        values = {}
        for word, (name, child) in children.items():
            if not override:
                self._places[(*key, word)] = (f"{self.name}, line {name.start_mark.line + 1}", self._folder)
            values[word] = self._convert(loader, child, (*key, word), override)
        if isinstance(node, yaml.SequenceNode):
            return list(values.values())
        return values.pop("<<") | values if isinstance(values.get("<<"), dict) else values


def _dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _copied(value: Any) -> Any:
    """Copy nested values, so that an override changes neither the caller's nor a layer listed twice."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value
