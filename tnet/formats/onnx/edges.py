"""`repeat_edges` in ONNX: real rows, which are cut off again after the last layer that reads them."""

from collections.abc import Sequence
from itertools import pairwise

from tnet.components.base import Component
from tnet.components.sequence.edges import RepeatEdges, layers_beyond_edges
from tnet.components.timing import Timing
from tnet.formats.onnx.graph import Graph, ints


def margins(layers: Sequence[Component]) -> dict[int, int]:
    """Give, by layer index, the rows to add at each end of its output. A negative number cuts rows off."""
    found: dict[int, int] = {}
    starts = [index for index, layer in enumerate(layers) if isinstance(layer, RepeatEdges)]
    for start, end in pairwise([*starts, len(layers)]):
        if count := layers_beyond_edges(layers[start:end]):
            timing = Timing.of(layers[start : start + count])
            rows = timing.strides(max(timing.context))  # whole strides, so that frame 0 is among those kept
            found |= {start: rows * timing.stride, start + count - 1: -rows}
    return found


def resized(graph: Graph, x: str, rows: int) -> str:
    """Repeat the first and the last row `rows` times, or if that is negative, cut so many off."""
    if rows < 0:
        return graph("Slice", x, ints([-rows]), ints([rows]), ints([0]))
    return graph("Pad", x, ints([rows, 0, rows, 0]), mode="edge") if rows else x
