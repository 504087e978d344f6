"""nnet1's components as layers."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.components.base import Component, create
from tnet.components.containers.parallel import Parallel
from tnet.formats.kaldi.nnet1 import Record

#: Markers whose layer has no options, and whose items are its parameters.
PLAIN = {
    "<Sigmoid>": "sigmoid",
    "<Tanh>": "tanh",
    "<HiddenSoftmax>": "softmax",
    "<Softmax>": "softmax",
    "<LengthNormComponent>": "length_norm",
    "<AddShift>": "shift",
    "<Rescale>": "scale",
    "<ParametricRelu>": "parametric_relu",
}
LSTM_CLIPS = {
    "cell_clip": "<CellClip>",
    "diff_clip": "<DiffClip>",
    "cell_diff_clip": "<CellDiffClip>",
    "grad_clip": "<GradClip>",
}
#: A few bytes can ask for a matrix that the file does not hold; none is made with more values than this.
LARGEST_MATRIX = 1 << 28


def assemble(kind: str, inputs: int, values: Sequence[Any] = (), **options: Any) -> Component:
    """Make a connected layer, with `values` as its first parameters."""
    layer = create(kind, options).connect(inputs)
    for parameter, value in zip(layer.parameters.values(), values, strict=False):
        parameter.value = np.require(value, np.float32, ["C", "A", "W"]).reshape(parameter.value.shape)
    return layer


def divided(total: int, part: int) -> int:
    if part < 1 or total < 0 or total % part:
        raise TnetError(f"its sizes do not fit, as {part} does not divide {total}; correct them")
    return total // part


def positions(length: int, size: int, step: int) -> int:
    """Count the places of a kernel along an axis, and refuse sizes that leave a rest."""
    return 1 + divided(length - size, step)


def check_shapes(arrays: Sequence[NDArray[Any]], shapes: Sequence[tuple[int, ...]]) -> None:
    for array, shape in zip(arrays, shapes, strict=True):
        if array.shape != shape:
            found, wanted = (" x ".join(map(str, sizes)) for sizes in (array.shape, shape))
            raise TnetError(
                f"it holds {found} numbers where its sizes call for {wanted}; correct the one or the other"
            )


def convolution(
    image: Sequence[int], window: Sequence[int], z_fastest: bool, filters: NDArray[Any], bias: NDArray[Any]
) -> Component:
    """Make a `conv` layer. `window` is the kernel's size in x and y, then its step in x and y."""
    (x, y, z), (size_x, size_y, step_x, step_y) = image, window
    check_shapes([filters, bias], [(len(filters), size_x * size_y * z), (len(filters),)])
    positions(x, size_x, step_x)  # for its check of the sizes
    positions(y, size_y, step_y)
    if not z_fastest:
        # With y fastest, x and z together are one axis of an image that has a single channel.
        filters = filters.reshape(len(filters), size_x, size_y, z).swapaxes(2, 3)
        x, size_x, step_x, z = x * z, size_x * z, step_x * z, 1
    geometry = {"input_shape": [x, y, z], "size": [size_x, size_y], "step": [step_x, step_y]}
    return assemble("conv", prod(image), [filters, bias], filters=len(filters), **geometry)


def pooling(average: bool, image: Sequence[int], size: Sequence[int], step: Sequence[int]) -> Component:
    for axis in zip(image, size, step, strict=True):
        positions(*axis)
    return assemble(
        "avg_pool" if average else "max_pool", prod(image), input_shape=image, size=size, step=step
    )


def image_and_window(record: Record) -> tuple[list[int], list[int]]:
    """Give a convolution's input shape, and its kernel's sizes and steps."""
    if record.marker == "<ConvolutionalComponent>":
        size, step, bands = record.numbers("PatchDim PatchStep PatchStride")
        frames = divided(record.inputs, bands)
        return [frames, bands, 1], [frames, size, 1, step]
    x, y, *window = record.numbers("FmapXLen FmapYLen FiltXLen FiltYLen FiltXStep FiltYStep")
    return [x, y, divided(record.inputs, x * y)], window


