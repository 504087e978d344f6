"""A pretrained encoder's convolutions in a graph."""

from collections.abc import Callable, Mapping
from typing import Any

from tnet.components.pretrained import ChannelNorm, PositionalConv, StridedConv
from tnet.formats.onnx.graph import Graph, floats, ints
from tnet.formats.pretrained.wav2vec2 import GROUP_EPSILON, SAMPLE_EPSILON, Encoder

Forms = Mapping[str, Callable[[Graph, Any, str], str]]


def _swapped(graph: Graph, x: str) -> str:
    """Transpose between (1, channels, time), as convolutions want it, and (1, time, channels)."""
    return graph("Transpose", x, perm=[0, 2, 1])


def convolutions(graph: Graph, encoder: Encoder, samples: str, forms: Forms) -> str:
    """Turn samples into a row of channels for each frame. `forms` is `export.LAYERS`."""
    x = graph("Reshape", samples, ints([1, 1, -1]))
    if encoder.normalizes_samples:
        x = graph("InstanceNormalization", x, floats([1]), floats([0]), epsilon=SAMPLE_EPSILON)
    for index, layer in enumerate(encoder.convolutions.layers):
        if isinstance(layer, StridedConv):
            filters = layer.weights.value.reshape(layer.filters, layer.size, -1).mT
            x = graph("Conv", x, filters, layer.bias.value, strides=[layer.hop])
        elif isinstance(layer, ChannelNorm):
            x = _swapped(graph, forms["layer_norm"](graph, layer, _swapped(graph, x)))
        else:
            x = forms[layer.kind](graph, layer, x)
        if encoder.group_norm and not index:
            x = graph("InstanceNormalization", x, *encoder.group_norm, epsilon=GROUP_EPSILON)
    return graph.rows(_swapped(graph, x), encoder.network.input_width)


def positional_conv(graph: Graph, layer: PositionalConv, x: str, forms: Forms) -> str:
    planes = _swapped(graph, graph("Unsqueeze", x, ints([0])))
    pads = [layer.size // 2, (layer.size - 1) // 2]
    y = graph("Conv", planes, layer.filters, layer.bias.value, group=layer.groups, pads=pads)
    return graph(
        "Add", x, forms[layer.function](graph, layer, graph.rows(_swapped(graph, y), layer.input_width))
    )
