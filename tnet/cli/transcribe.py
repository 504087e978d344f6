"""Turn speech into words with a recogniser: as text, with times and confidences, or as subtitles."""

from collections.abc import Sequence
from pathlib import Path

from tnet.api.writing import transcribe
from tnet.cli.common import execute, new_parser
from tnet.cli.decoding import add_search
from tnet.cli.flags import add_input


def main(argv: Sequence[str] | None = None) -> int:
    example = "tnet-transcribe run/final.h5 talk.wav talk.srt --lm sentences.txt"
    parser = new_parser("tnet-transcribe", __doc__, example, "auto")
    parser.add_argument("model", metavar="MODEL", type=Path)
    add_input(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        nargs="?",
        help="a name that ends in .txt, .ctm, .json, .srt, .vtt, .TextGrid or .eaf; or srt:DIR, vtt:DIR, "
        "textgrid:DIR or eaf:DIR (default: text on standard output)",
    )
    add_search(parser)
    return execute(parser, argv, lambda flags: transcribe(**vars(flags)))