def shapes(record: Record) -> list[tuple[int, ...]]:
    """Give the shapes that a component's sizes demand of its last items."""
    outputs, inputs = record.outputs, record.inputs
    match record.marker:
        case "<AffineTransform>":
            return [(outputs, inputs), (outputs,)]
        case "<LinearTransform>" | "<KlHmm>":
            return [(outputs, inputs)]
        case "<AddShift>" | "<Rescale>":
            return [(inputs,)]
        case "<ParametricRelu>":
            return [(inputs,)] * 2
        case "<Rbm>":
            return [(outputs, inputs), (inputs,), (outputs,)]
        case "<RecurrentComponent>":
            return [(outputs, inputs), (outputs, outputs), (outputs,)]
        case "<LstmProjected>" | "<BlstmProjected>":
            cells, sets = record.options["<CellDim>"], 2 if record.marker == "<BlstmProjected>" else 1
            width = divided(outputs, sets)
            gates = [(4 * cells, inputs), (4 * cells, width), (4 * cells,)]
            return [*gates, *[(cells,)] * 3, (width, cells)] * sets
        case "<ConvolutionalComponent>" | "<Convolutional2DComponent>":
            (x, y, z), (size_x, size_y, step_x, step_y) = image_and_window(record)
            filters = divided(outputs, positions(x, size_x, step_x) * positions(y, size_y, step_y))
            return [(filters, size_x * size_y * z), (filters,)]
    return []


def frame_pooling_matrix(record: Record) -> NDArray[np.float32]:
    """Give the weights of the linear layer that does a <FramePoolingComponent>'s work."""
    width, (offsets, *weights) = record.options["<FeatureDim>"], record.items
    frames = divided(record.inputs, width)
    if record.outputs != len(weights) * width or record.outputs * record.inputs > LARGEST_MATRIX:
        raise TnetError(f"{len(weights)} pools of {width} values do not fit its sizes; correct them")
    mixing = np.zeros((len(weights), frames), np.float32)
    for row, first, own in zip(mixing, map(int, offsets), weights, strict=True):
        if not 0 <= first <= frames - len(own):
            raise TnetError(f"a pool reaches outside the {frames} frames; correct <FrameOffset>")
        row[first : first + len(own)] = own
    with np.errstate(invalid="ignore"):  # the network's check reports what is not finite
        return np.kron(mixing, np.eye(width, dtype=np.float32)).astype(np.float32)


def _fanned_out(
    inputs: int, columns: list[int], chains: list[list[Component]], *after: Component
) -> Component:
    """Make one layer of chains that may read the same columns."""
    return Parallel.of([[assemble("copy", inputs, columns=columns), Parallel.of(chains), *after]])


def _nested(record: Record) -> Component:
    chains, inputs = list(map(layers_of, record.networks)), record.inputs
    if not (chains and all(chains)):
        raise TnetError("a nested network is missing or empty; give it a component")
    taken, given = [chain[0].input_width for chain in chains], [chain[-1].output_width for chain in chains]
    if record.marker == "<ParallelComponent>":
        return Parallel.of(chains)
    if record.marker == "<SentenceAveragingComponent>" and taken == [inputs]:
        chains = [
            [*chains[0], assemble("utterance_mean", given[0])],
            [assemble("reshape", inputs, shape=inputs)],
        ]
        return _fanned_out(inputs, [*range(inputs)] * 2, chains)
    count, shared = len(chains) - 1, inputs - taken[0]
    if (taken[1:], given) != ([shared] * count, [count, *[record.outputs] * count]):
        raise TnetError("its nested networks do not fit its sizes; correct them")
    columns = [*range(shared)] * count + [*range(shared, inputs)]
    return _fanned_out(
        inputs, columns, [*chains[1:], chains[0]], assemble("mixture", sum(given), bases=count)
    )


