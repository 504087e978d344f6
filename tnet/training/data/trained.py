"""Remembers what a run has trained on, so that one which goes on from it validates on other data."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.text import read_text
from tnet.training.data.dataset import Dataset

FILE_NAME = "trained.json"


@dataclass(frozen=True)
class Trained:
    """The names of the speakers and utterances that a network has learnt from."""

    speakers: frozenset[str] = frozenset()
    utterances: frozenset[str] = frozenset()

    @classmethod
    def of(cls, dataset: Dataset) -> "Trained":
        return cls(
            frozenset(dataset.listed("speakers", gaps=True)) - {""}, frozenset(dataset.listed("names"))
        )

    @classmethod
    def beside(cls, networks: Iterable[Path]) -> "Trained":
        """Read what the runs in the folders of some network files have trained on."""
        found = cls()
        for path in filter(Path.is_file, (network.parent / FILE_NAME for network in networks)):
            try:
                found |= cls(**{key: frozenset(names) for key, names in json.loads(read_text(path)).items()})
            except (ValueError, TypeError, AttributeError):
                raise TnetError(f"{path}: this is not as a run wrote it; restore it, or remove it") from None
        return found

    def __or__(self, other: "Trained") -> "Trained":
        return Trained(self.speakers | other.speakers, self.utterances | other.utterances)

    def as_json(self) -> str:
        return json.dumps({key: sorted(names) for key, names in vars(self).items()}, indent=0) + "\n"

    def covers(self, dataset: Dataset, by_speaker: bool) -> NDArray[np.bool_]:
        """Tell for each utterance whether it has been learnt from, or `by_speaker` any of its speaker's."""
        if not self.utterances:
            return np.zeros(len(dataset.places), bool)
        speakers = self.speakers if by_speaker else ()
        pairs = zip(dataset.listed("names"), dataset.listed("speakers", gaps=True), strict=True)
        return np.array([name in self.utterances or speaker in speakers for name, speaker in pairs])


NOTHING = Trained()
