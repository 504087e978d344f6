"""A network on a device, which runs short utterances in batches and long ones block by block."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.sequence.caches import with_caches
from tnet.components.sequence.whole_utterance import StatisticsPool
from tnet.engine.batching import Batching
from tnet.engine.weights import Weights
from tnet.inference import windows
from tnet.inference.batched import Forwarder, output_frames
from tnet.inference.live import LiveUtterance
from tnet.inference.windows import WindowedUtterance, WindowSize
from tnet.speech.features import is_encoder
from tnet.speech.frames import USUAL_SHIFT, Columns, FrameBatch, Matrix, concatenated, moments, offsets_of
from tnet.speech.stream import Blocks, Part, UtteranceStream, as_batch, head_of, split

_ATTENTION_STEP = 1024  # outputs; each step computes again those that it looks ahead to


class _PooledUtterance:
    """Runs a network that pools over the utterance. Of the rows that reach the pooling, it keeps the sums."""

    def __init__(self, network: Network, weights: Weights, size: WindowSize) -> None:
        pool = [layer.pools for layer in network.layers].index(True)
        self._below = Predictor(network.below(pool), weights).runner(size)
        self._above = Forwarder(Network(network.layers[pool:]), weights)
        self._sums = np.zeros((3, network.layers[pool].input_width))
        self._nothing = np.zeros((0, network.output_width), np.float32)

    def feed(self, features: Matrix) -> Matrix:
        self._sums += moments(self._below.feed(features))
        return self._nothing

    def finish(self) -> Matrix:
        count, *sums = self._sums + moments(self._below.finish())
        self._sums[...] = 0
        if not count.any():
            return self._nothing
        mean, square = sums / count
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        # Two rows stand for all, since they have the same means and deviations.
        rows = np.array([mean - deviation, mean + deviation], np.float32)
        return np.asarray(self._above(rows, offsets_of([2])))


_Runner = LiveUtterance | WindowedUtterance | _PooledUtterance


class Predictor:
    """Maps a stream of features to a stream of a network's outputs, and keeps its plans for the next.

    A long utterance takes bounded memory. It is run exactly if the network's context allows, by its sums if
    the network pools, and otherwise in windows. Only a recogniser, which names its `blank`, and a network
    above an encoder take windows; any other that needs whole utterances gets them.
    """

    def __init__(self, network: Network, weights: Weights, blank: list[int] | None = None) -> None:
        self.network, self.weights, self._blank = network, weights, blank
        self.forwarder = Forwarder(network, weights)
        self._timing, self._batch_frames = network.timing, output_frames(network)
        self._needs_all = with_caches(network).memory is Memory.WHOLE
        trims = any(isinstance(layer, StatisticsPool) and layer.margins for layer in network.layers)
        # An encoder's features were cut into windows already, and are too large to hold.
        self._may_cut = not self._needs_all or blank is not None or (is_encoder(network.audio) and not trims)
        self._idle: dict[WindowSize, _Runner] = {}

    @classmethod
    def on(cls, ops: Ops, network: Network, blank: list[int] | None = None) -> "Predictor":
        """Put a network's weights on a device."""
        network = network.for_inference()
        return cls(network, Weights.frozen(ops, network), blank)

    def _window_size(self, head: FrameBatch) -> WindowSize:
        """Give the size of the windows. Where none are needed, it is that of a block."""
        if self._blank is not None:
            audio = self.network.audio
            shift = head.frame_shift or (audio.frame_shift if audio else USUAL_SHIFT)
            return WindowSize(*(max(1, round(seconds / shift)) for seconds in windows.RECOGNIZER_SECONDS))
        if self._needs_all and self._may_cut:
            return windows.ENCODER_WINDOW
        return WindowSize(self._batch_frames, 0)

    def runner(self, size: WindowSize) -> _Runner:
        """Make what runs one utterance after another, block by block."""
        network, stride = self.network, self._timing.stride
        if self._timing.pools:
            return _PooledUtterance(network, self.weights, size)
        if self._needs_all:
            return WindowedUtterance(
                lambda rows: self.forwarder(rows, offsets_of([len(rows)])),
                network.output_width,
                size,
                step=stride,
                stride=stride,
                blank=self._blank,
            )
        batching = Batching.for_inference(network, offsets_of([size.frames]), self.weights.ops)
        step = _ATTENTION_STEP if network.memory is Memory.WHOLE else batching.shape[1]
        return LiveUtterance(network, self.weights, step, fills_steps=True)

    def _with_outputs(self, batch: FrameBatch, outputs: Matrix) -> FrameBatch:
        """Put outputs in place of the features. Targets stay, so bottleneck features can be trained on."""
        columns = {name: column for name, column in batch.columns.items() if name != "features"}
        offsets, shift = batch.offsets, batch.frame_shift and batch.frame_shift * self._timing.stride
        if self._timing.thins:
            kept = self._timing.kept(offsets)
            columns = {name: column[kept] for name, column in columns.items()}
            offsets = np.searchsorted(kept, offsets)
        columns = {"features": outputs} | columns
        return replace(
            batch, columns=columns, offsets=offsets, frame_shift=shift, audio=None, htk_processing=None
        )

    def _output_blocks(self, blocks: Blocks) -> Iterator[Columns]:
        """Run a long utterance. Outputs lag by their right context, so the other columns wait for them."""
        size = self._window_size(blocks.head)
        runner = self._idle.pop(size, None) or self.runner(size)
        waiting: Columns = {}

        def joined(outputs: Matrix) -> Iterator[Columns]:
            count = len(outputs)
            if count:
                yield {"features": outputs} | {name: column[:count] for name, column in waiting.items()}
                waiting.update({name: column[count:] for name, column in waiting.items()})

        for first, block in blocks.numbered():
            for name in (name for name in block if name != "features"):
                kept = block[name][self._timing.kept(offsets_of([len(block[name])]), first)]
                waiting[name] = np.concatenate([waiting.get(name, kept[:0]), kept])
            yield from joined(runner.feed(block["features"]))
        yield from joined(runner.finish())
        self._idle[size] = runner  # one that an error stopped would bring its state to the next utterance

    def _parts(self, stream: UtteranceStream) -> Iterator[Part]:
        """Give batches, and alone each utterance that is longer than a window."""
        for part in stream.batched():
            longest = self._window_size(head_of(part)).frames
            is_short = isinstance(part, FrameBatch) and np.diff(part.offsets).max() <= longest
            yield from split(part, max(longest, self._batch_frames) if is_short else longest)

    def _outputs(self, stream: UtteranceStream, whole: bool) -> Iterator[Part]:
        for part in self._parts(stream):
            if isinstance(part, FrameBatch) or whole:
                batch = part if isinstance(part, FrameBatch) else as_batch([part])
                yield self._with_outputs(batch, self.forwarder(batch.features, batch.offsets))
                continue
            utterance, blocks = part
            empty = blocks.head.holding([utterance], concatenated([], blocks.width), [0])
            head = self._with_outputs(empty, np.zeros((0, self.network.output_width), np.float32))
            length = None if blocks.length is None else int(self._timing.outputs(np.array(blocks.length)))
            columns = self._output_blocks(blocks)
            yield utterance, Blocks(head, columns, length)
            deque(columns, maxlen=0)  # a reader must reach the end of one utterance before the next

    def __call__(self, stream: UtteranceStream, whole: bool = False) -> UtteranceStream:
        """Give each utterance's outputs. With `whole`, no utterance is run in pieces."""
        return UtteranceStream(self._outputs(stream, whole or not self._may_cut))
