"""Computing features from audio: on all cores, each recording decoded once, and normalised."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from multiprocessing import current_process
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.base.limits import thread_count
from tnet.base.memory import reuse_freed_memory
from tnet.base.processes import process_pool
from tnet.base.spill import Spill
from tnet.corpus.samples import mono_samples, sample_span
from tnet.corpus.speakers import with_default_speakers
from tnet.corpus.survey import (
    by_source,
    check_channel,
    check_headers,
    opened,
    refuse_unreadable,
    sample_rates,
)
from tnet.formats.audio.pcm import seekable
from tnet.speech import filterbank
from tnet.speech.audio import AudioHeader, AudioReader, AudioSource
from tnet.speech.features import AudioSettings, FeatureSettings
from tnet.speech.frames import Columns, FrameBatch, Matrix, moments, no_frames, offsets_of, runs
from tnet.speech.stream import Blocks, Pair, UtteranceStream
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

_SHOWN = 20
_HELD_VALUES = 1 << 22  # of one recording's segments; the later ones wait on disk
#: So many pay for the start of worker processes. More than some of those would only wait for the writer.
MANY_SOURCES, _MOST_PROCESSES = 1000, 8
_RUN_SECONDS = 200  # of sound that a worker process takes at a time
_LEAST_VARIANCE = 1e-6  # digital silence has none


_Shared = dict[int, Utterance]  # the utterances of one source, under their places


def _source_of(shared: _Shared) -> AudioSource:
    return next(iter(shared.values())).audio.source


def _short_runs(sources: list[_Shared]) -> Iterator[list[_Shared]]:
    """Group neighbouring short files. Any other source is a run of its own."""

    def seconds(shared: _Shared) -> int:
        source = _source_of(shared)
        duration = source.known_header.duration if source.file and source.known_header else None
        return _RUN_SECONDS + 1 if duration is None else math.ceil(duration)

    return (sources[first:end] for first, end in runs(offsets_of(list(map(seconds, sources))), _RUN_SECONDS))


def lowest_rate(utterances: Sequence[Utterance]) -> int:
    """Give the lowest sample rate. Every header is read, so bad files show before the long work."""
    return min(sample_rates(utterances))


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

    def check_rate(self, rate: int) -> None:
        """Refuse upsampling. It leaves the highest bins empty, which a network takes for another sound."""
        settings = self.settings
        if isinstance(settings, AudioSettings) and rate < 2 * settings.highest_frequency:
            raise TnetError(
                f"sound at {rate} Hz lacks the frequencies up to "
                f"{settings.highest_frequency:g} Hz that the features cover; record at "
                f"{settings.sample_frequency} Hz or more, or train on an archive "
                f"packed with --features {settings.kind},sample-frequency={rate}"
            )

    def check(self, utterances: Sequence[Utterance]) -> None:
        """Name all recordings with bad headers at once, or all of the lowest rate if that is too low."""
        check_headers(utterances)
        sources = (utterance.audio.source for utterance in utterances)
        rates = {source: source.known_header.sample_rate for source in sources if source.known_header}
        lowest = min(rates.values(), default=self.settings.sample_frequency)
        narrow = [str(source) for source, rate in rates.items() if rate == lowest]
        more = f" and {len(narrow) - _SHOWN} more" if len(narrow) > _SHOWN else ""
        with located(", ".join(narrow[:_SHOWN]) + more):
            self.check_rate(lowest)

    def _read(self, reader: AudioReader, utterance: Utterance, cut: bool) -> Iterator[Matrix]:
        """Compute an utterance's filterbanks, or for an encoder read its samples."""
        settings = self.settings
        check_channel(utterance, reader.header.channels)
        self.check_rate(reader.header.sample_rate)
        with located(f"utterance {utterance.id!r}") if cut else nullcontext():
            span = sample_span(reader, utterance.start, utterance.end) if cut else None
            samples = mono_samples(reader, settings.sample_frequency, utterance.source_channel, span)
            if isinstance(settings, AudioSettings):
                yield from filterbank.feature_blocks(samples, settings)
            else:
                yield from (block[:, None] for block in samples)

    def _read_live(self, utterance: Utterance) -> Iterator[Matrix]:
        with opened(utterance.audio) as reader:
            yield from self._read(reader, utterance, False)

    def _read_source(self, shared: _Shared, head: FrameBatch) -> dict[int, Blocks]:
        group = list(shared.values())
        cut = len(group) > 1 or group[0].is_segment
        if group[0].audio.source.is_live and not cut:  # whose blocks are made as they are asked for
            return dict.fromkeys(shared, Blocks.of(head, self._read_live(group[0])))
        with opened(group[0].audio) as whole, seekable(whole) if cut else nullcontext(whole) as reader:
            found, spill, room = dict[int, Blocks](), Spill[int, Columns](), _HELD_VALUES
            for index, utterance in shared.items():
                found[index] = blocks = Blocks.of(head, self._read(reader, utterance, cut)).held()
                if room < 0 and blocks.in_memory:
                    spill[index] = blocks.whole()
                    blocks.columns = map(spill.__getitem__, [index])
                room -= blocks.count() * blocks.width
            return found

    def _read_short(self, run: list[_Shared]) -> list[tuple[AudioHeader, list[Matrix]]]:
        """Compute the features of short sources in a worker process. Reading may correct their headers."""
        head = no_frames("", self.settings.width)
        reuse_freed_memory()
        features = [
            [blocks.whole()["features"] for blocks in self._read_source(shared, head).values()]
            for shared in run
        ]
        return [(_source_of(shared).header(), own) for shared, own in zip(run, features, strict=True)]

    def _read_run(
        self, run: list[_Shared], head: FrameBatch, workers: Executor | None
    ) -> Iterable[dict[int, Blocks]]:
        if not workers or len(run) == 1:
            return [self._read_source(shared, head) for shared in run]
        try:
            results = workers.submit(self._read_short, run).result()
        except (TnetError, BrokenExecutor):  # whoever takes them one by one learns which is bad
            return (self._read_source(shared, head) for shared in run)
        found = []
        for shared, (header, features) in zip(run, results, strict=True):
            _source_of(shared).known_header = header
            blocks = (Blocks(head, [{"features": own}], len(own)) for own in features)
            found.append(dict(zip(shared, blocks, strict=True)))
        return found

    def _read_all(self, utterances: Sequence[Utterance], head: FrameBatch) -> Iterator[dict[int, Blocks]]:
        """Read the sources on all cores, which stay only a few ahead of whoever takes the results."""
        sources = by_source(utterances)
        if len(sources) == 1:
            yield self._read_source(sources[0], head)
            return
        # An encoder is far slower than one reader, and samples take much room while they wait.
        cores, lead = (1, 1) if self.encode else (thread_count(), 4)
        is_many = cores > 1 and len(sources) >= MANY_SOURCES and not current_process().daemon
        with process_pool(min(cores, _MOST_PROCESSES), __name__) if is_many else nullcontext() as workers:
            self.check(utterances)
            reuse_freed_memory()
            grouped = _short_runs(sources) if workers else ([shared] for shared in sources)
            pool, done = ThreadPoolExecutor(cores * (2 if workers else 1)), 0
            futures = (pool.submit(self._read_run, run, head, workers) for run in grouped)
            try:
                started = deque(islice(futures, lead * cores))
                while started:
                    for found in started.popleft().result():
                        yield found
                        done += 1
                    started.extend(islice(futures, 1))
            except TnetError:
                pool.shutdown(cancel_futures=True)
                remaining = [utterance for shared in sources[done + 1 :] for utterance in shared.values()]
                refuse_unreadable(list(sources[done].values()), remaining, len(utterances))
                raise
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
                blocks = ready.pop(turn) if turn in ready else Blocks(head, iter([waiting[turn]])).held()
                yield utterances[turn], blocks if blocks.length is None else blocks.held()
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

    def pairs() -> Iterator[Pair]:
        log.info("features: %s", settings)
        yield from extractor(utterances, corpus.name)
        recordings = {utterance.audio.id: utterance.audio for utterance in utterances}
        if others := sum(audio.sample_rate != settings.sample_frequency for audio in recordings.values()):
            log.info("%d recording(s) were resampled to %d Hz", others, settings.sample_frequency)
        whole = {utterance.audio.id for utterance in utterances if not utterance.source_channel}
        if mixed := sum(recordings[name].channels > 1 for name in whole):
            log.info("%d recording(s) are the mean of several channels; --channel N takes one", mixed)

    return UtteranceStream(pairs())
