"""Features from a pretrained encoder: its front end on each recording, then its transformer in batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from tnet.backends.arguments import CpuPrecision
from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.components.pretrained import Positions
from tnet.corpus.extractor import FeatureExtractor
from tnet.engine.weights import Weights
from tnet.formats.pretrained.encoders import read_encoder, reopen_encoder
from tnet.formats.pretrained.files import files_of
from tnet.formats.pretrained.reader import Convolutions, Encoder
from tnet.inference import windows
from tnet.inference.batched import Forwarder
from tnet.inference.convolutions import ConvolutionRunner
from tnet.speech.features import AudioSettings, EncoderChoice, EncoderSettings
from tnet.speech.frames import Matrix, no_frames, offsets_of
from tnet.speech.stream import Blocks, Pair
from tnet.speech.types import Utterance

_BATCHED_FRAMES = 1 << 14  # are sorted into batches together, so that utterances of like length meet


def _window_of(network: Network) -> windows.WindowSize:
    """Give the usual window, or a shorter one for a model that has positions for fewer frames."""
    usual = windows.ENCODER_WINDOW
    frames = min([usual.frames, *(layer.frames for layer in network.layers if isinstance(layer, Positions))])
    return windows.WindowSize(frames, usual.margin * frames // usual.frames)


class EncoderRunner:
    """Maps a stream of samples, each a row of width 1, to a stream of an encoder's features."""

    def __init__(self, ops: Ops, encoder: Encoder) -> None:
        front_end, network, self.settings = encoder.front_end, encoder.network, encoder.settings
        self._front_end = (
            ConvolutionRunner(ops, front_end) if isinstance(front_end, Convolutions) else front_end
        )
        self._transformer = Forwarder(network, Weights.frozen(ops, network))
        self._window = _window_of(network)

    def _frames(self, samples: int) -> int:
        return max(0, (samples - self.settings.window_samples) // self.settings.shift_samples + 1)

    def _start(self, column: Matrix) -> Callable[[], Matrix]:
        """Start the front end on one recording. The function that comes back waits for its rows."""
        front_end, frames = self._front_end, self._frames(len(column))
        if not frames:
            return lambda: np.zeros((0, self._transformer.network.input_width), np.float32)
        if isinstance(front_end, ConvolutionRunner):
            return front_end.start(column.ravel(), frames)
        return partial(front_end, column.ravel())

    def _transformed(self, utterances: list[Matrix]) -> list[Matrix]:
        if not utterances:
            return []
        offsets = offsets_of(list(map(len, utterances)))
        return np.split(self._transformer(np.concatenate(utterances), offsets), offsets[1:-1])

    def _in_windows(self, recording: Blocks) -> Iterator[Matrix]:
        def run(samples: Matrix) -> Matrix:
            return self._transformed([self._start(samples)()])[0]

        settings = self.settings
        live = windows.WindowedUtterance(
            run, settings.width, self._window, settings.shift_samples, settings.window_samples
        )
        yield from filter(len, map(live.feed, recording))
        yield live.finish()

    def __call__(self, stream: Iterable[Pair]) -> Iterator[Pair]:
        head = no_frames("the encoder", self.settings.width, self.settings)
        waiting: list[tuple[Utterance, int, Callable[[], Matrix]]] = []

        def batch() -> Iterator[Pair]:
            outputs = self._transformed([rows() for _, _, rows in waiting])
            for (utterance, _, _), features in zip(waiting, outputs, strict=True):
                yield utterance, Blocks(head, [{"features": features}], len(features))
            waiting.clear()

        for utterance, samples in stream:
            frames = self._frames(samples.count())
            if frames > self._window.frames:
                yield from batch()
                yield utterance, Blocks.of(head, self._in_windows(samples), frames)
                continue
            waiting.append((utterance, frames, self._start(samples.whole()["features"])))
            if sum(length for _, length, _ in waiting) >= _BATCHED_FRAMES:
                yield from batch()
        yield from batch()


def precision_for(features: AudioSettings | EncoderChoice | None) -> CpuPrecision:
    """Give the CPU's default precision for computing these features, and for running a network on them."""
    return "int8" if isinstance(features, EncoderChoice) else "fp32"


def open_extractor(ops: Ops, chosen: AudioSettings | EncoderChoice) -> FeatureExtractor:
    """Make the extractor for any feature settings. Only an encoder uses the device."""
    if isinstance(chosen, AudioSettings):
        return FeatureExtractor(chosen)
    encoder = reopen_encoder(chosen) if isinstance(chosen, EncoderSettings) else read_encoder(chosen)
    return FeatureExtractor(encoder.settings, EncoderRunner(ops, encoder), files_of(encoder.settings.model))
