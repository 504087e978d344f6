"""A corpus as the aligner takes it: each utterance's words and cepstra."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tnet.alignment.cutting import LONGEST
from tnet.alignment.script import Script
from tnet.base.errors import TnetError
from tnet.base.progress import progress_bar
from tnet.base.spill import Spill
from tnet.corpus.extractor import FeatureExtractor, lowest_rate
from tnet.engine.hmm.observations import Cepstra, Norm, Sums, aligner_settings, cepstra_of, without_drift
from tnet.speech.features import AudioSettings
from tnet.speech.frames import Matrix
from tnet.speech.numbers import check_language
from tnet.speech.text import Orthography, words
from tnet.speech.types import Corpus, Utterance

_CUE_SLACK = 0.6  # seconds
_BLOCK, _CONTEXT = 1 << 15, 8  # frames; the second more than the slopes reach


@dataclass(frozen=True, slots=True)
class PreparedUtterance:
    utterance: Utterance
    frames: int
    is_silent: bool  # digital silence, in which every frame is the same
    key: int  # of its cepstra on disk

    @property
    def seconds(self) -> float:
        """Its length, rounded down to what a TextGrid holds."""
        return int(self.utterance.duration * 1e6 + 1e-4) / 1e6


def with_wider_cues(corpus: Corpus) -> Corpus:
    """Widen subtitles into the gaps between them, since their times are made for reading."""
    cues = defaultdict[Path, list[int]](list)
    for at, utterance in enumerate(corpus):
        if (file := utterance.annotation_file) and file.suffix.lower() in (".srt", ".vtt"):
            cues[file].append(at)
    utterances = list(corpus)
    for places in cues.values():
        own = [utterances[at] for at in places]
        starts, ends = np.array([(cue.start, cue.start + cue.duration) for cue in own]).T
        gaps = np.r_[starts[0], (starts[1:] - ends[:-1]) / 2, own[0].audio.duration - ends[-1]].clip(
            0, _CUE_SLACK
        )
        for at, start, end in zip(places, starts - gaps[:-1], ends + gaps[1:], strict=True):
            utterances[at] = replace(utterances[at], start=float(start), end=float(end))
    return replace(corpus, utterances=utterances) if cues else corpus


def observed(norm: Norm, cepstra: Cepstra, speaker: Sums, frames: slice) -> Matrix:
    """Give the observations of some frames of an utterance."""
    before = min(frames.start, _CONTEXT)
    block = cepstra._replace(values=cepstra.values[frames.start - before : frames.stop + _CONTEXT])
    return norm.observations(block, speaker)[before : before + frames.stop - frames.start]


class PreparedCorpus:
    """The utterances to align. `read` computes their cepstra, which wait on disk.

    The features are an aligner's `settings`, or without those the best that all recordings allow.
    """

    def __init__(self, corpus: Corpus, settings: AudioSettings | None, language: str | None = None) -> None:
        if language is not None:
            check_language(language)
        self.language = language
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
        self.vocabulary = Counter(
            word.spelling for utterance in corpus for word in words(utterance.text or "", self._orthography)
        )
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
            cepstra = cepstra_of(energies)
            self._cepstra[key] = without_drift(cepstra) if len(energies) > LONGEST else cepstra
            is_silent = bool(len(energies) and np.ptp(energies) == 0)
            self.speaker_sums[utterance.speaker] += 0 * cepstra.sums if is_silent else cepstra.sums
            self.items.append(PreparedUtterance(utterance, len(energies), is_silent, key))
            digest.update(repr((utterance.id, utterance.speaker or "", utterance.text)).encode())
            digest.update(energies.ravel().data)
        if all(item.is_silent for item in self.items):
            channel = self.items[0].utterance.channel
            raise TnetError(
                f"{self.corpus.name}: channel {channel} is always silent; choose another with --channel"
                if channel
                else f"{self.corpus.name}: every recording is silent; check how they were made"
            )
        return digest.hexdigest()

    def script(self, utterance: Utterance) -> Script:
        return Script(utterance, self._orthography)

    def progress(self, title: str) -> Any:
        """Make a progress bar that counts the seconds of sound."""
        seconds = sum(item.frames for item in self.items) * self.settings.frame_shift
        layout = "{l_bar}{bar}| {elapsed}<{remaining}"
        return progress_bar(None, title, total=seconds + 1, bar_format=layout)

    def cepstra(self, item: PreparedUtterance) -> tuple[Cepstra, Sums]:
        """Give an utterance's cepstra, and the sums of its speaker's."""
        return self._cepstra[item.key], self.speaker_sums[item.utterance.speaker]

    def observations(self, item: PreparedUtterance, norm: Norm) -> Matrix:
        """Give what an aligner observes of an utterance. It is computed in blocks, to spare memory."""
        cepstra, found = self.cepstra(item), np.empty((item.frames, len(norm.deviations)), np.float32)
        for first in range(0, item.frames, _BLOCK):
            found[first : first + _BLOCK] = observed(norm, *cepstra, slice(first, first + _BLOCK))
        return found
