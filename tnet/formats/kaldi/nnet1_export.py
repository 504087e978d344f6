"""Layers as nnet1's components."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.components.base import Component
from tnet.components.columns import BlockTransform, Gather
from tnet.components.containers.parallel import Parallel
from tnet.components.dropout import Dropout
from tnet.components.images import Conv, Pool, window_columns
from tnet.components.linear import DiscreteLinear, Linear, SharedLinear
from tnet.components.network import Network
from tnet.components.normalize import ShiftScale
from tnet.components.rbm import Rbm
from tnet.components.sequence.lstm import Lstm
from tnet.components.sequence.recurrent import Recurrent
from tnet.components.sequence.whole_utterance import UtteranceMean
from tnet.components.softmax import BlockSoftmax
from tnet.components.splice import Splice
from tnet.formats.kaldi.nnet1 import RATE, Record
from tnet.formats.kaldi.nnet1_import import LSTM_CLIPS, PLAIN, frame_pooling_matrix, image_and_window

_PLAIN = {kind: marker for marker, kind in PLAIN.items()}


def records_of(layers: list[Component]) -> list[Record]:
    """Turn layers into the components that compute the same."""
    network, records = Network(layers).for_inference(), []
    for name, layer in zip(network.names, network.layers, strict=True):
        with located(f"layer '{name}'"):
            records += _records(layer, layer is network.layers[-1])
    return records or [_copy(np.arange(network.input_width), network.input_width)]


def _record(layer: Component, marker: str, *items: Any, **options: Any) -> Record:
    given = layer.origin | {f"<{name}>": value for name, value in options.items()}
    return Record(marker, layer.output_width, layer.input_width, given, list(items))


def _copy(columns: NDArray[np.int64], inputs: int) -> Record:
    return Record("<Copy>", columns.size, inputs, items=[columns.ravel() + 1])


def _blocks(
    layer: Component, matrices: list[NDArray[np.float32]], bias: NDArray[np.float32] | None
) -> Record:
    """Make a parallel component with a linear one for each matrix."""
    record = _record(layer, "<ParallelComponent>")
    for matrix, end in zip(matrices, np.cumsum(list(map(len, matrices))), strict=True):
        outputs, inputs = matrix.shape
        if bias is None:
            inner = Record("<LinearTransform>", outputs, inputs, {RATE: 0.0}, [matrix])
        else:
            inner = Record("<AffineTransform>", outputs, inputs, {}, [matrix, bias[end - outputs : end]])
        record.networks.append([inner])
    return record


def _linear(layer: Linear) -> Record:
    """Keep the marker that a layer came from while its weights, which may have been trained, fit it."""
    marker, weights, bias = layer.origin.get("marker", ""), layer.weights.value, layer.bias.value
    if marker == "<LinearTransform>" and not bias.any():
        return _record(layer, marker, weights)
    if marker == "<FramePoolingComponent>" and not bias.any():
        offsets, *pools = layer.origin["items"]
        record = _record(layer, marker, np.array(offsets), *(np.array(pool, np.float32) for pool in pools))
        if np.array_equal(frame_pooling_matrix(record), weights):
            return record
    return _record(layer, "<AffineTransform>", weights, bias)


def _conv(layer: Conv) -> list[Record]:
    windows, filters, bias = layer.windows, layer.weights.value, layer.bias.value
    marker = layer.origin.get("marker")
    if marker == "<Convolutional2DComponent>":
        record = _record(layer, marker, filters, bias)
        if not record.options["<ConnectFmap>"]:
            (_, _, z), (size_x, size_y, *_) = image_and_window(record)
            record.items[0] = filters.reshape(-1, size_x, z, size_y).swapaxes(2, 3).reshape(filters.shape)
        return [record]
    record = _record(layer, "<ConvolutionalComponent>", filters, bias, PatchDim=0, PatchStep=0, PatchStride=0)
    (x, y, z), size, step, before = windows.shape, windows.size, windows.step, []
    if size[0] == x and not any(windows.padding) and (y - size[1]) % step[1] == 0:
        patch = size[1] * z, step[1] * z, y * z
    else:
        # Kaldi convolves along one axis only, so the patches are laid end to end first.
        columns = window_columns(windows)
        before, record.inputs = [_copy(columns.clip(0), layer.input_width)], columns.size
        if any(windows.padding):
            inside = (columns.ravel() >= 0).astype(np.float32)
            before.append(Record("<Rescale>", columns.size, columns.size, {RATE: 0.0}, [inside]))
        patch = columns.shape[1], columns.shape[1], columns.size
    record.options |= zip(("<PatchDim>", "<PatchStep>", "<PatchStride>"), patch, strict=True)
    return [*before, record]


def _pool(layer: Pool) -> list[Record]:
    marker = layer.origin.get("marker", "")
    if marker.endswith("2DComponent>"):
        return [_record(layer, marker)]
    marker, windows = f"<{'Average' if layer.average else 'Max'}PoolingComponent>", layer.pooling.windows
    (x, y, z), size, step = windows.shape, windows.size[0], windows.step[0]
    if windows.counts[1:] == (y, z) and (x - size) % step == 0:
        return [_record(layer, marker, PoolSize=size, PoolStep=step, PoolStride=y * z)]
    columns = window_columns(windows).T
    record = _record(
        layer, marker, PoolSize=len(columns), PoolStep=len(columns), PoolStride=layer.output_width
    )
    record.inputs = columns.size
    return [_copy(columns, layer.input_width), record]


def _lstm(layer: Lstm) -> Record:
    items = []
    for parameters in layer.directions:
        own = {name: parameter.value for name, parameter in parameters.items()}
        items += [own["input_weights"], own["recurrent_weights"], own["bias"]]
        items += np.split(own.get("peepholes", np.zeros(3 * layer.cells, np.float32)), 3)
        items.append(own["projection"] if layer.projection else np.eye(layer.cells, dtype=np.float32))
    clips = {
        token[1:-1]: getattr(layer, name) for name, token in LSTM_CLIPS.items() if token not in layer.origin
    }
    marker = "<BlstmProjected>" if layer.bidirectional else "<LstmProjected>"
    return _record(layer, marker, *items, CellDim=layer.cells, **clips)


def _nested(layer: Parallel) -> Record:
    record, chains = _record(layer, layer.origin.get("marker", "<ParallelComponent>")), layer.chains
    if record.marker != "<ParallelComponent>" and isinstance(chains[0][1], Parallel):
        *first, last = chains[0][1].chains
        chains = [last, *first] if record.marker == "<MultiBasisComponent>" else [first[0][:-1]]
    record.networks = list(map(records_of, chains))
    return record


def _records(layer: Component, last: bool) -> list[Record]:
    values, width = [parameter.value for parameter in layer.parameters.values()], layer.input_width
    match layer:
        case SharedLinear():
            return [_blocks(layer, values[:1] * layer.instances, np.tile(values[1], layer.instances))]
        case DiscreteLinear():
            return [_blocks(layer, layer.matrices(), layer.bias.value)]
        case BlockTransform():
            return [_blocks(layer, values * layer.blocks, None)]
        case Linear():
            return [_linear(layer)]
        case ShiftScale():
            rate = layer.origin.get(RATE, 0.0)
            return [
                _record(layer, _PLAIN[part], parameter.value, LearnRateCoef=rate)
                for part, parameter in layer.parameters.items()
            ]
        case Gather():
            return [_copy(layer.sources, width)]
        case Splice():
            return [_record(layer, "<Splice>", np.array(layer.times))]
        case BlockSoftmax():
            return [_record(layer, "<BlockSoftmax>", np.array(layer.sizes))]
        case Dropout():
            return [_record(layer, "<Dropout>", DropoutRate=layer.rate)]
        case Rbm():
            return [_record(layer, "<Rbm>", layer.visible, layer.hidden, *values)]
        case UtteranceMean():
            marker = "<SimpleSentenceAveragingComponent>"
            return [_record(layer, marker, Shrinkage=layer.shrinkage, OnlySumming=not layer.divide)]
        case Recurrent(function="tanh"):
            return [_record(layer, "<RecurrentComponent>", *values)]
        case Lstm():
            return [_lstm(layer)]
        case Conv():
            return _conv(layer)
        case Pool():
            return _pool(layer)
        case Parallel():
            return [_nested(layer)]
        case Component(kind="reshape"):
            return []
        case Component(kind="relu"):
            return [
                _record(layer, "<ParametricRelu>", np.ones(width, np.float32), np.zeros(width, np.float32))
            ]
        case Component(kind="softmax"):
            return [_record(layer, layer.origin.get("marker", "<Softmax>" if last else "<HiddenSoftmax>"))]
        case Component(kind="kl_hmm"):
            return [_record(layer, "<KlHmm>", *values)]
        case _ if layer.kind in _PLAIN:
            return [_record(layer, _PLAIN[layer.kind], *values)]
    what = "a recurrent layer with a sigmoid" if isinstance(layer, Recurrent) else layer.kind
    raise TnetError(f"Kaldi's nnet1 has no component for {what}; use the HDF5 format")
