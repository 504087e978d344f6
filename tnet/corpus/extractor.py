"""Computing features from audio: on all cores, each recording decoded once, and normalised."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.base.limits import thread_count
from tnet.base.spill import Spill
from tnet.corpus.samples import mono_samples, sample_span
from tnet.corpus.speakers import with_default_speakers
from tnet.formats.audio.pcm import seekable
from tnet.formats.audio.sources import AudioCommand
from tnet.speech import filterbank
from tnet.speech.audio import AudioReader, AudioSource
from tnet.speech.features import AudioSettings, FeatureSettings
from tnet.speech.frames import Columns, FrameBatch, Matrix, moments, no_frames
from tnet.speech.stream import Blocks, Pair, UtteranceStream
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

_LEAST_VARIANCE = 1e-6  # digital silence has none


@contextmanager
def _opened(utterances: Sequence[Utterance]) -> Iterator[AudioReader]:
    """Open the source that some utterances share, and check that it has their channels."""
    recording = utterances[0].audio
    with (
        located(recording.origin) if recording.origin else nullcontext(),
        recording.source.opened() as reader,
    ):
        for utterance in utterances:
            if (utterance.source_channel or 0) > reader.header.channels:
                raise TnetError(
                    f"there is no channel {utterance.source_channel} for {utterance.id!r}, as the sound has "
                    f"{reader.header.channels}; choose another with --channel"
                )
        yield reader


def _by_source(utterances: Sequence[Utterance]) -> Iterable[dict[int, Utterance]]:
    """Group the utterances that share a source, under their places in the list."""
    shared: dict[AudioSource, dict[int, Utterance]] = defaultdict(dict)
    for index, utterance in enumerate(utterances):
        shared[utterance.audio.source][index] = utterance
    return shared.values()


def lowest_rate(utterances: Sequence[Utterance]) -> int:
    """Read every file's header, so that a bad one shows before the long work. Only a first command is run."""
    rates = []
    for shared in _by_source(utterances):
        group = list(shared.values())
        if 0 in shared or not isinstance(group[0].audio.source, AudioCommand):
            with _opened(group) as reader:
                rates.append(reader.header.sample_rate)
    return min(rates)


def _normalize(features: Matrix, sums: NDArray[np.float64]) -> Matrix:
    mean, square = sums[1:] / sums[0]
    features -= mean
    features /= np.sqrt(np.maximum(square - mean**2, _LEAST_VARIANCE))
    return features


