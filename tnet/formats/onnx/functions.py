"""The ONNX forms of layers that work on each row by itself, and have no single operator."""

from tnet.components.activations import Glu
from tnet.components.norms.layer_norm import LayerNorm
from tnet.formats.onnx.graph import Graph, floats


def scaled(graph: Graph, x: str, factor: float) -> str:
    return x if factor == 1 else graph("Mul", x, floats(factor))


def gelu(graph: Graph, layer: object, x: str) -> str:
    doubled_cdf = graph("Add", graph("Erf", scaled(graph, x, 0.5**0.5)), floats(1))
    return scaled(graph, graph("Mul", x, doubled_cdf), 0.5)


def glu(graph: Graph, layer: Glu, x: str) -> str:
    values, gates = graph.split(x, [layer.output_width] * 2)
    return graph("Mul", values, graph("Sigmoid", gates))


def layer_norm(graph: Graph, layer: LayerNorm, x: str) -> str:
    return graph("LayerNormalization", x, layer.gain.value, layer.bias.value, epsilon=layer.epsilon)
