"""Running a network over a stream of utterances: short ones in batches, and long ones block by block."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.sequence.whole_utterance import StatisticsPool
from tnet.components.softmax import LogSoftmax
from tnet.components.timing import Timing
from tnet.corpus.labelled import check_features
from tnet.engine.weights import Weights
from tnet.inference import windows
from tnet.inference.batched import Forwarder, output_frames
from tnet.inference.live import LiveRunner, live_runner
from tnet.speech.features import check_same, is_encoder
from tnet.speech.frames import Columns, FrameBatch, Matrix, concatenated, offsets_of
from tnet.speech.stream import Blocks, Part, UtteranceStream, as_batch, split

log = logging.getLogger(__name__)

_FLOOR = 1e-20
# As in Kaldi, a class with a prior below 1e-10 gets a score that no decoder will choose.
_RAREST, _DISABLED = 1e-10, float(np.finfo(np.float32).max) ** 0.5


def checked_for(network: Network, batch: FrameBatch) -> FrameBatch:
    """Refuse features that the network was not made for."""
    with located(batch.source):
        check_same(batch.audio, network.audio, "the network")
    check_features(batch, network)
    return batch


def _with_outputs(batch: FrameBatch, outputs: Matrix, timing: Timing) -> FrameBatch:
    """Put outputs in place of the features. Targets stay, so bottleneck features can be trained on."""
    columns, offsets = (
        {name: column for name, column in batch.columns.items() if name != "features"},
        batch.offsets,
    )
    if timing.thins:
        kept = timing.kept(offsets)
        columns, offsets = (
            {name: column[kept] for name, column in columns.items()},
            np.searchsorted(kept, offsets),
        )
    shift = batch.frame_shift and batch.frame_shift * timing.stride
    return replace(
        batch,
        columns={"features": outputs} | columns,
        offsets=offsets,
        frame_shift=shift,
        audio=None,
        htk_processing=None,
    )


def _output_blocks(runner: LiveRunner, blocks: Blocks, timing: Timing) -> Iterator[Columns]:
    """Run a long utterance. Outputs lag by their right context, so the other columns wait for them."""
    waiting: Columns = {}

    def joined(outputs: Matrix) -> Iterator[Columns]:
        count = len(outputs)
        if count:
            yield {"features": outputs} | {name: column[:count] for name, column in waiting.items()}
            waiting.update({name: column[count:] for name, column in waiting.items()})

    for first, block in blocks.numbered():
        for name in (name for name in block if name != "features"):
            kept = block[name][timing.kept(offsets_of([len(block[name])]), first)]
            waiting[name] = np.concatenate([waiting.get(name, kept[:0]), kept])
        yield from joined(runner.feed(block["features"]))
    yield from joined(runner.finish())


def run_stream(
    network: Network, weights: Weights, stream: UtteranceStream, whole: bool = False
) -> UtteranceStream:
    """Give each utterance's outputs. Unless they must be run `whole`, long ones take bounded memory."""
    timing, frames, forwarder = network.timing, output_frames(network), Forwarder(network, weights)
    runner = cache(partial(live_runner, network, weights))
    if network.memory is Memory.WHOLE:
        # An encoder's features were cut into windows already, and are too large to hold.
        trims = any(isinstance(layer, StatisticsPool) and layer.margins for layer in network.layers)
        whole = whole or trims or not is_encoder(network.audio)
        frames = frames if whole else min(frames, windows.WINDOW)

    def outputs(part: Part) -> Part:
        if isinstance(part, FrameBatch) or whole:
            batch = part if isinstance(part, FrameBatch) else as_batch([part])
            return _with_outputs(batch, forwarder(batch.features, batch.offsets), timing)
        utterance, blocks = part
        empty = blocks.head.holding([utterance], concatenated([], blocks.width), [0])
        head = _with_outputs(empty, np.zeros((0, network.output_width), np.float32), timing)
        length = None if blocks.length is None else int(timing.outputs(np.array(blocks.length)))
        return utterance, Blocks(head, _output_blocks(runner(), blocks, timing), length)

    def parts() -> Iterator[Part]:
        for part in (part for large in stream.batched() for part in split(large, frames)):
            result = outputs(part)
            yield result
            if not isinstance(result, FrameBatch):
                deque(result[1].columns, maxlen=0)  # or the runner's state would reach the next utterance

    return UtteranceStream(parts())


def forward_stream(
    ops: Ops,
    network: Network,
    parts: Iterable[Part],
    *,
    logarithm: bool = False,
    softmax: bool = True,
    priors: NDArray[np.float64] | None = None,
    whole: bool = False,
) -> UtteranceStream:
    """Give the network's outputs as features. Priors are subtracted in the log domain, so they imply it."""
    stream = UtteranceStream(parts).map(partial(checked_for, network))
    if logarithm and not softmax:
        raise TnetError("--log and --no-softmax exclude each other; logits are in the log domain already")
    if priors is not None and len(priors) != network.output_width:
        raise TnetError(
            f"there are {len(priors)} priors for {network.output_width} outputs; give one for each"
        )
    logarithm = logarithm or (priors is not None and softmax)
    if network.softmax and (logarithm or not softmax):
        top = [LogSoftmax(network.softmax)] if softmax else []
        network = Network([*network.layers[:-1], *top], audio=network.audio)
        logarithm = False
    elif not softmax:
        log.warning("the network does not end in a softmax, so --no-softmax changes nothing")
    network = network.for_inference()

    def finished(batch: FrameBatch) -> FrameBatch:
        outputs = batch.features
        if outputs.size and not np.isfinite([outputs.min(), outputs.max()]).all():
            batch.refuse(~np.isfinite(outputs), "features", "the network gives {}; check the features' scale")
        if logarithm:
            batch.refuse(
                outputs < 0, "features", "the output {} has no logarithm; leave out --log and --priors"
            )
            np.log(outputs + _FLOOR, out=outputs)
        if priors is not None:
            outputs -= np.where(priors < _RAREST, _DISABLED, np.log(priors + _FLOOR))
        return batch

    return run_stream(network, Weights.frozen(ops, network), stream, whole).map(finished)


def forward_batches(
    ops: Ops, network: Network, parts: Iterable[Part], **options: Any
) -> Iterator[FrameBatch]:
    """Run every utterance whole, as the old programs do. The options are those of `forward_stream`."""
    return forward_stream(ops, network, parts, whole=True, **options).batches()
