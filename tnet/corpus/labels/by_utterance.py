"""One label for each utterance: by folders, or from a list or a table."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError, located
from tnet.corpus.labels.sources import FrameLabels, LabelSource
from tnet.corpus.names import NameIndex
from tnet.corpus.speakers import FOLDERS, folders_of, own_folder
from tnet.corpus.texts import Entry, add_entries, named_lines
from tnet.formats.annotations.columns import NoLabelsError
from tnet.formats.audio.sources import SUFFIXES
from tnet.formats.lists import unknown_label
from tnet.formats.manifests import SOUND
from tnet.formats.spreadsheets import SEPARATORS, first_row, headings, table_rows, unguarded
from tnet.speech.frames import FrameBatch
from tnet.speech.text import as_label, composed
from tnet.speech.types import Origin, Utterance

log = logging.getLogger(__name__)

# Each in order of preference.
_NAME = (*SOUND, "fname", "slice_file_name", "name", "utterance", "id")
_LABEL = ("label", "class", "category", "target")


def _by_folder(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Take the highest folder that tells recordings apart. One that lies beside such folders has no label."""
    folders = folders_of(utterances, "label", "--utterance-labels")
    if not any(folders):
        folders = [own_folder(utterances[0])] * len(folders)
    if deeper := next((folder for folder in folders if "/" in folder), None):
        log.info("only the highest folder counts, so %s has the label %r", deeper, deeper.partition("/")[0])
    pairs = zip(utterances, folders, strict=True)
    return {utterance.id: composed(folder.partition("/")[0]) for utterance, folder in pairs if folder}


def _layout(path: Path, is_known: Callable[[str], bool]) -> tuple[str, list[str]] | None:
    """Find a table's separator and columns. Plain lines have none."""
    first = first_row(path)
    splits = [(separator, headings(first, separator)) for separator in SEPARATORS if separator in first]
    for separator, columns in splits:
        if set(columns) & set(_LABEL) and set(columns) & set(_NAME):
            return separator, columns
    if not splits or path.suffix.lower() not in (".csv", ".tsv"):
        return None
    separator, columns = splits[0]
    cell = first.split(separator)[0].strip('" ')
    names_a_recording = is_known(cell) or Path(cell).suffix.lower() in SUFFIXES
    return separator, ["name", "label"] if names_a_recording and len(columns) == 2 else columns


def _rows(path: Path, separator: str, columns: list[str]) -> Iterator[tuple[Origin, str, str]]:
    name = next((column for column in _NAME if column in columns), columns[0])
    others = [column for column in columns if column and column != name]
    label = next((column for column in _LABEL if column in others), others[0] if len(others) == 1 else None)
    if label is None:
        raise TnetError(
            f"{path}: none of the columns {', '.join(columns):.200} is known to hold the labels; "
            "start the file with a header that has 'name' and 'label'"
        )
    for origin, row in table_rows(path, separator, columns):
        yield origin, unguarded(row[name]), unguarded(row[label])


def _entries(path: Path, is_known: Callable[[str], bool]) -> Iterator[Entry]:
    layout = _layout(path, is_known)
    for origin, name, label in _rows(path, *layout) if layout else named_lines(path, is_known):
        if name.lower() not in _NAME or is_known(name):  # or it is a header
            yield origin, name, composed(" ".join(label.split())) or None


class UtteranceLabels(LabelSource):
    """An `--utterance-labels` source: `folders`, or a file. Every frame gets its utterance's `label`."""

    def __init__(self, source: str | Path, utterances: Sequence[Utterance]) -> None:
        self._labels: dict[str, str] = {}
        self._index: NameIndex | None = None
        self._given = source
        if source == FOLDERS:
            self.name, self._labels = f"--utterance-labels {source}", _by_folder(utterances)
        elif Path(source).is_dir():
            raise TnetError(
                f"{source}: this is a folder; to label by folders, give --utterance-labels folders"
            )
        else:
            self.name, self.files = source, [Path(source)]
            self._index = NameIndex(self._labels, utterances, "label")
            add_entries(self._labels, _entries(Path(source), self._index.is_known), "label")

    def check_several(self) -> None:
        """Refuse a source that names too few classes to learn from."""
        names = self.class_names()
        if len(names) < 2:
            found = f"every label is {names.pop()!r:.60}" if names else "there are no labels"
            remedy = "write 'name label' lines" if self._index else "put each class in a folder of its own"
            raise TnetError(
                f"--utterance-labels {self._given}: {found}; {remedy}, or list the classes with --like"
            )

    def attach(self, utterance: Utterance) -> Utterance:
        if not self._index:
            return replace(utterance, label=self._labels.get(utterance.id))
        with located(self.name):
            match = self._index.find(utterance)
        return replace(utterance, label=self._labels[match.entry] if match else None)

    def class_names(self) -> set[str]:
        return set(self._labels.values())

    def has(self, utterance: Utterance) -> bool:
        return bool(utterance.label)

    def frame_labels(
        self, utterance: Utterance, frames: int, head: FrameBatch, ids: Mapping[str, int]
    ) -> FrameLabels:
        if not utterance.label:
            raise NoLabelsError("it has no label; give it one, or remove it")
        # A label map has an underscore for each space.
        number = ids.get(utterance.label, ids.get(as_label(utterance.label)))
        if number is None:
            raise TnetError(unknown_label(utterance.label, ids))
        return np.full(frames, number)
