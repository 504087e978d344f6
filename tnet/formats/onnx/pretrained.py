"""A pretrained encoder's front end and positions in a graph."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tnet.components.pretrained import ChannelNorm, PositionalConv, Positions, StridedConv
from tnet.formats.onnx import waveform
from tnet.formats.onnx.graph import DOUBLE, FLOAT, Graph, floats, ints
from tnet.formats.pretrained.reader import GROUP_EPSILON, SAMPLE_EPSILON, Convolutions, Encoder
from tnet.speech.spectra import MelSpectra, PairedFilterbanks, WhisperPatches

Forms = Mapping[str, Callable[[Graph, Any, str], str]]


def _swapped(graph: Graph, x: str) -> str:
    """Transpose between (1, channels, time), as convolutions want it, and (1, time, channels)."""
    return graph("Transpose", x, perm=[0, 2, 1])


def _convolutions(graph: Graph, front: Convolutions, samples: str, forms: Forms) -> str:
    x = graph("Reshape", samples, ints([1, 1, -1]))
    if front.normalizes_samples:
        x = graph("InstanceNormalization", x, floats([1]), floats([0]), epsilon=SAMPLE_EPSILON)
    for index, layer in enumerate(front.network.layers):
        if isinstance(layer, StridedConv):
            filters = layer.weights.value.reshape(layer.filters, layer.size, -1).mT
            x = graph("Conv", x, filters, layer.bias.value, strides=[layer.hop])
        elif isinstance(layer, ChannelNorm):
            x = _swapped(graph, forms["layer_norm"](graph, layer, _swapped(graph, x)))
        else:
            x = forms[layer.kind](graph, layer, x)
        if front.group_norm and not index:
            x = graph("InstanceNormalization", x, *front.group_norm, epsilon=GROUP_EPSILON)
    return _swapped(graph, x)


def _with_neighbours(graph: Graph, x: str, step: int) -> str:
    """Join every `step`-th row with the rows before and after it. Beyond the ends they are zeros."""
    starts = graph("Range", ints(0), graph("Gather", graph("Shape", x), ints(0)), ints(step))
    chosen = graph("Add", graph.rows(starts, 1), ints(range(3)))
    return graph("Flatten", graph("Gather", graph("Pad", x, ints([1, 0, 1, 0])), chosen))


def _energies(graph: Graph, front: MelSpectra, samples: str, first: int, spare: int) -> str:
    """Compute mel energies. The transform is a product, since not all runtimes have one in float64."""
    frames = waveform.windows(graph, samples, front.hop, front.length, first, spare, twice=False)
    transform = front.transform(np.eye(front.length) * 2**15)
    parts = graph.exact_product(graph("Cast", frames, to=DOUBLE), transform.view(np.float64))
    pairs = graph.rows(graph("Cast", parts, to=FLOAT), transform.shape[1], 2)
    power = graph("ReduceSumSquare", pairs, axes=[2], keepdims=0)
    return graph("Max", graph.exact_product(power, front.filters.T), floats(front.least_energy))


def _whisper_patches(graph: Graph, front: WhisperPatches, samples: str) -> str:
    energies = _energies(graph, front, samples, -front.length // 2, 0)
    floored = graph("Max", energies, graph("Mul", graph("ReduceMax", energies), floats(10.0**-front.decades)))
    spectrum = graph("Add", graph("Mul", graph("Log", floored), floats(0.25 / np.log(10))), floats(1))
    patches = graph("Pad", _with_neighbours(graph, spectrum, 1), ints([0, 0, 0, 1]), floats(1))
    return _with_neighbours(graph, patches, 2)


def _paired_filterbanks(graph: Graph, front: PairedFilterbanks, samples: str) -> str:
    energies = _energies(graph, front, samples, 0, front.hop - front.length)
    # In float32, digital silence would keep the rounding of its mean, which its tiny variance then magnifies.
    x = graph("Cast", graph("Log", energies), to=DOUBLE)
    x, count = graph("Sub", x, graph("ReduceMean", x, axes=[0])), graph("Shape", x, end=1)
    x, freedom = graph("Cast", x, to=FLOAT), graph("Cast", graph("Sub", count, ints(1)), to=FLOAT)
    variance = graph("Div", graph("ReduceSumSquare", x, axes=[0]), freedom)
    x = graph("Div", x, graph("Sqrt", graph("Add", variance, floats(front.epsilon))))
    return graph("Slice", x, ints([0]), graph("Sub", count, graph("Mod", count, ints(2))), ints([0]))


def front_end(graph: Graph, encoder: Encoder, samples: str, forms: Forms) -> str:
    """Turn samples into the rows that an encoder's network takes. `forms` is `export.LAYERS`."""
    match front := encoder.front_end:
        case Convolutions():
            x = _convolutions(graph, front, samples, forms)
        case WhisperPatches():
            x = _whisper_patches(graph, front, samples)
        case PairedFilterbanks():
            x = _paired_filterbanks(graph, front, samples)
    return graph.rows(x, encoder.network.input_width)


def positions(graph: Graph, layer: Positions, x: str) -> str:
    """Add the positions. The runtime refuses more frames than the table has."""
    return graph("Add", x, graph("Slice", layer.table.value, ints([0]), graph("Shape", x, end=1), ints([0])))


def positional_conv(graph: Graph, layer: PositionalConv, x: str, forms: Forms) -> str:
    planes = _swapped(graph, graph("Unsqueeze", x, ints([0])))
    pads = [layer.size // 2, (layer.size - 1) // 2]
    y = graph("Conv", planes, layer.filters, layer.bias.value, group=layer.groups, pads=pads)
    return graph(
        "Add", x, forms[layer.function](graph, layer, graph.rows(_swapped(graph, y), layer.input_width))
    )
