"""One label for each utterance: by folders, or from a list or a table."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError, located
from tnet.corpus.labels.sources import FrameLabels, LabelSource
from tnet.corpus.listings import add_entries, read_entries
from tnet.corpus.names import NameIndex
from tnet.corpus.published import below_splits
from tnet.corpus.speakers import FOLDERS, folders_of, own_folder
from tnet.formats.annotations.columns import NoLabelsError
from tnet.formats.lists import unknown_label
from tnet.formats.sheets import ROLES
from tnet.speech.frames import FrameBatch
from tnet.speech.text import as_label, composed
from tnet.speech.types import Utterance

log = logging.getLogger(__name__)

_HEADINGS = {*ROLES["sound"], *ROLES["name"]}


def _by_folder(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Take the highest folder that tells recordings apart. One that lies beside such folders has no label."""
    folders = below_splits(folders_of(utterances, "label", "--utterance-labels"), "label")
    if not any(folders):
        folders = [own_folder(utterances[0])] * len(folders)
    if deeper := next((folder for folder in folders if "/" in folder), None):
        log.info("only the highest folder counts, so %s has the label %r", deeper, deeper.partition("/")[0])
    pairs = zip(utterances, folders, strict=True)
    return {utterance.id: composed(folder.partition("/")[0]) for utterance, folder in pairs if folder}


def _tidied(label: str | None) -> str:
    return composed(" ".join((label or "").split()))


class UtteranceLabels(LabelSource):
    """An `--utterance-labels` source: `folders`, or a file. Every frame gets its utterance's `label`.

    Without a source, the labels are those that the utterances have.
    """

    def __init__(self, source: str | Path | None, utterances: Sequence[Utterance]) -> None:
        self._labels: dict[str, str] = {}
        self._index: NameIndex | None = None
        self._given = source
        if source is None:
            self.name = utterances[0].origin.file if utterances[0].origin else "the manifest"
            self._labels = {
                utterance.id: _tidied(utterance.label) for utterance in utterances if utterance.label
            }
        elif source == FOLDERS:
            self.name, self._labels = f"--utterance-labels {source}", _by_folder(utterances)
        elif Path(source).is_dir():
            raise TnetError(
                f"{source}: this is a folder; to label by folders, give --utterance-labels folders"
            )
        else:
            self.name, self.files = source, [Path(source)]
            self._index = index = NameIndex(self._labels, utterances, "label")
            entries = (
                (origin, name, _tidied(label) or None)
                for origin, name, label in read_entries(Path(source), "label", utterances, index.is_known)
                if name.lower() not in _HEADINGS or index.is_known(name)
            )
            add_entries(self._labels, entries, "label")

    def check_several(self) -> None:
        """Refuse a source that names too few classes to learn from."""
        names = self.class_names()
        if len(names) < 2:
            found = f"every label is {names.pop()!r:.60}" if names else "there are no labels"
            remedy = "write 'name label' lines" if self._index else "put each class in a folder of its own"
            raise TnetError(
                f"--utterance-labels {self._given}: {found}; {remedy}, or list the classes with --like"
            )

    def attached(self, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        if not self._index:
            yield from (replace(utterance, label=self._labels.get(utterance.id)) for utterance in utterances)
            return
        for utterance in utterances:
            with located(self.name):
                match = self._index.find(utterance)
            yield replace(utterance, label=self._labels[match.entry] if match else None)
        self._index.report_unused(self.name)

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
