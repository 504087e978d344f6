"""Networks as ONNX models of one utterance. Each layer kind is one function in `LAYERS`."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write
from tnet.base.kinds import FileKind
from tnet.components.columns import BlockTransform, Gather
from tnet.components.containers.blocks import Block
from tnet.components.containers.parallel import Parallel
from tnet.components.containers.residual import Residual
from tnet.components.embedding import Embedding
from tnet.components.execution.fusion import subsampled_early
from tnet.components.images import Conv, Pool
from tnet.components.linear import DiscreteLinear, Linear, SharedLinear
from tnet.components.network import Network
from tnet.components.normalize import ShiftScale
from tnet.components.rbm import Rbm
from tnet.components.sequence.edges import check_edges
from tnet.components.softmax import Softmax
from tnet.components.splice import Splice, Subsample
from tnet.formats.onnx import edges as onnx_edges
from tnet.formats.onnx import encoders as onnx_encoders
from tnet.formats.onnx import functions as onnx_functions
from tnet.formats.onnx import kaldi_layers as onnx_kaldi_layers
from tnet.formats.onnx import pretrained as onnx_pretrained
from tnet.formats.onnx import recurrent as onnx_recurrent
from tnet.formats.onnx import waveform as onnx_waveform
from tnet.formats.onnx.functions import scaled
from tnet.formats.onnx.graph import FLOAT, Graph, floats, ints
from tnet.formats.onnx.normalization import normalized
from tnet.formats.pretrained.encoders import reopen_encoder
from tnet.formats.pretrained.reader import Convolutions
from tnet.speech.features import EncoderSettings

log = logging.getLogger(__name__)

_LARGEST_BYTES = 2**31 - 2**24  # of one protocol buffer, less room for the graph


def _operator(name: str) -> Callable[[Graph, Any, str], str]:
    return lambda graph, layer, x: graph(name, x)


def _linear(graph: Graph, layer: Linear | Rbm, x: str) -> str:
    return graph("Gemm", x, layer.weights.value, layer.bias.value, transB=1)


def _shared_linear(graph: Graph, layer: SharedLinear, x: str) -> str:
    tall = graph.rows(x, layer.input_width // layer.instances)
    return graph.rows(_linear(graph, layer, tall), layer.output_width)


def _discrete_linear(graph: Graph, layer: DiscreteLinear, x: str) -> str:
    matrices = layer.matrices()
    if layer.weights.value.ndim == 3 and not graph.int8:  # the quantiser takes only plain matrices
        blocks = graph("Transpose", graph.rows(x, len(matrices), matrices[0].shape[1]), perm=[1, 0, 2])
        products = graph("MatMul", blocks, layer.weights.value.mT)
        y = graph.rows(graph("Transpose", products, perm=[1, 0, 2]), layer.output_width)
    else:
        parts = graph.split(x, [matrix.shape[1] for matrix in matrices])
        y = graph.join([graph("MatMul", part, block.T) for part, block in zip(parts, matrices, strict=True)])
    return graph("Add", y, layer.bias.value)


def _shift_scale(graph: Graph, layer: ShiftScale, x: str) -> str:
    for part in layer.parts:
        x = graph("Add" if part == "shift" else "Mul", x, layer.parameters[part].value)
    return x


def _block_softmax(graph: Graph, layer: Softmax, x: str) -> str:
    return graph.join([graph("Softmax", part) for part in graph.split(x, layer.blocks)])


def _splice(graph: Graph, layer: Splice, x: str) -> str:
    frames = graph("Gather", graph("Shape", x), ints(0))
    times = graph("Add", graph.rows(graph("Range", ints(0), frames, ints(1)), 1), ints(layer.times))
    clamped = graph("Clip", times, ints(0), graph("Sub", frames, ints(1)))
    return graph.rows(graph("Gather", x, clamped), layer.output_width)


def _conv(graph: Graph, layer: Conv, x: str) -> str:
    windows = layer.windows
    planes = graph("Transpose", graph.rows(x, *windows.shape), perm=[0, 3, 1, 2])
    filters = layer.weights.value.reshape(-1, *windows.size).transpose(0, 3, 1, 2)
    y = graph(
        "Conv", planes, filters, layer.bias.value, strides=windows.step[:2], pads=windows.padding[:2] * 2
    )
    return graph.rows(graph("Transpose", y, perm=[0, 2, 3, 1]), layer.output_width)


def _pool(graph: Graph, layer: Pool, x: str) -> str:
    windows, operator = layer.pooling.windows, "AveragePool" if layer.average else "MaxPool"
    y = graph(operator, graph.rows(x, 1, *windows.shape), kernel_shape=windows.size, strides=windows.step)
    return graph.rows(y, layer.output_width)


def _embedding(graph: Graph, layer: Embedding, x: str) -> str:
    shares = graph("Cast", graph("GreaterOrEqual", x, ints(0)), to=FLOAT)
    if layer.combine == "mean":
        shares = graph("Div", shares, graph("Max", graph("ReduceSum", shares, ints([1])), floats(1)))
    rows = graph("Gather", layer.table.value, x)  # -1 takes the last row, with a share of 0
    return graph.rows(graph("MatMul", graph.rows(shares, 1, layer.input_width), rows), layer.units)


def _block_transform(graph: Graph, layer: BlockTransform, x: str) -> str:
    tall = graph.rows(x, layer.input_width // layer.blocks)
    return graph.rows(graph.exact_product(tall, layer.matrix.value.T), layer.output_width)


def _gather(graph: Graph, layer: Gather, x: str) -> str:
    return graph("Gather", x, ints(layer.sources), axis=1)


def _rbm(graph: Graph, layer: Rbm, x: str) -> str:
    return graph("Sigmoid" if layer.hidden == "bern" else "Identity", _linear(graph, layer, x))


def _parallel(graph: Graph, layer: Parallel, x: str) -> str:
    parts = zip(layer.chains, graph.split(x, layer.inputs), strict=True)
    return graph.join([add_network(graph, Network(chain), part) for chain, part in parts])


def _residual(graph: Graph, layer: Residual, x: str) -> str:
    inner = add_network(graph, Network(layer.chains[0]), x)
    return graph("Add", scaled(graph, x, layer.bypass), scaled(graph, inner, layer.scale))


def _block(graph: Graph, layer: Block, x: str) -> str:
    return add_network(graph, Network(layer.chains[0]), x)


def _subsample(graph: Graph, layer: Subsample, x: str) -> str:
    return graph("Slice", x, *(ints([bound]) for bound in (0, np.iinfo(np.int64).max, 0, layer.factor)))


#: Each function adds a layer to the graph. It takes the name of its input, and gives that of its output.
LAYERS: dict[str, Callable[[Graph, Any, str], str]] = {
    "linear": _linear,
    "shared_linear": _shared_linear,
    "discrete_linear": _discrete_linear,
    "sigmoid": _operator("Sigmoid"),
    "tanh": _operator("Tanh"),
    "relu": _operator("Relu"),
    "softmax": _operator("Softmax"),
    "block_softmax": _block_softmax,
    "dropout": _operator("Identity"),
    "reshape": _operator("Identity"),
    "shift": _shift_scale,
    "scale": _shift_scale,
    "normalize": _shift_scale,
    "splice": _splice,
    "unclamped_splice": _splice,
    "repeat_edges": _operator("Identity"),
    "identity": _operator("Identity"),
    "conv": _conv,
    "max_pool": _pool,
    "avg_pool": _pool,
    "embedding": _embedding,
    "lstm": onnx_recurrent.lstm,
    "recurrent": onnx_recurrent.recurrent,
    "sparse_linear": _linear,
    "block_transform": _block_transform,
    "copy": _gather,
    "transpose": _gather,
    "log": _operator("Log"),
    "rbm": _rbm,
    "parallel": _parallel,
    "residual": _residual,
    "subsample": _subsample,
    "tdnnf": _block,
    "conformer": _block,
    "attention": onnx_encoders.attention,
    "depthwise_conv": onnx_encoders.depthwise_conv,
    "positional_conv": lambda graph, layer, x: onnx_pretrained.positional_conv(graph, layer, x, LAYERS),
    "positions": onnx_pretrained.positions,
    "swish": lambda graph, layer, x: graph("Mul", x, graph("Sigmoid", x)),
    "gelu": onnx_functions.gelu,
    "glu": onnx_functions.glu,
    "layer_norm": onnx_functions.layer_norm,
    "log_softmax": _operator("LogSoftmax"),
    "parametric_relu": onnx_kaldi_layers.parametric_relu,
    "length_norm": onnx_kaldi_layers.length_norm,
    "kl_hmm": onnx_kaldi_layers.kl_hmm,
    "utterance_mean": onnx_kaldi_layers.utterance_mean,
    "statistics_pool": onnx_kaldi_layers.statistics_pool,
    "mixture": onnx_kaldi_layers.mixture,
    "ivector": onnx_kaldi_layers.ivector,
}


def add_network(graph: Graph, network: Network, x: str) -> str:
    """Add a network's layers to a graph, and give the name of their output."""
    network, outer = network.for_inference(), graph.scope
    names = dict(zip(network.layers, network.names, strict=True))
    layers = subsampled_early(network.layers, training=False)
    margins = onnx_edges.margins(layers)
    for index, layer in enumerate(layers):
        name = names.get(layer, layer.name or layer.kind)
        if layer.kind not in LAYERS:
            raise TnetError(f"layer '{name}' is a {layer.kind}, which has no ONNX form; use --to hdf5")
        graph.scope = f"{outer}/{name}"
        x = onnx_edges.resized(graph, graph.layer(LAYERS[layer.kind], layer, x), margins.get(index, 0))
    graph.scope = outer
    return x


