"""A corpus as the aligner takes it: each utterance's words and cepstra."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.progress import progress_bar
from tnet.base.spill import Spill
from tnet.corpus.extractor import FeatureExtractor, lowest_rate
from tnet.engine.hmm.observations import Cepstra, Sums, aligner_settings, cepstra_of
from tnet.speech.features import AudioSettings
from tnet.speech.text import Orthography, Word, words
from tnet.speech.types import Corpus, Utterance


@dataclass(frozen=True, slots=True)
class PreparedUtterance:
    utterance: Utterance
    frames: int
    is_silent: bool  # digital silence, in which every frame is the same
    key: int  # of its cepstra on disk


class PreparedCorpus:
    """The utterances to align. `read` computes their cepstra, which wait on disk.

    The features are an aligner's `settings`, or without those the best that all recordings allow.
    """

    def __init__(self, corpus: Corpus, settings: AudioSettings | None) -> None:
        rate = lowest_rate(corpus.utterances)
        self.corpus, self.settings = corpus, settings or aligner_settings(rate)
        if rate < self.settings.sample_frequency:
            source = next(
                utterance.audio.source for utterance in corpus if utterance.audio.sample_rate == rate
            )
            raise TnetError(
                f"{source}: this sound has {rate} Hz, but the aligner needs "
                f"{self.settings.sample_frequency} Hz; leave out --model to train on these recordings"
            )
        self._orthography = Orthography.of(utterance.text or "" for utterance in corpus)
        self.vocabulary = Counter(word.spelling for utterance in corpus for word in self.words(utterance))
        if not self.vocabulary:
            raise TnetError(
                f"{corpus.name}: every transcript is empty; check them, or give others with --text"
            )
        self.items: list[PreparedUtterance] = []
        self.speaker_sums = defaultdict[str | None, Any](float)
        self._cepstra = Spill[int, Cepstra]()

    def read(self) -> str:
        """Read the audio, and give a digest of all that decides the alignment."""
        digest, stream = hashlib.sha256(), FeatureExtractor(self.settings)(self.corpus.utterances)
        for key, (utterance, blocks) in enumerate(progress_bar(stream, "reading", total=len(self.corpus))):
            energies = blocks.whole()["features"]
            self._cepstra[key] = cepstra = cepstra_of(energies)
            is_silent = bool(len(energies) and np.ptp(energies) == 0)
            self.speaker_sums[utterance.speaker] += 0 * cepstra.sums if is_silent else cepstra.sums
            self.items.append(PreparedUtterance(utterance, len(energies), is_silent, key))
            digest.update(
                repr((utterance.id, utterance.speaker or "", utterance.text)).encode() + energies.tobytes()
            )
        if all(item.is_silent for item in self.items):
            channel = self.items[0].utterance.channel
            raise TnetError(
                f"{self.corpus.name}: channel {channel} is always silent; choose another with --channel"
                if channel
                else f"{self.corpus.name}: every recording is silent; check how they were made"
            )
        return digest.hexdigest()

    def words(self, utterance: Utterance) -> list[Word]:
        return words(utterance.text or "", self._orthography)

    def cepstra(self, item: PreparedUtterance) -> tuple[Cepstra, Sums]:
        """Give an utterance's cepstra, and the sums of its speaker's."""
        return self._cepstra[item.key], self.speaker_sums[item.utterance.speaker]
