"""nnet1's prototypes: a line for each component, from which its first weights are drawn."""

import io
from functools import partial
from math import prod
from typing import Any

import numpy as np
import psutil

from tnet.base.errors import TnetError, located, suggest
from tnet.base.options import MAX_WIDTH
from tnet.components.network import Network, check_layer_count
from tnet.formats.kaldi.nnet1 import LAYOUTS, MAX_DEPTH, Record, read_marker, read_option, read_records, whole
from tnet.formats.kaldi.nnet1_import import LARGEST_MATRIX, divided, layers_of, shapes
from tnet.formats.kaldi.primitives import Reader, quoted, read_file

_AFFINE = {"<ParamStddev>": 0.1, "<BiasMean>": -2.0, "<BiasRange>": 2.0}
_RBM = {f"<{side}Bias{what}>": 0.0 for side in ("Visible", "Hidden") for what in ("Mean", "Range")}
_LSTM = {"<ParamRange>": 0.1, "<ParamScale>": 0.02}  # the second is the older name
_CMVN = "<VisibleBiasCmvnFilename>"
_VECTOR = ("<ReadVector>", "<BuildVector>")
#: Beyond a marker's own options: the numbers that steer the drawing, and the options that are no numbers.
_OPTIONS: dict[str, tuple[dict[str, float], tuple[str, ...]]] = {
    "<AffineTransform>": (_AFFINE, ()),
    "<ConvolutionalComponent>": (_AFFINE, ()),
    "<Convolutional2DComponent>": (_AFFINE, ()),
    "<LinearTransform>": ({"<ParamStddev>": 0.1}, ("<ReadMatrix>",)),
    "<LstmProjected>": (_LSTM, ()),
    "<BlstmProjected>": (_LSTM, ()),
    "<RecurrentComponent>": ({"<ParamScale>": 0.02}, ()),
    "<AddShift>": ({"<InitParam>": 0.0}, ()),
    "<Rescale>": ({"<InitParam>": 0.0}, ()),
    "<ParametricRelu>": ({"<Alpha>": 1.0, "<Beta>": 0.0}, ()),
    "<Rbm>": ({"<ParamStddev>": 0.1} | _RBM, ("<VisibleType>", "<HiddenType>", _CMVN)),
    "<Splice>": ({}, _VECTOR),
    "<Copy>": ({}, _VECTOR),
    "<BlockSoftmax>": ({}, ("<BlockDims>",)),
    "<ParallelComponent>": ({}, ("<NestedNnetProto>", "<NestedNnetFilename>")),
    "<SentenceAveragingComponent>": (
        {"<LearnRateFactor>": 100.0},
        ("<NestedNnetProto>", "<NestedNnetFilename>"),
    ),
    "<FramePoolingComponent>": ({}, ("<CentralOffset>", "<PoolSize>", "<PoolWeight>")),
}
#: Every component that has been read, nested ones too, with its options.
_Lines = list[tuple[Record, dict[str, Any]]]


def read_prototype(reader: Reader, seed: int) -> list[Record]:
    """Read a prototype, check its sizes, and then draw the weights of its components."""
    lines: _Lines = []
    records = _read_lines(reader, lines, 0)
    # The weights are still zeros, which take neither time nor memory, so this is the moment to check sizes.
    layers = layers_of(records)
    with located(reader.name):
        needed = sum(parameter.value.nbytes for parameter in Network(layers).parameters())
        if needed > psutil.virtual_memory().available:
            raise TnetError("its weights would not fit in the memory that is free; correct its sizes")
    random = np.random.default_rng(seed)
    for record, given in lines:
        sizes = shapes(record)
        if sizes:
            with located(record.place):
                record.items[-len(sizes) :] = _draw(record, given, random)
    return records


def _read_lines(reader: Reader, lines: _Lines, depth: int) -> list[Record]:
    if depth > MAX_DEPTH:
        raise reader.error(f"prototypes may be nested {MAX_DEPTH} deep; does one name itself?")
    records = []
    for number, line in enumerate(iter(reader.line, b""), 1):
        if line.strip() not in (b"", b"<NnetProto>", b"</NnetProto>"):
            # A reader of this line alone, which still counts from the top of the file.
            own = Reader(io.BytesIO(b"\n" * (number - 1) + line.rstrip()), reader.name)
            record, given = _read_line(own)
            with located(record.place):
                _outline(record, given, lines, depth)
            records.append(record)
            lines.append((record, given))
            with located(reader.name):
                check_layer_count(len(lines))
    return records


def _read_line(reader: Reader) -> tuple[Record, dict[str, Any]]:
    older = reader.peek().lower().endswith("streams>")
    marker, place = read_marker(reader)
    numbers, others = _OPTIONS.get(marker, ({}, ()))
    known, given = whole("InputDim OutputDim") | LAYOUTS[marker][0] | numbers, dict[str, Any]()
    while reader.peek():
        if not read_option(reader, known, given):
            token = reader.token().replace("NnetConfig>", "NnetProto>")
            if token not in others:
                raise reader.error(
                    f"{marker} has no option {quoted(token)}; {suggest(token, [*known, *others])}"
                )
            given[token] = _read_value(reader, token, several=marker == "<ParallelComponent>")
    if numbers is _LSTM and "<ParamRange>" not in given and (older or "<ParamScale>" in given):
        numbers = {"<ParamScale>": _LSTM["<ParamScale>"]}
    with located(place):
        outputs, inputs = _needed(given, "<OutputDim>"), _needed(given, "<InputDim>")
    return Record(marker, outputs, inputs, given, place=place), numbers | given


