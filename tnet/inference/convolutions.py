"""Running the convolutions of wav2vec 2.0 or HuBERT over a recording's samples."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tnet.backends.ops import Ops
from tnet.components.pretrained import StridedConv
from tnet.corpus.samples import FULL_SCALE
from tnet.engine.weights import Weights
from tnet.formats.pretrained.reader import GROUP_EPSILON, SAMPLE_EPSILON, Convolutions, GroupNorm
from tnet.inference import windows
from tnet.inference.batched import Forwarder
from tnet.speech.frames import Matrix, offsets_of

_CPU_ROWS = 64  # of samples, whose buffers still fit in the cache


class ConvolutionRunner:
    """Turns the samples of one recording after another into a row of channels for each frame."""

    def __init__(self, ops: Ops, front_end: Convolutions) -> None:
        first, self._front_end = front_end.network.layers[0], front_end
        assert isinstance(first, StridedConv)
        self._weights = Weights.frozen(ops, front_end.network, but=[first.weights])
        self._forwarder = Forwarder(front_end.network, self._weights)
        self._rows = _CPU_ROWS if ops.shares_host_memory else windows.ENCODER_WINDOW.frames
        self._first, self._filters = first, first.weights.value.astype(np.float64)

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

    def start(self, samples: Matrix, frames: int) -> Callable[[], Matrix]:
        """Start on samples that fill so many frames. The function that comes back waits for the rows."""
        front_end, samples = self._front_end, samples / np.float32(FULL_SCALE)
        if front_end.normalizes_samples:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + SAMPLE_EPSILON)
        if front_end.group_norm:
            self._fold(front_end.group_norm, samples)
        shift = front_end.shift_samples
        rows = np.pad(samples, (0, -len(samples) % shift)).reshape(-1, shift)
        ahead = (front_end.window_samples - 1) // shift  # further rows that a frame reads
        step = max(1, self._rows - ahead)
        parts = (rows[first : first + step + ahead] for first in range(0, frames, step))
        outputs = [self._forwarder.start(part, offsets_of([len(part)])) for part in parts]
        return lambda: np.concatenate([finish()[:step] for finish in outputs])[:frames]
