"""A streaming recogniser as the graph that sherpa-onnx's online `zipformer2_ctc` runs, chunk by chunk.

sherpa-onnx makes the states itself, in the shapes that a Zipformer with the declared sizes would have. The
metadata declares one layer, whose first state is as wide as all the caches together. The last state counts
the chunks, and the others pass through.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Component, Memory, walk
from tnet.components.network import Network
from tnet.components.sequence.attention import Attention
from tnet.components.sequence.caches import with_caches
from tnet.formats.onnx.export import add_network
from tnet.formats.onnx.graph import Graph, floats, ints
from tnet.speech.features import AudioSettings
from tnet.speech.filterbank import LEAST_ENERGY, mel_filters
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import SPACE, Units

#: What samples between -1 and 1 lack of a log energy on the scale of 16-bit integers.
SCALE = 2 * math.log(32768)
#: sherpa-onnx takes an output for so many frames, whatever the model is.
ASSUMED_STRIDE = 4
_LEAST = 1e-30  # probability
_CHUNK_FRAMES, _MOST_AHEAD = 8, 50
#: The shapes of the states that pass through. None is the size of the batch.
_UNUSED_STATES = ((1, None, 1, 3), (1, None, 1), (1, None, 1), (None, 4, 1), (None, 4, 1), (None, 128, 3, 19))


def streams(network: Network, settings: AudioSettings) -> bool:
    """Tell whether a recogniser is one for the online export: it attends to little more than the past."""
    remembering = [layer for layer in walk(network.layers) if layer.memory and not any(layer.inner())]
    cached = with_caches(network)
    return (
        {type(layer) for layer in remembering} == {Attention}
        and cached.memory is Memory.PAST
        and cached.timing.right <= _MOST_AHEAD
        and not cached.timing.gap
        and settings.normalize == "none"
    )


class _ChunkGraph(Graph):
    """Puts the rows that a layer keeps of the chunks before in front of its input.

    The rows after the chunk's own are there to be looked ahead to. What is computed for them is not kept.
    """

    def begin(self, state: str, chunks: str, frames: int) -> None:
        """Name the caches and the number of chunks before. A chunk moves on by `frames`."""
        self._state, self._chunks, self._rows = state, chunks, frames
        self.caches, self.size = list[str](), 0

    def cache(self, size: int) -> str:
        """Give so many values that the chunk before kept, or zeros. Append those to keep to `caches`."""
        self.size += size
        return self.columns(self._state, self.size - size, self.size)

    def layer(self, add: Callable[[Graph, Any, str], str], layer: Component, x: str) -> str:
        rows, self._rows = self._rows, self._rows // layer.stride
        before = layer.window[0] if isinstance(layer, Attention) and layer.window else layer.context_frames[0]
        if not before or any(layer.inner()):
            return add(self, layer, x)
        cache = self.rows(self.cache(before * layer.input_width), layer.input_width)
        joined = self("Concat", cache, x, axis=0)
        self.caches.append(self.rows(self("Slice", joined, ints([rows]), ints([rows + before]), ints([0]))))
        # At first the cache is not full, and the layer must meet the utterance's start where it is.
        known = self("Min", self("Mul", self._chunks, ints([rows])), ints([before]))
        y = add(self, layer, self._from(joined, self("Sub", ints([before]), known)))
        return self._from(y, known)

    def _from(self, x: str, first: str) -> str:
        return self("Slice", x, first, ints([np.iinfo(np.int64).max]), ints([0]))


def _regrouping(settings: AudioSettings) -> NDArray[np.float32]:
    """Find the sums of sherpa-onnx's mel filters that come closest to the network's."""
    from scipy.optimize import nnls  # slow to import

    theirs = replace(settings, high_freq=-400)
    given, wanted = (mel_filters(features, settings.transform_size) for features in (theirs, settings))
    return floats([nnls(given, column)[0] for column in wanted.T]).T


def _features(graph: Graph, x: str, settings: AudioSettings) -> str:
    """Turn sherpa-onnx's features into the network's."""
    # Its floor lies far above tnet's, which the network knows as digital silence.
    floor = math.log(LEAST_ENERGY)
    is_sound = graph("Greater", graph("ReduceMax", x, axes=[1]), floats(floor + 0.01))
    if settings.snip_edges:
        energies = graph.exact_product(graph("Exp", x), _regrouping(settings))
        x = graph("Log", graph("Max", energies, floats(LEAST_ENERGY)))
    return graph("Where", is_sound, graph("Add", x, floats(SCALE)), floats(floor))


def _with_pauses(graph: _ChunkGraph, y: str, units: Units, shift: float, outputs: int) -> str:
    """Give the first `outputs` of `y`, which has one more, with a space wherever tnet ends a word at a pause.

    The space comes just before the next word, so that sherpa-onnx's count of silent outputs goes on.
    """
    tokenizer, best = Tokenizer(units), graph("ArgMax", y, axis=1, keepdims=0)
    begins_word = tokenizer.begins_word
    is_silent, goes_on = ~(tokenizer.is_spoken | begins_word), tokenizer.is_spoken & ~begins_word
    pauses, own = (
        floats(tokenizer.pause_frames(shift) * tokenizer.is_spoken),
        graph.split(best, [1] * (outputs + 1)),
    )
    wait, is_due = graph.cache(1), []  # it counts down to 1 after a unit, and is 0 between words
    for unit, following in pairwise(own):
        silent, is_over = graph("Gather", is_silent, unit), graph("Equal", wait, floats(1))
        is_due.append(graph("And", graph("And", silent, is_over), graph("Gather", goes_on, following)))
        less = graph("Min", wait, graph("Max", graph("Sub", wait, floats(1)), floats(1)))
        wait = graph("Where", silent, less, graph("Gather", pauses, unit))
    graph.caches.append(wait)
    space = floats([0 if symbol == SPACE else math.log(_LEAST) for symbol in units.symbols])
    y = graph("Slice", y, ints([0]), ints([outputs]), ints([0]))
    return graph("Where", graph.rows(graph.join(is_due), 1), space, y)


def online_graph(
    network: Network, units: Units, settings: AudioSettings, int8: bool
) -> tuple[Graph, dict[str, str]]:
    """Make the graph and its metadata. It runs a batch one stream at a time."""
    timing, width = with_caches(network).timing, settings.width
    outputs = timing.strides(_CHUNK_FRAMES)
    # A frame that is not snipped lies nearly one shift earlier than one that is.
    frames, skipped = outputs * timing.stride, int(settings.snip_edges)
    length = skipped + frames + timing.right + 1  # which is enough for one output more

    graph = Graph(int8=int8)
    step = graph.subgraph("chunk", _ChunkGraph)
    step.begin("caches", "chunks", frames)
    x = _features(step, step("Slice", "frames", ints([skipped]), ints([length]), ints([0])), settings)
    y = step("Slice", add_network(step, network, x), ints([0]), ints([outputs + 1]), ints([0]))
    y = step("Log", step("Max", y, floats(_LEAST)))
    y = _with_pauses(step, y, units, settings.frame_shift * timing.stride, outputs)
    caches, size = step.join(step.caches), step.size
    body = step.finished(
        [("frames", np.float32, [length, width]), ("caches", np.float32, [size]), ("chunks", np.int64, [])],
        [(y, np.float32, [outputs, network.output_width]), (caches, np.float32, [size])],
    )

    batch = graph.input("features", np.float32, "batch", length, width)
    state = graph("Squeeze", graph.input("state", np.float32, 1, "batch", size), ints([0]))
    shapes = {f"unused{index}": [n or "batch" for n in shape] for index, shape in enumerate(_UNUSED_STATES)}
    for name, shape in shapes.items():
        graph.input(name, np.float32, *shape)
    count = graph.input("count", np.int64, "batch")
    scores, state = graph.several(2, "Scan", batch, state, count, body=body, num_scan_inputs=3)
    graph.output(scores, "log_probs", np.float32, "batch", outputs, network.output_width)
    graph.output(graph("Unsqueeze", state, ints([0])), "new_state", np.float32, 1, "batch", size)
    for name, shape in shapes.items():
        graph.output(name, f"new_{name}", np.float32, *shape)
    graph.output(graph("Add", count, ints(1)), "new_count", np.int64, "batch")

    ones = dict.fromkeys(("value_head_dims", "num_heads", "num_encoder_layers", "left_context_len"), 1)
    sizes = {"encoder_dims": 4, "cnn_module_kernels": 2, "query_head_dims": size}
    chunks = {"T": length, "decode_chunk_len": frames, "model_type": "zipformer2"}
    return graph, {key: str(value) for key, value in (ones | sizes | chunks).items()}
