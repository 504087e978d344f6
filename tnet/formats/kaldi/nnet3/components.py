"""nnet3's components: how their fields are read, and the layers that they become."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.components.base import Component
from tnet.components.containers.parallel import Parallel
from tnet.components.network import check_layer_count
from tnet.formats.kaldi.nnet1_import import assemble, check_shapes, convolution, divided, pooling
from tnet.formats.kaldi.primitives import Reader, quoted

#: How a field is read, by its token. Any other is a real number. Their order has changed over the years.
_FIELDS: dict[str, Callable[[Reader], Any]] = {
    r"(Linear|Filter)Params|Linear:Params": Reader.matrix,
    r"(Bias)?Params|Bias|Scales|Offsets|(Value|Deriv)Avg|OderivRms|Stats(Mean|Var)": Reader.vector,
    r"TimeOffsets|ColumnMap": Reader.integers,
    r"Continuous|(GeneralDropout|SpecAugmentTimeMask):TestMode": lambda reader: True,
    r"IsGradient|UseNaturalGradient|TestMode|DropoutPerFrame|AddLogStddev": Reader.boolean,
    r"IncludeVarinance|OutputStddevs": Reader.boolean,  # Kaldi's spelling
    r"(Rank|Alpha)InOut": lambda reader: (reader.real(), reader.real()),
    r"\w*Dim|(Filt|Pool).(Step|Size)|InputVectorization|\w+Period|\w+Context": Reader.count,
    r"Num(Blocks|Repeats|LogCountFeatures)": Reader.count,
}
_SMALLEST_SCALE = 1e-4  # of a ScaleAndOffsetComponent


class Fields(dict[str, Any]):
    def __missing__(self, key: str) -> None:
        raise TnetError(f"<{key}> is missing; is the file damaged?")


@dataclass(frozen=True)
class Stored:
    """A component as the file has it. One of a type that tnet does not know has no fields."""

    kind: str
    fields: Fields


def _check_width(given: int, taken: int) -> None:
    if given != taken:
        raise TnetError(f"it takes {taken} values but is given {given}; make the widths meet")


def _repeated(values: NDArray[Any], width: int) -> NDArray[Any]:
    return np.tile(values, divided(width, len(values)))


def scaled(width: int, factors: Any) -> list[Component]:
    return [assemble("scale", width, [np.broadcast_to(factors, width)])] if np.any(factors != 1) else []


def _function(kind: str, fields: Fields, width: int) -> list[Component]:
    _check_width(width, fields["Dim"])
    return [assemble(kind, width)]


def _nothing(fields: Fields, width: int) -> list[Component]:
    _check_width(width, fields["Dim"])
    return []


def _dropout(fields: Fields, width: int) -> list[Component]:
    """Scale by the share that is kept, as this dropout does at inference, unlike Kaldi's later ones."""
    return _nothing(fields, width) + scaled(width, 1 - fields["DropoutProportion"])


def _weights(fields: Fields, width: int, blocks: int = 1) -> list[NDArray[Any]]:
    weights, bias = fields.get("Params"), fields.get("BiasParams", ())
    weights = fields["LinearParams"] if weights is None else weights
    _check_width(width, blocks * weights.shape[1])
    bias = bias if len(bias) else np.zeros(len(weights))
    check_shapes([bias], [weights.shape[:1]])
    return [weights, bias]


def _affine(fields: Fields, width: int) -> list[Component]:
    values = _weights(fields, width)
    return [assemble("linear", width, values, units=len(values[1]))]


def _fixed_affine(fields: Fields, width: int) -> list[Component]:
    """Make an LDA or a cosine transform, which stays fixed in training and in float under `--int8`."""
    weights, bias = _weights(fields, width)
    product = assemble("block_transform", width, [weights], blocks=1, units=len(bias))
    return [product, assemble("shift", len(bias), [bias])] if bias.any() else [product]


def _block_affine(fields: Fields, width: int) -> list[Component]:
    blocks = fields["NumBlocks"]
    values = _weights(fields, width, blocks)
    return [assemble("discrete_linear", width, values, blocks=blocks, units=len(values[1]))]


def _repeated_affine(fields: Fields, width: int) -> list[Component]:
    count = fields["NumRepeats"]
    values = _weights(fields, width, count)
    return [assemble("shared_linear", width, values, instances=count, units=count * len(values[1]))]


def _elementwise(kind: str, name: str, fields: Fields, width: int) -> list[Component]:
    _check_width(width, fields.get("Dim", len(fields[name])))
    return [assemble(kind, width, [_repeated(fields[name], width)])]


def _scale_and_offset(fields: Fields, width: int) -> list[Component]:
    scales, shift = fields["Scales"], _elementwise("shift", "Offsets", fields, width)
    scales = np.where(scales < 0, -1, 1) * np.maximum(np.abs(scales), _SMALLEST_SCALE)
    return scaled(width, _repeated(scales, width)) + shift


def _batch_norm(fields: Fields, width: int) -> list[Component]:
    """Normalise by the statistics that Kaldi gathered, in training too. An untrained model has none."""
    _check_width(width, fields["Dim"])
    mean, variance = fields["StatsMean"], fields["StatsVar"].astype(np.float64)
    check_shapes([mean, variance], [(fields["BlockDim"],)] * 2)
    variance = np.maximum(variance, 0) if fields["Count"] else np.ones(len(mean))
    scale = fields["TargetRms"] / np.sqrt(variance + fields["Epsilon"])
    return [assemble("normalize", width, [_repeated(-mean, width), _repeated(scale, width)])]