@dataclass(frozen=True)
class FeatureExtractor:
    """Turns utterances of audio into a stream of their features.

    Filterbanks need only their `settings`. An encoder also has `encode`, which maps a stream of samples, each
    a row of width 1, to a stream of features; and the `files` that it was read from.
    """

    settings: FeatureSettings
    encode: Callable[[Iterable[Pair]], Iterator[Pair]] | None = None
    files: Sequence[Path] = ()

    def _read(self, reader: AudioReader, utterance: Utterance, cut: bool) -> Iterator[Matrix]:
        """Compute an utterance's filterbanks, or for an encoder read its samples."""
        settings, rate = self.settings, reader.header.sample_rate
        # Upsampling would leave the highest bins empty, which a network takes for another sound.
        if isinstance(settings, AudioSettings) and rate < 2 * settings.highest_frequency:
            raise TnetError(
                f"sound at {rate} Hz lacks the frequencies up to "
                f"{settings.highest_frequency:g} Hz that the features cover; record at "
                f"{settings.sample_frequency} Hz or more, or train on an archive "
                f"packed with --features {settings.kind},sample-frequency={rate}"
            )
        with located(f"utterance {utterance.id!r}") if cut else nullcontext():
            span = sample_span(reader, utterance.start, utterance.end) if cut else None
            samples = mono_samples(reader, settings.sample_frequency, utterance.source_channel, span)
            if isinstance(settings, AudioSettings):
                yield from filterbank.feature_blocks(samples, settings)
            else:
                yield from (block[:, None] for block in samples)

    def _read_live(self, utterance: Utterance) -> Iterator[Matrix]:
        with _opened([utterance]) as reader:
            yield from self._read(reader, utterance, False)

    def _read_source(self, shared: dict[int, Utterance], head: FrameBatch) -> dict[int, Blocks]:
        group = list(shared.values())
        cut = len(group) > 1 or group[0].is_segment
        if group[0].audio.source.is_live and not cut:  # whose blocks are made as they are asked for
            return dict.fromkeys(shared, Blocks.of(head, self._read_live(group[0])))
        with _opened(group) as opened, seekable(opened) if cut else nullcontext(opened) as reader:
            return {
                index: Blocks.of(head, self._read(reader, utterance, cut)).held()
                for index, utterance in shared.items()
            }

    def _read_all(self, utterances: Sequence[Utterance], head: FrameBatch) -> Iterator[dict[int, Blocks]]:
        """Read the sources in threads, which stay only a few ahead of whoever takes the results."""
        sources = list(_by_source(utterances))
        if len(sources) == 1:
            yield self._read_source(sources[0], head)
            return
        # An encoder is far slower than one reader, and samples take much room while they wait.
        threads, lead = (1, 1) if self.encode else (thread_count(), 4)
        pool, started = ThreadPoolExecutor(threads), deque[Future[dict[int, Blocks]]]()
        futures = (pool.submit(self._read_source, shared, head) for shared in sources)
        try:
            started.extend(islice(futures, lead * threads))
            while started:
                yield started.popleft().result()
                started.extend(islice(futures, 1))
        finally:
            pool.shutdown(cancel_futures=True)

    def _in_order(self, utterances: Sequence[Utterance], head: FrameBatch) -> Iterator[Pair]:
        """Give the utterances in their order. Those that were read before their turn wait on disk."""
        ready, waiting, turn = dict[int, Blocks](), Spill[int, Columns](), 0
        for found in self._read_all(utterances, head):
            ready |= found
            indices = list(found)
            found.clear()
            while turn in ready or turn in waiting:
                yield (
                    utterances[turn],
                    ready.pop(turn) if turn in ready else Blocks(head, iter([waiting[turn]])).held(),
                )
                turn += 1
            for index in indices:
                if index in ready and ready[index].in_memory:
                    waiting[index] = ready.pop(index).whole()

    def _raw(self, utterances: Sequence[Utterance], name: str) -> Iterator[Pair]:
        head = no_frames(name, self.settings.width, self.settings)
        if not self.encode:
            return self._in_order(utterances, head)
        encoded = self.encode(self._in_order(utterances, no_frames(name, 1)))
        return ((utterance, Blocks(head, blocks.columns, blocks.length)) for utterance, blocks in encoded)

    def _normalized(self, utterances: Sequence[Utterance], name: str) -> Iterator[Pair]:
        totals: dict[str | None, Any] = defaultdict(float)
        if (
            self.settings.normalize == "speaker"
        ):  # a pass of its own, since the features may not fit in memory
            spoken = [
                utterance
                for utterance in utterances
                if utterance.speaker and not utterance.audio.source.is_live
            ]
            for utterance, blocks in self._raw(spoken, name):
                totals[utterance.speaker] += sum(map(moments, blocks))
        for utterance, blocks in self._raw(utterances, name):
            if blocks.length == 0:
                shown = utterance.id if utterance.is_segment else utterance.audio.source
                log.warning("%s: shorter than one frame, so its utterance is empty", shown)
            elif self.settings.normalize != "none" and blocks.held().length:
                sums: Any = (
                    totals[utterance.speaker] if utterance.speaker in totals else sum(map(moments, blocks))
                )
                scaled = Blocks.of(blocks.head, map(partial(_normalize, sums=sums), blocks), blocks.length)
                blocks = scaled.held() if blocks.in_memory else scaled
            yield utterance, blocks

    def __call__(self, utterances: Sequence[Utterance], name: str = "the audio") -> UtteranceStream:
        """Compute the features in the utterances' order. One without a speaker is normalised by itself."""
        return UtteranceStream(self._normalized(utterances, name))


def feature_stream(corpus: Corpus, extractor: FeatureExtractor | None = None) -> UtteranceStream:
    """Give any corpus's utterances with their frames: the stored ones, or those that `extractor` computes.

    HTK's padding is still on them.
    """
    if corpus.features:
        return corpus.features.read()
    if not extractor:
        raise TnetError(f"{corpus.name}: this is audio; make features of it with tnet-pack")
    settings = extractor.settings
    utterances = (with_default_speakers(corpus) if settings.normalize == "speaker" else corpus).utterances
    if (
        len({not utterance.speaker for utterance in utterances}) > 1
    ):  # an archive has speakers for all, or none
        utterances = [replace(utterance, speaker=None) for utterance in utterances]

    def pairs() -> Iterator[Pair]:
        log.info("features: %s", settings)
        yield from extractor(utterances, corpus.name)
        if others := sum(
            utterance.audio.sample_rate != settings.sample_frequency for utterance in utterances
        ):
            log.info("%d recording(s) were resampled to %d Hz", others, settings.sample_frequency)
        if mixed := sum(
            utterance.audio.channels > 1 and not utterance.source_channel for utterance in utterances
        ):
            log.info("%d recording(s) are the mean of several channels; --channel N takes one", mixed)

    return UtteranceStream(pairs())
