"""Run a network over audio or features, giving its output rows, labelled segments, or a class for each."""

from collections.abc import Sequence
from pathlib import Path

from tnet.api.writing import forward
from tnet.cli.common import execute, new_parser
from tnet.cli.decoding import add_segments
from tnet.cli.flags import add_input, add_outputs


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-forward", __doc__, "tnet-forward run/final.h5 hello.wav hello.ctm", "auto")
    parser.add_argument("model", metavar="NETWORK", type=Path)
    add_input(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        help="for rows: a name that ends in .h5 or .npz, htk:DIR, or a Kaldi table (ark:FILE); for segments: "
        "a name that ends in .ctm, .rttm, .TextGrid, .eaf or .txt (Audacity), textgrid:DIR, eaf:DIR, "
        "audacity:DIR, "
        "or Kaldi's file named segments; for one class a recording: .csv or .tsv",
    )
    parser.add_argument("--transform", metavar="NETWORK", type=Path, help="a front end to run first")
    parser.add_argument("--log", action="store_true", help="write the logarithm of the outputs")
    parser.add_argument("--no-softmax", action="store_true", help="leave out the last softmax")
    parser.add_argument(
        "--priors",
        metavar="FILE",
        help="subtract log priors from log outputs: class counts, or 'model' for stored ones",
    )
    add_outputs(parser)
    parser.add_argument(
        "--ivectors",
        metavar="RSPECIFIER|zeros",
        help="for a network from Kaldi: a table with an i-vector for each utterance, or zeros",
    )
    add_segments(parser, "segments")
    return execute(parser, argv, lambda flags: forward(**vars(flags)))