def _add_input(graph: Graph, network: Network, waveform: bool) -> tuple[str, str]:
    """Declare the model's input. Give the features that the first layer takes, and whether there are any.

    Many operators fail on no rows, so an input that is shorter than a frame is padded to one.
    """
    settings = network.audio
    if not waveform:
        dtype = np.int64 if network.vocabulary else np.float32
        x, has_frames = graph.padded(graph.input("features", dtype, "time", network.input_width), 1, rank=2)
        return normalized(graph, x) if settings and settings.normalize == "utterance" else x, has_frames
    if not settings:
        raise TnetError(
            "the network does not say how its features are computed from sound; convert the final.h5 of a "
            "run on packed audio, or leave out --waveform"
        )
    network.check_input(settings.width)
    snips = isinstance(settings, EncoderSettings) or settings.snip_edges
    least = settings.window_samples if snips else (settings.shift_samples + 1) // 2
    x, has_frames = graph.padded(graph.input("waveform", np.float32, "samples"), least, rank=1)
    if isinstance(settings, EncoderSettings):
        encoder, graph.scope = reopen_encoder(settings), "encoder"
        below = [encoder.front_end.network] if isinstance(encoder.front_end, Convolutions) else []
        check_size(network, *below, encoder.network)
        x = add_network(graph, encoder.network, onnx_pretrained.front_end(graph, encoder, x, LAYERS))
        graph.scope = ""
    else:
        x = onnx_waveform.features(graph, x, settings)
    return x if settings.normalize == "none" else normalized(graph, x), has_frames


