"""Telling Kaldi's models apart, and reading and writing those that are networks of tnet's kind."""

import re
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.files import atomic_write, reading
from tnet.base.kinds import FileKind
from tnet.components.base import Component
from tnet.components.network import Network
from tnet.formats.kaldi.nnet1 import read_records, write_records
from tnet.formats.kaldi.nnet1_export import records_of
from tnet.formats.kaldi.nnet1_import import layers_of
from tnet.formats.kaldi.nnet3.model import read_model
from tnet.formats.kaldi.primitives import Reader, Writer
from tnet.formats.kaldi.prototypes import read_prototype

SEED = 777  # that of nnet-initialize
_PROTOTYPE = re.compile(rb"<NnetProto>|<\w+>\s+<(In|Out)putDim>")
_GMM = "a Kaldi GMM, not a neural network; give an nnet1 or nnet3 network"
_OTHER_MODELS = {
    "<DIMENSION>": _GMM,
    "<DiagGMM>": _GMM,
    "<FullGMM>": _GMM,
    "<Nnet>": "an acoustic model of Kaldi's nnet2, which tnet does not read; give nnet1 or nnet3",
}


def is_kaldi(start: bytes) -> bool:
    """Old nnet1 text has some of TNet's tags, but TNet has no brackets."""
    marks = rb"\[|Component>|<Nnet|<InputDim>|<TransitionModel>|<DIMENSION>"
    return start.startswith(b"\0B<") or (start.startswith(b"<") and bool(re.search(marks, start)))


def _other_model(reader: Reader) -> TnetError:
    what = "a Kaldi transition model, not a neural network; give the network (final.nnet)"
    for line in iter(reader.line, b""):
        if found := re.search("|".join(_OTHER_MODELS).encode(), line):
            what = _OTHER_MODELS[found[0].decode()]
            break
    return TnetError(f"{reader.name}: this is {what}")


def _checked(reader: Reader, layers: list[Component]) -> Network:
    with located(reader.name):
        network = Network(layers)
        network.check_finite()
    return network


def read_from(reader: Reader) -> Network:
    if acoustic := reader.accept("<TransitionModel>"):
        reader.skip_past("</TransitionModel>", "the transition model")
    if (first := reader.peek()) == "<Nnet3>":
        network = read_model(reader, acoustic)
    elif acoustic or first in ("<DIMENSION>", "<DiagGMM>", "<FullGMM>"):
        raise _other_model(reader)
    else:
        network = _checked(reader, layers_of(read_records(reader)))
    if reader.peek():
        raise reader.unexpected("nothing after the end of the network", reader.token())
    return network


def draw_from(reader: Reader, seed: int = SEED) -> Network:
    return _checked(reader, layers_of(read_prototype(reader, seed)))


def read(path: Path) -> Network:
    with reading(path), path.open("rb") as file:
        drawn = _PROTOTYPE.search(file.peek()[:200])
        return (draw_from if drawn else read_from)(Reader(file, path).begin())


def check_writable(network: Network) -> None:
    records_of(network.layers)


def write(network: Network, path: Path, binary: bool) -> None:
    with atomic_write(path, FileKind.NETWORK) as draft, draft.open("wb") as file:
        write_records(Writer(file, binary).begin(), records_of(network.layers))
