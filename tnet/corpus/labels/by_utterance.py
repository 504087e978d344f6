"""Giving every frame of an utterance the one label of the whole utterance."""

import logging
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.corpus.labels.targets import Labels, refuse_all
from tnet.corpus.recordings import Recording, absolute, names_within
from tnet.formats.labels.by_utterance import LabelList
from tnet.formats.labels.segments import NoLabelsError, as_label
from tnet.formats.lists import composed, unknown_label
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)

FOLDERS = "folders"
_SHOWN = 20


def _by_folder(recordings: Sequence[Recording]) -> dict[str, str]:
    """The highest folder that tells recordings apart. One that lies beside such folders has no label."""
    if not recordings or any(isinstance(each.source, str) or each.offset for each in recordings):
        raise TnetError(
            "only sound files have folders to tell their labels; give --utterance-labels a file of "
            "'name label' lines"
        )
    paths = [Path(each.source) for each in recordings]
    folders = [posixpath.dirname(name) for name in names_within(paths)]
    if not any(folders):
        folders = [Path(absolute(paths[0])).parent.name] * len(paths)
    if deeper := next((each for each in folders if "/" in each), None):
        log.info("only the highest folder counts, so %s has the label %r", deeper, deeper.partition("/")[0])
    pairs = zip(recordings, folders, strict=True)
    return {each.name: composed(folder.partition("/")[0]) for each, folder in pairs if folder}


class UtteranceLabels(Labels):
    """An `--utterance-labels` source: `folders`, or a file."""

    def __init__(
        self, source: str, classes: list[str] | None, recordings: Sequence[Recording], ignored: Sequence[str]
    ) -> None:
        if source == FOLDERS:
            found = _by_folder(recordings)
            self._label_of, names = found.get, set(found.values())
        elif Path(source).is_dir():
            raise TnetError(
                f"{source}: this is a folder; to label by folders, give --utterance-labels folders"
            )
        else:
            listed = LabelList(Path(source), recordings)
            self._label_of, names = listed.find, listed.labels()  # type: ignore[assignment]
        if len(names) < 2 and not classes:
            found_only = f"every label is {names.pop()!r:.60}" if names else "there are no labels"
            remedy = (
                "put each class in a folder of its own" if source == FOLDERS else "write 'name label' lines"
            )
            raise TnetError(
                f"--utterance-labels {source}: {found_only}; {remedy}, or list the classes with --like"
            )
        ignored = [*ignored, *(each for each in names if as_label(each) in ignored)]
        super().__init__({each: np.array([each]) for each in names}, classes, ignored=ignored)
        self.source = f"--utterance-labels {source}" if source == FOLDERS else source

    def has(self, name: str) -> bool:
        return bool(self._label_of(name))

    def _number(self, name: str) -> int:
        if not (label := self._label_of(name)):
            raise NoLabelsError("it has no label; give it one, or remove it")
        # A label map has an underscore for each space.
        if (number := self.numbers.get(label, self.numbers.get(as_label(label)))) is None:
            raise TnetError(unknown_label(label, self.classes or []))
        return number

    def check(self, recordings: Sequence[Recording]) -> None:
        """Before any sound is read."""
        problems, unlabelled = [], 0
        for each in recordings:
            try:
                self._number(each.name)
            except TnetError as error:
                problems.append(f"{each.name!r}: {error}")
                unlabelled += isinstance(error, NoLabelsError)
        advice = self.advice(unlabelled, len(problems), len(recordings)) if problems else ""
        refuse_all(self.source, problems, advice, _SHOWN)

    def find(self, name: str, frames: int, group: FrameBatch) -> NDArray[Any]:
        return np.full(frames, self._number(name))
