"""A corpus as the aligner takes it: each utterance's words and cepstra."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tnet.alignment.cepstra import Norm, Sums, cepstra_of
from tnet.base.spill import Spill
from tnet.corpus.extractor import features_of
from tnet.corpus.recordings import Recording
from tnet.engine.hmm.search import Matrix
from tnet.speech.features import AudioSettings
from tnet.speech.text import Word, words


class Speech:
    """The cepstra wait on disk, so a corpus may be of any size. A text is None where there is none."""

    def __init__(
        self, recordings: Sequence[Recording], texts: Sequence[str | None], settings: AudioSettings
    ) -> None:
        self.recordings, self.texts, self.settings = recordings, texts, settings
        self._cepstra, self._sums = Spill[int, Matrix](), list[Sums]()
        self._speakers: dict[str, Any] = defaultdict(float)
        self.frames: list[int] = []
        digest = hashlib.sha256()
        features = tqdm(features_of(recordings, settings), "reading", len(texts), leave=False, disable=None)
        for index, (each, energies) in enumerate(zip(recordings, features, strict=True)):
            self._cepstra[index], sums = cepstra_of(energies)
            self._sums.append(sums)
            self._speakers[each.speaker] += sums
            self.frames.append(len(energies))
            digest.update(repr((each.name, each.speaker, texts[index])).encode() + energies.tobytes())
        self.digest, self.sums = digest.hexdigest(), np.sum(self._sums, 0)

    def words(self, index: int) -> list[Word]:
        return words(self.texts[index] or "")

    def seconds(self, index: int) -> float:
        """Rounded down to what a TextGrid holds. Where no header tells it, the frames do."""
        least = max(0, self.frames[index] - 0.5) * self.settings.seconds_a_frame
        return int((self.recordings[index].seconds or least) * 1e6 + 1e-4) / 1e6

    def observations(self, index: int, norm: Norm) -> Matrix:
        speaker = self._speakers[self.recordings[index].speaker]
        return norm.observations(self._cepstra[index], self._sums[index], speaker)