def _normalize(fields: Fields, width: int) -> list[Component]:
    _check_width(width, fields["Dim"] if "Dim" in fields else fields["InputDim"])
    if fields.get("AddLogStddev"):
        raise TnetError("tnet does not read add-log-stddev=true")
    block = fields.get("BlockDim", width)
    blocks = divided(width, block)
    check_layer_count(blocks)
    layer = assemble("length_norm", block)
    layer = Parallel.of([[layer]] * blocks) if blocks > 1 else layer
    return [layer, *scaled(width, fields.get("TargetRms", 1) * block**0.5)]


def _permute(fields: Fields, width: int) -> list[Component]:
    _check_width(width, len(fields["ColumnMap"]))
    return [assemble("copy", width, columns=fields["ColumnMap"].tolist())]


def _axes(fields: Fields, pattern: str, letters: str = "XYZ") -> list[int]:
    return [fields[pattern.format(letter)] for letter in letters]


def _image(fields: Fields, width: int) -> list[int]:
    x, y, z = _axes(fields, "Input{}Dim")
    _check_width(width, x * y * z)
    return [x, y, z]


def _max_pooling(fields: Fields, width: int) -> list[Component]:
    return [pooling(False, _image(fields, width), _axes(fields, "Pool{}Size"), _axes(fields, "Pool{}Step"))]


def _convolution(fields: Fields, width: int) -> list[Component]:
    window = _axes(fields, "Filt{}Dim", "XY") + _axes(fields, "Filt{}Step", "XY")
    values = fields["FilterParams"], fields["BiasParams"]
    return [convolution(_image(fields, width), window, fields["InputVectorization"] != 0, *values)]


#: From a component's fields and the width that it is given to its layers. A Tdnn is given its frames joined.
LAYERS: dict[str, Callable[[Fields, int], list[Component]]] = {
    **dict.fromkeys(("Affine", "NaturalGradientAffine", "Linear", "Tdnn"), _affine),
    **dict.fromkeys(("RepeatedAffine", "NaturalGradientRepeatedAffine"), _repeated_affine),
    **dict.fromkeys(("NoOp", "GeneralDropout", "SpecAugmentTimeMask"), _nothing),
    "BlockAffine": _block_affine,
    "FixedAffine": _fixed_affine,
    "FixedScale": partial(_elementwise, "scale", "Scales"),
    "FixedBias": partial(_elementwise, "shift", "Bias"),
    "PerElementScale": partial(_elementwise, "scale", "Params"),
    "NaturalGradientPerElementScale": partial(_elementwise, "scale", "Params"),
    "PerElementOffset": partial(_elementwise, "shift", "Offsets"),
    "ScaleAndOffset": _scale_and_offset,
    "RectifiedLinear": partial(_function, "relu"),
    "Sigmoid": partial(_function, "sigmoid"),
    "Tanh": partial(_function, "tanh"),
    "Softmax": partial(_function, "softmax"),
    "LogSoftmax": partial(_function, "log_softmax"),
    "BatchNorm": _batch_norm,
    "Normalize": _normalize,
    "Dropout": _dropout,
    "Permute": _permute,
    "Maxpooling": _max_pooling,
    "Convolution": _convolution,
}
EXTRACTION, POOLING = "StatisticsExtraction", "StatisticsPooling"
KINDS = {*LAYERS, EXTRACTION, POOLING}
#: Kaldi's recipes have nnet3-xvector-compute pad a shorter utterance to this many frames.
_SHORTEST_CHUNK = 25


def statistics_pool(extraction: Fields, fields: Fields, width: int, margins: list[int]) -> list[Component]:
    """Make one layer of the two that pool. `margins` are the end frames whose context is incomplete."""
    if fields["LeftContext"] or extraction["InputPeriod"] != 1 or fields["NumLogCountFeatures"]:
        raise TnetError(
            "tnet pools all frames of a whole utterance, as in mean+stddev(0:1:1:10000), and no moving "
            "window, every few frames or counts"
        )
    deviation = extraction["IncludeVarinance"]
    if deviation != fields["OutputStddevs"]:
        raise TnetError("tnet pools means and standard deviations, but no raw squares")
    _check_width(width, extraction["InputDim"])
    _check_width(1 + (2 * width if deviation else width), fields["InputDim"])
    edges: dict[str, Any] = {"margins": margins, "min_frames": max(_SHORTEST_CHUNK, sum(margins) + 1)}
    floor = fields["VarianceFloor"]
    return [assemble("statistics_pool", width, deviation=deviation, variance_floor=floor, **edges)]


def read_component(reader: Reader) -> Stored:
    marker, fields = reader.token("a component"), Fields()
    kind, end = marker[1:].removesuffix("Component>"), f"</{marker[1:]}"
    if not re.fullmatch(r"<\w+Component>", marker, re.ASCII):
        raise reader.unexpected("a component", marker)
    if kind not in KINDS:  # it does no harm unless an output needs it
        reader.skip_past(end, quoted(marker))
        return Stored(kind, fields)
    for token in iter(partial(reader.token, marker), end):
        if token == marker:  # some old files close a component with its opening token
            break
        if not re.fullmatch(r"<\w+>", token):
            raise reader.unexpected(f"a field of {marker}", token)
        name = token[1:-1]
        matching = (
            read
            for names, read in _FIELDS.items()
            if re.fullmatch(names, name) or re.fullmatch(names, f"{kind}:{name}")
        )
        fields[name] = next(matching, Reader.real)(reader)
    return Stored(kind, fields)
