"""The syntax of nnet1 files: components as records, whatever they compute."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tnet.base.errors import TnetError, located, suggest
from tnet.components.network import check_layer_count
from tnet.formats.kaldi.primitives import Reader, Writer, quoted

# A nested component may become two levels of layers.
MAX_DEPTH = 8
RATE, BIAS_RATE = "<LearnRateCoef>", "<BiasLearnRateCoef>"
_RATES = {RATE: 1.0, BIAS_RATE: 1.0}
_END = "<!EndOfComponent>"


def whole(names: str) -> dict[str, Any]:
    """Declare options that are integers, and have no default."""
    return {f"<{name}>": int for name in names.split()}


_POOL = whole("PoolSize PoolStep PoolStride")
_POOL_2D = whole("FmapXLen FmapYLen PoolXLen PoolYLen PoolXStep PoolYStep")
_LSTM = (
    whole("CellDim")
    | _RATES
    | {"<CellClip>": 50.0, "<DiffClip>": 1.0, "<CellDiffClip>": 0.0, "<GradClip>": 250.0}
)
_FILTERS, _LSTM_SET = "<Filters> matrix <Bias> vector", "matrix matrix vector vector vector vector matrix "

#: Each marker's options with their defaults, in Kaldi's order, and the tokens and items that follow them.
LAYOUTS: dict[str, tuple[dict[str, Any], str]] = {
    "<AffineTransform>": (_RATES | {"<MaxNorm>": 0.0}, "matrix vector"),
    "<LinearTransform>": ({RATE: 1.0}, "matrix"),
    "<Sigmoid>": ({}, ""),
    "<Tanh>": ({}, ""),
    "<Softmax>": ({}, ""),
    "<HiddenSoftmax>": ({}, ""),
    "<BlockSoftmax>": ({}, "integers"),
    "<ParametricRelu>": ({"<AlphaLearnRateCoef>": 0.0, "<BetaLearnRateCoef>": 0.0}, "vector vector"),
    "<Dropout>": ({"<DropoutRate>": 0.5}, ""),
    "<LengthNormComponent>": ({}, ""),
    "<Splice>": ({}, "integers"),
    "<Copy>": ({}, "integers"),
    "<AddShift>": ({RATE: 1.0}, "vector"),
    "<Rescale>": ({RATE: 1.0}, "vector"),
    "<Rbm>": ({}, "token token matrix vector vector"),
    "<ConvolutionalComponent>": (
        whole("PatchDim PatchStep PatchStride") | _RATES | {"<MaxNorm>": 0.0},
        _FILTERS,
    ),
    "<MaxPoolingComponent>": (_POOL, ""),
    "<AveragePoolingComponent>": (_POOL, ""),
    "<Convolutional2DComponent>": (
        _RATES | whole("FmapXLen FmapYLen FiltXLen FiltYLen FiltXStep FiltYStep ConnectFmap"),
        _FILTERS,
    ),
    "<MaxPooling2DComponent>": (_POOL_2D, ""),
    "<AveragePooling2DComponent>": (_POOL_2D, ""),
    "<LstmProjected>": (_LSTM, _LSTM_SET),
    "<BlstmProjected>": (_LSTM, _LSTM_SET * 2),
    "<RecurrentComponent>": ({"<GradClip>": 0.0, "<DiffClip>": 0.0} | _RATES, "matrix matrix vector"),
    "<ParallelComponent>": ({}, "<NestedNnetCount> networks </ParallelComponent>"),
    "<FramePoolingComponent>": (
        whole("FeatureDim") | {RATE: 0.01, "<Normalize>": False},
        "<FrameOffset> integers <FrameWeight> vectors",
    ),
    "<SimpleSentenceAveragingComponent>": (
        {"<GradientBoost>": 100.0, "<Shrinkage>": 0.0, "<OnlySumming>": False},
        "",
    ),
    "<SentenceAveragingComponent>": ({}, "network"),
    "<MultiBasisComponent>": ({"<SelectorLearnRateCoef>": 1.0}, "<Selector> network <NumBasis> networks"),
    "<KlHmm>": ({}, "doubles"),
}
_MARKERS = {marker.lower(): marker for marker in LAYOUTS} | {
    "<lstmprojectedstreams>": "<LstmProjected>",
    "<blstmprojectedstreams>": "<BlstmProjected>",
    "<biasedlinearity>": "<AffineTransform>",
    "<expand>": "<Splice>",
    "<affinetransformnobias>": "<LinearTransform>",
}
_NUMBERED = {"<ParallelComponent>": "<NestedNnet>", "<MultiBasisComponent>": "<Basis>"}
_OLDER_OPTIONS = {"<ClipGradient>": "<GradClip>", "<DropoutRetention>": "<DropoutRate>"}


@dataclass
class Record:
    """One component as the file has it: its marker, sizes, options, numbers and nested networks."""

    marker: str
    outputs: int
    inputs: int
    options: dict[str, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)
    networks: list[list["Record"]] = field(default_factory=list)
    place: str = ""  # for messages

    def __post_init__(self) -> None:
        known = LAYOUTS[self.marker][0]
        self.options = {token: self.options.get(token, default) for token, default in known.items()}
        for token, value in self.options.items():
            if value is int:  # which stands for no default
                raise TnetError(f"{self.place}: {token} is missing; add it")

    def numbers(self, names: str) -> list[int]:
        return [self.options[token] for token in whole(names)]


def read_marker(reader: Reader) -> tuple[str, str]:
    """Read a component's marker, and give today's spelling of it and its place."""
    word = reader.token("a component")
    if word.lower() not in _MARKERS:
        raise reader.error(f"unknown component {quoted(word)}; {suggest(word, LAYOUTS)}")
    return _MARKERS[word.lower()], str(reader.error(word))


def read_option(reader: Reader, known: dict[str, Any], options: dict[str, Any]) -> bool:
    """Add one of the `known` options, if one comes next."""
    if "<CellDim>" in known and reader.accept("<NumStream>"):  # today a flag of the trainer
        reader.count("the value of <NumStream>")
        return True
    word = reader.peek() if known else ""
    token = _OLDER_OPTIONS.get(word, word)
    if token not in known:
        return False
    reader.token()
    if known[token] is int:
        options[token] = reader.count(f"the value of {word}")
    elif isinstance(known[token], bool):
        options[token] = reader.boolean()
    else:
        value = reader.real(f"the value of {word}")
        if not abs(value) < 3e38:
            raise reader.unexpected(f"a finite value of {word}", str(value))
        # The shortest decimal, so that 0.1 is the same from text and from binary.
        options[token] = float(str(np.float32(1 - value if word == "<DropoutRetention>" else value)))
    return True


def read_records(reader: Reader, depth: int = 0) -> list[Record]:
    if depth > MAX_DEPTH:
        raise reader.error(f"components may be nested {MAX_DEPTH} deep; flatten the network")
    wrapped, records = reader.accept("<Nnet>"), []
    if reader.peek() == "<NumComponents>":
        raise reader.error(
            "this is a network of Kaldi's nnet2, which tnet does not read; give nnet1 or raw nnet3"
        )
    while not reader.accept("</Nnet>") and (wrapped or reader.peek()):
        if not reader.peek():
            raise reader.cut_short("the network (</Nnet>)")
        records.append(_read_record(reader, depth))
        with located(reader.name):
            check_layer_count(len(records))
    return records


def _read_record(reader: Reader, depth: int) -> Record:
    marker, place = read_marker(reader)
    outputs, inputs = reader.count("the number of outputs"), reader.count("the number of inputs")
    (known, payload), options = LAYOUTS[marker], dict[str, Any]()
    while read_option(reader, known, options):
        pass
    record = Record(marker, outputs, inputs, options, place=place)
    for item in payload.split():
        if item.startswith("<"):
            reader.expect(item)
        elif item == "network":
            record.networks.append(read_records(reader, depth + 1))
        elif item == "networks":
            for number in range(1, reader.count() + 1):
                reader.expect(_NUMBERED[marker])
                found = reader.integer()
                if found != number:
                    raise reader.unexpected(f"network number {number}", str(found))
                record.networks.append(read_records(reader, depth + 1))
        elif item == "vectors":
            record.items += [reader.vector() for _ in record.items[0]]
        else:
            record.items.append(getattr(reader, "matrix" if item == "doubles" else item)())
    reader.accept(_END)
    return record


def write_records(writer: Writer, records: list[Record]) -> None:
    writer.token("<Nnet>")
    writer.newline()
    for record in records:
        _write_record(writer, record)
    writer.token("</Nnet>")
    writer.newline()


def _write_record(writer: Writer, record: Record) -> None:
    known, payload = LAYOUTS[record.marker]
    writer.token(record.marker)
    writer.integer(record.outputs)
    writer.integer(record.inputs)
    writer.newline()
    scalars: dict[type, Callable[[Any], None]] = {
        type: writer.integer,
        bool: writer.boolean,
        float: writer.real,
    }
    for token, value in record.options.items():
        writer.token(token)
        scalars[type(known[token])](value)
    if known:
        writer.newline()
    items, networks = iter(record.items), list(record.networks)
    for item in payload.split():
        if item.startswith("<"):
            writer.token(item)
        elif item == "network":
            write_records(writer, networks.pop(0))
        elif item == "networks":
            writer.integer(len(networks))
            for number, network in enumerate(networks, 1):
                writer.token(_NUMBERED[record.marker])
                writer.integer(number)
                write_records(writer, network)
        elif item == "vectors":
            for vector in items:
                writer.vector(vector)
        elif item == "doubles":
            writer.matrix(next(items), double=True)
        else:
            getattr(writer, item)(next(items))
    writer.token(_END)
    writer.newline()
