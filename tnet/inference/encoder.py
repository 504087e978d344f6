"""Features from a pretrained encoder: its convolutions on each recording, then its transformer in batches."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tnet.backends.ops import Ops
from tnet.components.pretrained import StridedConv
from tnet.corpus.extractor import FeatureExtractor
from tnet.corpus.samples import FULL_SCALE
from tnet.engine.batching import power_of_two
from tnet.engine.weights import Weights
from tnet.formats.pretrained.files import files_of
from tnet.formats.pretrained.wav2vec2 import (
    GROUP_EPSILON,
    SAMPLE_EPSILON,
    Encoder,
    GroupNorm,
    read_encoder,
    reopen_encoder,
)
from tnet.inference import windows
from tnet.inference.batched import Forwarder
from tnet.speech.features import AudioSettings, EncoderChoice, EncoderSettings
from tnet.speech.frames import Matrix, no_frames, offsets_of
from tnet.speech.stream import Blocks, Pair
from tnet.speech.types import Utterance

_BATCHED_FRAMES = 1 << 14  # are sorted into batches together, so that utterances of like length meet
_CPU_ROWS = 64  # of samples, whose buffers still fit in the cache
_CPU_FRAMES = 384  # in a batch; with more, padding to the longest would cost more than the products gain


class EncoderRunner:
    """Maps a stream of samples, each a row of width 1, to a stream of an encoder's features."""

    def __init__(self, ops: Ops, encoder: Encoder) -> None:
        first, network = encoder.convolutions.layers[0], encoder.network
        assert isinstance(first, StridedConv)
        self._encoder, self.settings = encoder, encoder.settings
        self._weights = Weights.frozen(ops, encoder.convolutions, but=[first.weights])
        self._convolutions = Forwarder(encoder.convolutions, self._weights)
        self._transformer = Forwarder(network, Weights.frozen(ops, network))
        self._on_cpu = ops.shares_host_memory
        self._rows = _CPU_ROWS if self._on_cpu else windows.ENCODER_WINDOW.frames
        self._first, self._filters = first, first.weights.value.astype(np.float64)

    def _frames(self, samples: int) -> int:
        return max(0, (samples - self.settings.window_samples) // self.settings.shift_samples + 1)

    def _fold(self, norm: GroupNorm, samples: Matrix) -> None:
        """Put an utterance's group normalisation into the first convolution.

        That is linear, so the moments of its outputs follow from those of its few inputs.
        """
        first, filters = self._first, self._filters
        taps = sliding_window_view(samples, first.size)[:: first.hop].T
        taps = taps.astype(np.float64, order="C")
        mean = taps.mean(axis=1)
        taps -= mean[:, None]
        covariance = np.einsum("it,jt->ij", taps, taps) / taps.shape[1]
        scale = norm.gain / np.sqrt(((filters @ covariance) * filters).sum(axis=1) + GROUP_EPSILON)
        first.weights.value[...] = filters * scale[:, None]
        first.bias.value[...] = norm.bias - filters @ mean * scale
        self._weights.push(first.parameters.values())

    def _convolve(self, column: Matrix) -> Callable[[], Matrix]:
        """Start the convolutions of one recording. The function that comes back waits for them."""
        encoder, frames = self._encoder, self._frames(len(column))
        samples = column.ravel() / np.float32(FULL_SCALE)
        if not frames:
            return lambda: np.zeros((0, encoder.network.input_width), np.float32)
        if encoder.normalizes_samples:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + SAMPLE_EPSILON)
        if encoder.group_norm:
            self._fold(encoder.group_norm, samples)
        shift = self.settings.shift_samples
        rows = np.pad(samples, (0, -len(samples) % shift)).reshape(-1, shift)
        ahead = (self.settings.window_samples - 1) // shift  # further rows that a frame reads
        step = max(1, self._rows - ahead)
        parts = (rows[first : first + step + ahead] for first in range(0, frames, step))
        outputs = [self._convolutions.start(part, offsets_of([len(part)])) for part in parts]
        return lambda: np.concatenate([finish()[:step] for finish in outputs])[:frames]

    def _transformed(self, utterances: list[Matrix]) -> list[Matrix]:
        waiting = sorted(range(len(utterances)), key=lambda index: -len(utterances[index]))
        found: dict[int, Matrix] = {}
        while count := len(waiting):
            if self._on_cpu:  # a batch has a power of two of chunks, and an empty one costs as much as any
                fitting = _CPU_FRAMES // max(1, len(utterances[waiting[0]]))
                count = power_of_two(min(count, max(1, fitting)) + 1) // 2
            taken, waiting = waiting[:count], waiting[count:]
            offsets = offsets_of([len(utterances[index]) for index in taken])
            outputs = self._transformer(np.concatenate([utterances[index] for index in taken]), offsets)
            found.update(zip(taken, np.split(outputs, offsets[1:-1]), strict=True))
        return [found[index] for index in range(len(utterances))]

    def _in_windows(self, recording: Blocks) -> Iterator[Matrix]:
        def run(samples: Matrix) -> Matrix:
            return self._transformed([self._convolve(samples)()])[0]

        settings = self.settings
        live = windows.WindowedUtterance(
            run, settings.width, windows.ENCODER_WINDOW, settings.shift_samples, settings.window_samples
        )
        yield from filter(len, map(live.feed, recording))
        yield live.finish()

    def __call__(self, stream: Iterable[Pair]) -> Iterator[Pair]:
        head = no_frames("the encoder", self.settings.width, self.settings)
        waiting: list[tuple[Utterance, int, Callable[[], Matrix]]] = []

        def batch() -> Iterator[Pair]:
            outputs = self._transformed([convolved() for _, _, convolved in waiting])
            for (utterance, _, _), features in zip(waiting, outputs, strict=True):
                yield utterance, Blocks(head, [{"features": features}], len(features))
            waiting.clear()

        for utterance, samples in stream:
            frames = self._frames(samples.count())
            if frames > windows.ENCODER_WINDOW.frames:
                yield from batch()
                yield utterance, Blocks.of(head, self._in_windows(samples), frames)
                continue
            waiting.append((utterance, frames, self._convolve(samples.whole()["features"])))
            if sum(length for _, length, _ in waiting) >= _BATCHED_FRAMES:
                yield from batch()
        yield from batch()


def open_extractor(ops: Ops, chosen: AudioSettings | EncoderChoice) -> FeatureExtractor:
    """Make the extractor for any feature settings. Only an encoder uses the device."""
    if isinstance(chosen, AudioSettings):
        return FeatureExtractor(chosen)
    encoder = reopen_encoder(chosen) if isinstance(chosen, EncoderSettings) else read_encoder(chosen)
    return FeatureExtractor(encoder.settings, EncoderRunner(ops, encoder), files_of(encoder.settings.model))
