"""A corpus as the aligner takes it: each utterance's words and cepstra."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.alignment.cepstra import Norm, Sums, cepstra_of
from tnet.base.progress import progress_bar
from tnet.base.spill import Spill
from tnet.corpus.extractor import FeatureExtractor
from tnet.engine.hmm.search import Matrix
from tnet.speech.features import AudioSettings
from tnet.speech.text import Orthography, Word, words
from tnet.speech.types import Utterance


class CorpusCepstra:
    """The utterances' cepstra. They wait on disk, so a corpus may be of any size."""

    def __init__(self, utterances: Sequence[Utterance], settings: AudioSettings) -> None:
        self.utterances, self.settings = utterances, settings
        self._cepstra, self._sums = Spill[int, Matrix](), list[Sums]()
        self._speakers: dict[str | None, Any] = defaultdict(float)
        self.frames: list[int] = []
        self._orthography = Orthography.of(utterance.text or "" for utterance in utterances)
        digest = hashlib.sha256()
        stream = progress_bar(FeatureExtractor(settings)(utterances), "reading", total=len(utterances))
        for index, (utterance, blocks) in enumerate(stream):
            energies = blocks.whole()["features"]
            self._cepstra[index], sums = cepstra_of(energies)
            self._sums.append(sums)
            self._speakers[utterance.speaker] += sums
            self.frames.append(len(energies))
            digest.update(
                repr((utterance.id, utterance.speaker or "", utterance.text)).encode() + energies.tobytes()
            )
        self.digest, self.sums = digest.hexdigest(), np.sum(self._sums, 0)

    def words(self, index: int) -> list[Word]:
        return words(self.utterances[index].text or "", self._orthography)

    def seconds(self, index: int) -> float:
        """Give an utterance's length, rounded down to what a TextGrid holds."""
        return int(self.utterances[index].duration * 1e6 + 1e-4) / 1e6

    def observations(self, index: int, norm: Norm) -> Matrix:
        speaker = self._speakers[self.utterances[index].speaker]
        return norm.observations(self._cepstra[index], self._sums[index], speaker)