def check_size(*networks: Network) -> None:
    """Refuse networks that together do not fit in one ONNX file."""
    if sum(parameter.value.nbytes for part in networks for parameter in part.parameters()) > _LARGEST_BYTES:
        raise TnetError("the weights exceed the 2 GB that an ONNX file can hold; use --to hdf5")


def _graph(network: Network, waveform: bool, int8: bool) -> Graph:
    check_size(network)
    check_edges(network.layers, network.names)
    graph = Graph(int8=int8, takes_optional=True)
    x, has_frames = _add_input(graph, network, waveform)
    y = graph.rows_if(has_frames, add_network(graph, network, x))
    graph.output(
        y, "outputs", np.float32, "output_time" if network.timing.thins else "time", network.output_width
    )
    return graph


def _metadata(network: Network) -> dict[str, str]:
    priors = None if network.priors is None else network.priors.tolist()
    found = {
        "classes": network.classes and json.dumps(network.classes),
        "priors": priors and json.dumps(priors),
        "units": network.units and network.units.as_json(),
        "audio": network.audio and network.audio.as_json(),
    }
    return {key: text for key, text in found.items() if text}


def check_writable(network: Network, waveform: bool = False, int8: bool = False) -> None:
    """Refuse a network that `write` would refuse."""
    _graph(network, waveform, int8)


def write(network: Network, path: Path, waveform: bool = False, int8: bool = False) -> None:
    """Export a network. With `waveform` it takes samples, and with `int8` its weights are quantised."""
    model = _graph(network, waveform, int8).serialized(_metadata(network))
    with atomic_write(path, FileKind.NETWORK) as draft:
        draft.write_bytes(model)
    if network.units and network.units.lexicon:
        log.info("%s: the model holds the %d words of its lexicon", path, len(network.units.lexicon))
