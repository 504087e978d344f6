"""Convert a network to another format."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.cli.common import execute, new_parser
from tnet.cli.outputs import add_outputs, read_chosen
from tnet.formats.networks import FORMATS, choose_format, network_files, write_network
from tnet.formats.pretrained.wav2vec2 import reopen_encoder
from tnet.speech.features import EncoderSettings

_FLAGS = {
    "waveform": "for ONNX: take samples between -1 and 1, and compute the features in the graph",
    "int8": "for ONNX: store the weights in 8 bits, in about a quarter of the space",
}


def run(arguments: Namespace) -> None:
    check_distinct(arguments.target, network_files(arguments.source))
    if not (arguments.to and FORMATS[arguments.to].is_folder):
        check_writable(arguments.target, FileKind.NETWORK)
    flags = [flag for flag in _FLAGS if getattr(arguments, flag)]
    choose_format(arguments.target, arguments.to, flags)  # before the wait for a large source
    network = read_chosen(arguments.source, arguments)
    if arguments.encoder:
        settings = network.audio
        if not isinstance(settings, EncoderSettings):
            raise TnetError(f"{arguments.source}: its features come from no encoder; leave out --encoder")
        network.audio = reopen_encoder(settings, arguments.encoder).settings
    write_network(network, arguments.target, arguments.to, flags=flags)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-convert", __doc__, "tnet-convert old.nnet new.h5")
    parser.add_argument("source", metavar="SOURCE", type=Path, help="its format is known from its content")
    parser.add_argument("target", metavar="TARGET", type=Path, help="a file, or for sherpa-onnx a folder")
    parser.add_argument(
        "--to",
        type=str.lower,
        choices=FORMATS,
        help="default: by TARGET's suffix, .nnet, .h5, .onnx or .kaldi",
    )
    add_outputs(parser)
    parser.add_argument(
        "--encoder", metavar="MODEL", help="where the pretrained encoder that the features come from now lies"
    )
    for flag, text in _FLAGS.items():
        parser.add_argument(f"--{flag}", action="store_true", help=text)
    return execute(parser, argv, run)
