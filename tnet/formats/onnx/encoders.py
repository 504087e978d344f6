"""Attention and convolution over time as ONNX nodes."""

import numpy as np

from tnet.components.sequence.attention import Attention, rotary_rates
from tnet.components.sequence.depthwise import DepthwiseConv
from tnet.formats.onnx.graph import DOUBLE, FLOAT, Graph, floats, ints


def _rotary_tables(graph: Graph, times: str, size: int) -> list[str]:
    """Compute the cosines and signed sines of rotary position embedding, for each time and column."""
    # Whole turns are taken off in double precision: float32 would blur the angles of a long utterance.
    cycles = graph("Mul", graph("Cast", times, to=DOUBLE), np.tile(rotary_rates(size), 2) / (2 * np.pi))
    rest = graph("Cast", graph("Mod", cycles, np.array(1.0), fmod=1), to=FLOAT)
    angles = graph("Mul", rest, floats(np.repeat([-2 * np.pi, 2 * np.pi], size // 2)))
    return [graph("Cos", angles), graph("Sin", angles)]


def _rotated(graph: Graph, x: str, size: int, cosines: str, sines: str) -> str:
    partners = graph.join(graph.split(x, [size // 2] * 2)[::-1])
    return graph("Add", graph("Mul", x, cosines), graph("Mul", partners, sines))


def attention(graph: Graph, layer: Attention, x: str) -> str:
    size, width = layer.head_width, layer.input_width
    scales = floats(np.repeat([size**-0.5, 1, 1], width))
    weights, bias = layer.input_weights.value * scales[:, None], layer.input_bias.value * scales
    q, k, v = (
        graph("Transpose", graph.rows(part, layer.heads, size), perm=[1, 0, 2])
        for part in graph.split(graph("Gemm", x, weights, bias, transB=1), [width] * 3)
    )
    if layer.rotary or layer.window or layer.distances:
        times = graph("Range", ints(0), graph("Gather", graph("Shape", x), ints(0)), ints(1))
    if layer.rotary:
        tables = _rotary_tables(graph, graph.rows(times, 1), size)
        q, k = (_rotated(graph, part, size, *tables) for part in (q, k))
    scores = graph("MatMul", q, graph("Transpose", k, perm=[0, 2, 1]))
    if layer.window or layer.distances:
        distances = graph("Sub", times, graph.rows(times, 1))
    if layer.distances:
        before, after = layer.distances
        places = graph("Add", graph("Clip", distances, ints(-before), ints(after)), ints(before))
        biases = graph.exact_product(q, layer.distance_table.value.T)
        chosen = graph("GatherElements", biases, graph("Expand", places, graph("Shape", scores)), axis=2)
        scores = graph("Add", scores, chosen)
    if layer.window:
        before, after = layer.window
        visible = graph("Equal", distances, graph("Clip", distances, ints(-before), ints(after)))
        scores = graph("Where", visible, scores, floats(-np.inf))
    mixed = graph("Transpose", graph("MatMul", graph("Softmax", scores), v), perm=[1, 0, 2])
    return graph("Gemm", graph.rows(mixed, width), layer.weights.value, layer.bias.value, transB=1)


def depthwise_conv(graph: Graph, layer: DepthwiseConv, x: str) -> str:
    channels, filters = graph("Unsqueeze", graph("Transpose", x), ints([0])), layer.weights.value.T[:, None]
    y = graph("Conv", channels, filters, layer.bias.value, group=layer.input_width, pads=layer.context_frames)
    return graph("Transpose", graph("Squeeze", y, ints([0])))
