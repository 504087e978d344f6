"""The ONNX forms of the layers that came from Kaldi."""

import numpy as np

from tnet.components.activations import ParametricRelu
from tnet.components.columns import Ivector
from tnet.components.kl_hmm import FLOOR, KlHmm
from tnet.components.sequence.whole_utterance import LEAST_SHARE, Mixture, StatisticsPool, UtteranceMean
from tnet.formats.onnx.graph import Graph, floats, ints

_TIME, _COLUMNS = ints([0]), ints([1])


def parametric_relu(graph: Graph, layer: ParametricRelu, x: str) -> str:
    return graph(
        "Mul", x, graph("Where", graph("Greater", x, floats(0)), layer.alpha.value, layer.beta.value)
    )


def length_norm(graph: Graph, layer: object, x: str) -> str:
    return graph("Div", x, graph("Max", graph("ReduceL2", x, axes=[1]), floats(1e-30)))


def kl_hmm(graph: Graph, layer: KlHmm, x: str) -> str:
    own = graph("ReduceSum", graph("Mul", x, graph("Log", graph("Max", x, floats(FLOOR)))), _COLUMNS)
    return graph("Sub", graph.exact_product(x, layer.log_shares().T), own)


def utterance_mean(graph: Graph, layer: UtteranceMean, x: str) -> str:
    y = graph("ReduceSum", x, _TIME)
    if layer.divide:
        frames = graph("CastLike", graph("Shape", x, end=1), x)
        y = graph("Div", y, graph("Add", frames, floats(layer.shrinkage)))
    return graph("Expand", y, graph("Shape", x))


def _trimmed(graph: Graph, x: str, margins: list[int], shortest: int) -> str:
    """Cut the margins off an utterance but keep its `shortest` frames, as `Ops.trim` does."""
    length, one = graph("Shape", x, end=1), ints([1])
    lack = graph("Max", graph("Sub", ints([shortest]), length), ints([0]))
    half = graph("Div", lack, ints([2]))
    start = graph(
        "Min", graph("Max", graph("Sub", ints(margins[:1]), half), ints([0])), graph("Sub", length, one)
    )
    end = graph("Add", graph("Sub", length, ints(margins[1:])), graph("Sub", lack, half))
    return graph("Slice", x, start, graph("Max", end, graph("Add", start, one)), _TIME)


def statistics_pool(graph: Graph, layer: StatisticsPool, x: str) -> str:
    x = _trimmed(graph, x, layer.margins, layer.min_frames) if layer.margins else x
    mean = graph("ReduceMean", x, axes=[0])
    if not layer.deviation:
        return mean
    centred = graph("Sub", x, mean)
    variance = graph("ReduceMean", graph("Mul", centred, centred), axes=[0])
    return graph.join([mean, graph("Sqrt", graph("Max", variance, floats(layer.variance_floor)))])


def mixture(graph: Graph, layer: Mixture, x: str) -> str:
    bases, weights = graph.split(x, [layer.input_width - layer.bases, layer.bases])
    used = graph("Greater", graph("ReduceSum", weights, _TIME), floats(LEAST_SHARE))
    weights = graph.rows(graph("Where", used, weights, floats(0)), 1, layer.bases)
    return graph.rows(
        graph("MatMul", weights, graph.rows(bases, layer.bases, layer.output_width)), layer.output_width
    )


def ivector(graph: Graph, layer: Ivector, x: str) -> str:
    vector = graph.optional_input("ivector", np.zeros(layer.size, np.float32))
    shape = graph("Concat", graph("Shape", x, end=1), ints([layer.size]), axis=0)
    return graph.join([x, graph("Expand", vector, shape)])
