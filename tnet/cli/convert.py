"""Convert a network to another format, or sentences to a language model."""

from collections.abc import Sequence
from pathlib import Path

from tnet.api.converting import ARPA, convert
from tnet.cli.common import execute, new_parser
from tnet.cli.flags import add_outputs
from tnet.formats.networks import FORMATS

_FLAGS = {
    "waveform": "for ONNX: take samples between -1 and 1, and compute the features in the graph",
    "int8": "for ONNX: store the weights in 8 bits, in about a quarter of the space",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-convert", __doc__, "tnet-convert old.nnet new.h5")
    parser.add_argument("source", metavar="SOURCE", type=Path, help="its format is known from its content")
    parser.add_argument("target", metavar="TARGET", type=Path, help="a file, or for sherpa-onnx a folder")
    parser.add_argument(
        "--to",
        type=str.lower,
        choices=[*FORMATS, ARPA],
        help="default: by TARGET's suffix, .nnet, .h5, .onnx, .kaldi or .arpa",
    )
    parser.add_argument(
        "--from",
        dest="from_",
        metavar="LAYER",
        help="start the network at this layer, so that an old script can apply its own feature transform",
    )
    add_outputs(parser)
    parser.add_argument(
        "--encoder", metavar="MODEL", help="where the pretrained encoder that the features come from now lies"
    )
    for flag, text in _FLAGS.items():
        parser.add_argument(f"--{flag}", action="store_true", help=text)
    return execute(parser, argv, lambda flags: convert(**vars(flags)))
