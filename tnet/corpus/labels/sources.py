"""What every source of labels does, and the sources that have a label for each frame already."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.corpus.names import NameIndex
from tnet.formats.annotations.columns import NoLabelsError
from tnet.formats.kaldi.labels import Posterior
from tnet.speech.frames import FrameBatch
from tnet.speech.text import composed
from tnet.speech.types import Utterance

#: Class numbers or names for each frame, dense targets, or Kaldi's posteriors.
FrameLabels = NDArray[Any] | Posterior


class LabelSource(ABC):
    name: object  # for messages
    files: Sequence[Path] = ()
    gaps: str | None = None  # the class of the frames between the labels

    @abstractmethod
    def class_names(self) -> set[str]:
        """Give the names in the whole source, so that archives of its parts get the same classes."""

    @abstractmethod
    def has(self, utterance: Utterance) -> bool:
        """Whether the utterance has labels. Wrong ones count, so that they are refused and not skipped."""

    @abstractmethod
    def frame_labels(
        self, utterance: Utterance, frames: int, head: FrameBatch, ids: Mapping[str, int]
    ) -> FrameLabels:
        """Label the frames of an utterance. `head` says what kind they are, and `ids` numbers the classes."""

    def name_pauses(self, classes: Sequence[str] | None) -> None:  # noqa: B027 (most have no gaps)
        """Choose `gaps` if the user has not. `classes` are the only names to choose from, if they are set."""

    def report(self) -> None:  # noqa: B027 (most have nothing to say)
        """Log what the user should know about the labels that were used."""


def decoded(names: NDArray[Any]) -> NDArray[Any]:
    return np.strings.decode(names, "utf-8", "replace") if names.dtype.kind == "S" else names


class StoredLabels(LabelSource):
    """Arrays by utterance name: those of an .npz, a Kaldi table or a dictionary."""

    def __init__(
        self, name: object, arrays: Mapping[str, FrameLabels], utterances: Sequence[Utterance] = ()
    ) -> None:
        self.name, self._arrays = name, arrays
        self._index = NameIndex(dict.fromkeys(arrays), utterances, "labels", by_recording=False)

    def class_names(self) -> set[str]:
        names = set[str]()
        for labels in self._arrays.values():
            if isinstance(labels, Posterior) or (labels.size and labels.dtype.kind not in "US"):
                break
            names.update(map(composed, decoded(labels).ravel().tolist()))
        return names

    def has(self, utterance: Utterance) -> bool:
        try:
            return bool(self._index.find(utterance))
        except TnetError:
            return True

    def frame_labels(
        self, utterance: Utterance, frames: int, head: FrameBatch, ids: Mapping[str, int]
    ) -> FrameLabels:
        if not (match := self._index.find(utterance)):
            raise NoLabelsError("no labels under this name; add them, or remove the utterance")
        return self._arrays[match.entry]


# Times that run to the end of the audio outlast the frames by the length of an analysis window.
OVERHANG = 3


def length_mismatch(frames: int, labels: int) -> TnetError:
    ratio = max(frames, labels) / max(1, min(frames, labels))
    if not labels:
        cause = "are the labels empty, or their times not in units of 100 ns?"
    elif abs(labels - frames) <= OVERHANG:
        cause = "the ends were probably framed in another way, so trim the longer one"
    elif round(2 * ratio) > 2 and abs(ratio - round(2 * ratio) / 2) < 0.05 * ratio:
        cause = f"the frame periods probably differ, by a factor of {round(2 * ratio) / 2:g}"
    else:
        cause = "are they of another recording, a part of it, or another frame period?"
    return TnetError(f"{frames} frames but {labels} labels; {cause}")