def _outline(record: Record, given: dict[str, Any], lines: _Lines, depth: int) -> None:
    """Give the component all that is not drawn, and zeros for the rest."""
    marker, others = record.marker, _OPTIONS.get(record.marker, ({}, ()))[1]
    if "<NestedNnetProto>" in others:
        read = partial(_read_lines, lines=lines, depth=depth + 1) if others[0] in given else read_records
        record.networks = [read_file(name, read) for name in _needed(given, *others)]
    elif marker == "<FramePoolingComponent>":
        record.items = _pools(record, given)
    elif LAYOUTS[marker][1] == "integers":
        record.items = [_needed(given, *others)]
    elif LAYOUTS[marker][1]:
        if marker not in _OPTIONS:
            raise TnetError("tnet cannot draw this component; take it from a network that has it")
        sizes = shapes(record)
        if max(map(prod, sizes)) > LARGEST_MATRIX:
            raise TnetError(f"it would have over {LARGEST_MATRIX} weights; correct its sizes")
        units = [_needed(given, token).lower() for token in others[:2] if marker == "<Rbm>"]
        record.items = [unit.replace("bernoulli", "bern").replace("gaussian", "gauss") for unit in units]
        record.items += [np.zeros(shape, np.float32) for shape in sizes]


def _pools(record: Record, given: dict[str, Any]) -> list[Any]:
    """Give the offsets and weights of a <FramePoolingComponent>.

    A pool of a negative size ends at its offset. Its weights are equal unless they are given.
    """
    offsets, sizes = _needed(given, "<CentralOffset>"), _needed(given, "<PoolSize>").astype(np.int64)
    frames, lengths = divided(record.inputs, record.options["<FeatureDim>"]), np.abs(sizes)
    if len(offsets) != len(sizes) or not lengths.all() or not 0 < lengths.sum() <= MAX_WIDTH:
        raise TnetError("each pool needs an offset and a size; correct <CentralOffset> or <PoolSize>")
    weights = given.get("<PoolWeight>", np.repeat(1 / lengths, lengths).astype(np.float32))
    if len(weights) != lengths.sum():
        raise TnetError(f"the pools need {lengths.sum()} weights; correct <PoolWeight>")
    return [
        (frames - 1) // 2 + offsets + np.minimum(0, sizes + 1),
        *np.split(weights, np.cumsum(lengths)[:-1]),
    ]


def _visible_bias(name: str, width: int) -> Any:
    """Give the logits of the inputs' means, which a network from cmvn-to-nnet subtracts."""
    first = read_file(name, read_records)[:1]
    if not first or first[0].marker != "<AddShift>" or len(first[0].items[0]) != width:
        raise TnetError(f"{name} must start with an <AddShift> of {width} values; make it with cmvn-to-nnet")
    means = np.clip(-first[0].items[0].astype(np.float64), 1e-4, 1 - 1e-4)
    return np.log(means / (1 - means))


def _needed(given: dict[str, Any], *tokens: str) -> Any:
    """Give the value of the first of these options that the line has."""
    for token in tokens:
        if token in given:
            return given[token]
    raise TnetError(f"{' or '.join(tokens)} is missing; add it")


def _read_value(reader: Reader, token: str, several: bool) -> Any:
    """Read an option that is no number. With `several`, nested networks are a list with an end mark."""
    if token in ("<ReadVector>", "<CentralOffset>", "<PoolSize>"):
        return reader.integers()
    if token == "<PoolWeight>":
        return reader.vector()
    if token.startswith("<Nested") and not several:
        return [reader.token()]
    if token == "<BlockDims>":
        return reader.numbers(reader.token().replace(",", ":").encode(errors="replace").split(b":"), np.int32)
    if not token.startswith(("<Nested", "<Build")):
        return reader.token()
    words = list(iter(lambda: reader.token(token), "</" + token[1:]))
    if token != "<BuildVector>":
        return words
    values: list[int] = []
    for word in words:
        parts = reader.numbers(word.encode(errors="replace").split(b":"), np.int32).tolist()
        step = parts[1] if len(parts) == 3 else 1
        span = range(parts[0], parts[-1] + (1 if step > 0 else -1), step) if step and len(parts) < 4 else ()
        if not 0 < len(span) <= MAX_WIDTH - len(values):
            raise reader.error(f"{word!r} is no usable range; write a, first:last or first:step:last")
        values += span
    return np.array(values)


def _draw(record: Record, given: dict[str, Any], random: np.random.Generator) -> list[Any]:
    """Draw a component's first weights from the distributions that Kaldi uses."""

    def spread(middle: float, width: float, shape: tuple[int, ...]) -> Any:
        return middle + width * (random.random(shape, np.float32) - 0.5)

    sizes = shapes(record)
    if "<ReadMatrix>" in given:
        return [read_file(given["<ReadMatrix>"], Reader.matrix)]
    if "<ParamStddev>" in given:
        items = [given["<ParamStddev>"] * random.standard_normal(sizes[0], np.float32)]
        rbm = record.marker == "<Rbm>"
        for side, shape in zip(("Visible", "Hidden") if rbm else ("",), sizes[1:], strict=False):
            items.append(spread(given[f"<{side}BiasMean>"], given[f"<{side}BiasRange>"], shape))
        if _CMVN in given:
            items[1] = _visible_bias(given[_CMVN], record.inputs)
        return items
    bound = given.get("<ParamRange>", given.get("<ParamScale>"))
    if bound is None:
        return [np.full(sizes[0], given[token], np.float32) for token in _OPTIONS[record.marker][0]]
    items = [spread(0, 2 * bound, shape) for shape in sizes]
    if record.marker == "<BlstmProjected>" and "<ParamRange>" in given:
        for bias in items[2::7]:
            np.split(bias, 4)[2][:] += 1  # the forget gate starts open
    return items
