"""Telling Kaldi's models apart, and reading and writing those that are networks of tnet's kind."""

import re
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.files import atomic_write, head
from tnet.base.kinds import KALDI_GMM_TOKENS, KALDI_PROTOTYPE, FileKind
from tnet.components.base import Component
from tnet.components.network import Network
from tnet.formats.kaldi.nnet1 import read_records, write_records
from tnet.formats.kaldi.nnet1_export import records_of
from tnet.formats.kaldi.nnet1_import import layers_of
from tnet.formats.kaldi.nnet3.model import read_model
from tnet.formats.kaldi.primitives import Reader, Writer, read_file
from tnet.formats.kaldi.prototypes import read_prototype

SEED = 777  # that of nnet-initialize
_OTHER_MODELS = {
    **dict.fromkeys(KALDI_GMM_TOKENS, "a Kaldi GMM, not a neural network; give an nnet1 or nnet3 network"),
    "<Nnet>": "an acoustic model of Kaldi's nnet2, which tnet does not read; give nnet1 or nnet3",
}


def _other_model(reader: Reader) -> TnetError:
    what = "a Kaldi transition model, not a neural network; give the network (final.nnet)"
    for line in iter(reader.line, b""):
        found = re.search("|".join(_OTHER_MODELS).encode(), line)
        if found:
            what = _OTHER_MODELS[found[0].decode()]
            break
    return TnetError(f"{reader.name}: this is {what}")


def _checked(reader: Reader, layers: list[Component]) -> Network:
    with located(reader.name):
        network = Network(layers)
        network.check_finite()
    return network


def read_from(reader: Reader) -> Network:
    """Read an nnet1 or nnet3 network."""
    acoustic = reader.accept("<TransitionModel>")
    if acoustic:
        reader.skip_past("</TransitionModel>", "the transition model")
    first = reader.peek()
    if first == "<Nnet3>":
        network = read_model(reader, acoustic)
    elif acoustic or first in KALDI_GMM_TOKENS:
        raise _other_model(reader)
    else:
        network = _checked(reader, layers_of(read_records(reader)))
    if reader.peek():
        raise reader.unexpected("nothing after the end of the network", reader.token())
    return network


def draw_from(reader: Reader, seed: int = SEED) -> Network:
    """Read a prototype, and draw its weights."""
    return _checked(reader, layers_of(read_prototype(reader, seed)))


def read(path: Path) -> Network:
    is_prototype = re.search(KALDI_PROTOTYPE, head(path, 200))
    return read_file(path, draw_from if is_prototype else read_from)


def check_writable(network: Network) -> None:
    records_of(network.layers)


def write(network: Network, path: Path, binary: bool) -> None:
    with atomic_write(path, FileKind.NETWORK) as draft, draft.open("wb") as file:
        write_records(Writer(file, binary).begin(), records_of(network.layers))
