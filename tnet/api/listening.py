"""Recognising sound while it arrives: from Python, and from standard input."""

import json
import logging
import sys
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tnet.api.arguments import validated
from tnet.api.runtime import Runtime
from tnet.base.errors import TnetError, located
from tnet.base.options import options
from tnet.base.signals import noting_signals
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.sequence.caches import with_caches
from tnet.corpus.extractor import FeatureExtractor
from tnet.corpus.samples import FULL_SCALE, check_level, resampled
from tnet.formats.audio.streams import RawSamples, arriving, open_stream
from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.live import SHORT_STEP, LiveUtterance
from tnet.inference.reporting import Reporter, Result
from tnet.inference.results import lead_of, units_of
from tnet.speech.audio import BLOCK_SAMPLES, Samples, as_samples, checked_rate
from tnet.speech.features import AudioSettings
from tnet.speech.filterbank import feature_blocks
from tnet.speech.frames import Matrix
from tnet.speech.tokenizer import LONG_PAUSE_SECONDS

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.8  # between letters; people hesitate for less within a sentence
_NOTICEABLE = 1.0  # seconds of looking ahead
_TINY = np.finfo(np.float32).tiny


@options
class ListenOptions(SearchOptions):
    """The options of the search, and the seconds of silence that end an utterance."""

    pause: Annotated[float, Field(ge=0.1, le=10)] | None = None


def live_settings(network: Network) -> AudioSettings:
    """Give the feature settings of a recogniser that can listen, and refuse any other network."""
    units_of(network)
    settings = network.audio
    if not settings:
        reason = "does not say how its features are computed from sound"
    elif not isinstance(settings, AudioSettings) or with_caches(network).memory is Memory.WHOLE:
        reason = "needs whole utterances"
    elif settings.normalize != "none":
        reason = f"normalises its features over each {settings.normalize}"
    else:
        return settings
    raise TnetError(
        f"this recogniser {reason}, so it cannot listen live; give it files, or train one with "
        "'tnet-train streaming' on recordings that were packed with the default features"
    )


class Listener:
    """Recognises one stream of sound. Its results do not depend on how the samples are cut."""

    def __init__(self, runtime: Runtime, sample_rate: int, chosen: ListenOptions) -> None:
        self._lock, network = runtime.lock, runtime.network
        with located(runtime.name):
            self._settings, units = live_settings(network), units_of(network)
        self._stride, ahead = network.timing.stride, with_caches(network).timing.right
        if (seconds := ahead * self._settings.frame_shift) > _NOTICEABLE:
            log.warning(
                "warning: this recogniser looks %.1f s ahead, so its words come that late; "
                "'tnet-train streaming' makes a quick one",
                seconds,
            )
        decoder = choose_search(units, chosen)
        decoder.shift = self._settings.frame_shift * self._stride
        pause = chosen.pause or (LONG_PAUSE_SECONDS if units.pieces else _PAUSE_SECONDS)
        self._reporter = Reporter(decoder, units, pause, lead_of(network))
        with self._lock:
            predictor = runtime.predictor(runtime.device, None)
            self._network = LiveUtterance(predictor.network, predictor.weights)
        self.prepare(sample_rate)

    def prepare(self, sample_rate: int) -> None:
        """Expect samples at this rate. The usual steps are run once, so that no word waits for that."""
        self._rate = checked_rate(sample_rate)
        FeatureExtractor(self._settings).check_rate(self._rate)
        self._begin()
        for outputs in range(1, SHORT_STEP + 1):
            self.feed(np.zeros(round(outputs * self._stride * self._settings.frame_shift * self._rate)))
            self.finish()

    def _begin(self) -> None:
        self._raw, self._frames = RawSamples(), 0
        self._blocks = blocks = deque[Samples]()

        def taken() -> Iterator[Samples]:
            while blocks:
                yield blocks.popleft()

        # Each stage gives one block for each that it takes, so it finds none waiting only at the end.
        self._features = feature_blocks(
            resampled(taken(), self._rate, self._settings.sample_frequency), self._settings
        )

    def _results(self, probabilities: Matrix) -> Iterator[Result]:
        return self._reporter.feed(np.log(np.maximum(probabilities, _TINY)))

    def _heard(self, features: Matrix) -> Iterator[Result]:
        self._frames += len(features)
        with self._lock:
            return self._results(self._network.feed(features))

    def feed(self, samples: Any) -> list[Result]:
        """Take the next samples of one channel, and give a result for each change of the text.

        Args:
            samples: An array of floating-point numbers between -1 and 1, or of int16; or the bytes of
                little-endian 16-bit samples.
        """
        is_raw = isinstance(samples, bytes | bytearray)
        sound, results = as_samples(self._raw(samples) if is_raw else samples), list[Result]()
        if sound.shape[1] != 1:
            raise TnetError(f"the samples have {sound.shape[1]} channels; give live audio as one channel")
        if len(sound):
            check_level(sound)
        for first in range(0, len(sound), BLOCK_SAMPLES):
            self._blocks.append(sound[first : first + BLOCK_SAMPLES, 0] * FULL_SCALE)
            results += self._heard(next(self._features))
        return results

    def finish(self) -> list[Result]:
        """End the sound and give the last results. What is fed next begins again at the time 0."""
        results = [result for features in self._features for result in self._heard(features)]
        with self._lock:
            results += self._results(self._network.finish())
        results += self._reporter.finish(self._frames / self._stride)
        self._begin()
        return results


def _show(results: list[Result]) -> None:
    for result in results:
        sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode() + b"\n")
        sys.stdout.buffer.flush()


def listen_to_input(runtime: Runtime, rate: int | None, channel: int | str | None, **options: Any) -> None:
    """Recognise standard input, and print the results as lines of JSON. Ctrl-C ends the sound."""
    chosen, name = validated(ListenOptions, options), "standard input"
    with located(runtime.name):
        likely_rate = rate or live_settings(runtime.network).sample_frequency
    if sys.stdin.isatty():
        raise TnetError(f"{name} is a terminal; pipe sound into it, as in: arecord -f S16_LE -r 16000 | ...")
    listener = Listener(runtime, likely_rate, chosen)  # before any sound is waiting
    with noting_signals() as signals:
        with located(name):
            header, chunks = open_stream(arriving(sys.stdin.fileno(), signals), rate)
            raw = RawSamples(header.channels, channel if isinstance(channel, int) else None)
            if header.sample_rate != likely_rate:
                listener.prepare(header.sample_rate)
        log.info("listening at %d Hz", header.sample_rate)
        for chunk in chunks:
            _show(listener.feed(raw(chunk)))
        _show(listener.finish())