def _layer(record: Record) -> Component:
    marker, outputs, inputs = record.marker, record.outputs, record.inputs
    options, items = record.options, record.items
    wanted = shapes(record)
    if wanted:
        check_shapes(items[-len(wanted) :], wanted)
    match marker:
        case "<ParametricRelu>" if (items[0] == 1).all() and not (items[1].any() or any(options.values())):
            return assemble("relu", inputs)
        case _ if marker in PLAIN:
            return assemble(PLAIN[marker], inputs, items)
        case "<AffineTransform>" | "<LinearTransform>":
            return assemble("linear", inputs, items, units=outputs)
        case "<FramePoolingComponent>":
            return assemble("linear", inputs, [frame_pooling_matrix(record)], units=outputs)
        case "<KlHmm>":
            return assemble("kl_hmm", inputs, items, units=outputs)
        case "<BlockSoftmax>":
            return assemble("block_softmax", inputs, sizes=items[0].tolist())
        case "<Splice>":
            return assemble("splice", inputs, offsets=items[0].tolist())
        case "<Copy>":
            return assemble("copy", inputs, columns=[number - 1 for number in items[0].tolist()])
        case "<Dropout>":
            return assemble("dropout", inputs, rate=options["<DropoutRate>"])
        case "<Rbm>":
            return assemble("rbm", inputs, items[2:], units=outputs, visible=items[0], hidden=items[1])
        case "<RecurrentComponent>":
            return assemble("recurrent", inputs, items, units=outputs, function="tanh")
        case "<SimpleSentenceAveragingComponent>":
            shrinkage, divide = options["<Shrinkage>"], not options["<OnlySumming>"]
            return assemble("utterance_mean", inputs, shrinkage=shrinkage, divide=divide)
        case "<LstmProjected>" | "<BlstmProjected>":
            sets = [items[first : first + 7] for first in range(0, len(items), 7)]
            values = [array for own in sets for array in (*own[:3], np.concatenate(own[3:6]), own[6])]
            clips = {name: max(0, options[token]) for name, token in LSTM_CLIPS.items()}
            sizes = {"cells": options["<CellDim>"], "projection": outputs // len(sets)}
            return assemble("lstm", inputs, values, bidirectional=len(sets) == 2, **sizes, **clips)
        case "<ConvolutionalComponent>" | "<Convolutional2DComponent>":
            return convolution(*image_and_window(record), options.get("<ConnectFmap>") != 0, *items)
        case "<MaxPoolingComponent>" | "<AveragePoolingComponent>":
            size, step, width = options.values()
            return pooling(
                "Average" in marker, [divided(inputs, width), 1, width], [size, 1, 1], [step, 1, 1]
            )
        case "<MaxPooling2DComponent>" | "<AveragePooling2DComponent>":
            x, y, *window = options.values()
            return pooling(
                "Average" in marker, [x, y, divided(inputs, x * y)], [*window[:2], 1], [*window[2:], 1]
            )
    return _nested(record)


def layers_of(records: list[Record]) -> list[Component]:
    """Turn components into layers, which remember their markers and options for a later export."""
    layers: list[Component] = []
    for record in records:
        with located(record.place):
            if layers and layers[-1].output_width != record.inputs:
                raise TnetError(
                    f"it takes {record.inputs} values but the component before it gives "
                    f"{layers[-1].output_width}; make the widths meet"
                )
            layer = _layer(record)
            if (layer.input_width, layer.output_width) != (record.inputs, record.outputs):
                raise TnetError(
                    f"it makes {layer.output_width} values of {layer.input_width}, not {record.outputs} of "
                    f"{record.inputs}; correct its header"
                )
        layer.origin = {"marker": record.marker, **record.options}
        if record.marker == "<FramePoolingComponent>":
            layer.origin["items"] = [item.tolist() for item in record.items]
        layers.append(layer)
    return layers
