"""`--normalize utterance` as the first nodes of a graph."""

from tnet.formats.onnx.graph import Graph, floats, ints

_LEAST_VARIANCE = 1e-6  # as where features are computed
_TOLERANCE = 1e-3


def normalized(graph: Graph, x: str) -> str:
    """Give each column zero mean and unit variance. An utterance that has them already passes as it is.

    A second normalisation would not be harmless: it would blow up the columns that are nearly constant.
    """

    def mean(values: str) -> str:
        return graph("ReduceMean", values, axes=[0])

    # From the first frame, so that a constant column becomes exactly zero.
    moved = graph("Sub", x, graph("Slice", x, ints([0]), ints([1]), ints([0])))
    centred = graph("Sub", moved, mean(moved))
    variance = mean(graph("Mul", centred, centred))
    scaled = graph("Div", centred, graph("Sqrt", graph("Max", variance, floats(_LEAST_VARIANCE))))
    excess = graph("Max", graph("Abs", mean(x)), graph("Sub", variance, floats(1)))
    return graph("Where", graph("Less", graph("ReduceMax", excess), floats(_TOLERANCE)), x, scaled)
