"""Measure a network's errors on labelled or transcribed data, or the word errors of any program's text."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.api.scoring import score
from tnet.cli.common import execute, new_parser
from tnet.cli.decoding import add_search, add_segments
from tnet.cli.flags import add_reading


def run(arguments: Namespace) -> None:
    flags = vars(arguments)
    as_json = flags.pop("json")
    summary = score(**flags)
    print(json.dumps(summary.as_dict()) if as_json else summary)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-score", __doc__, "tnet-score run/final.h5 test.h5", "auto")
    parser.add_argument("model", metavar="NETWORK", nargs="?", type=Path)
    parser.add_argument("corpus", metavar="ARCHIVE", nargs="?", help="for a recogniser, audio will also do")
    parser.add_argument("--json", action="store_true", help="print JSON, with rates as fractions")
    parser.add_argument(
        "--hypotheses",
        metavar="FILE",
        nargs="+",
        action="extend",
        type=Path,
        help="score this text against --text, with no network; two files are compared by a paired test",
    )
    parser.add_argument(
        "--details", metavar="FILE", type=Path, help="write each utterance's aligned words, as text or .json"
    )
    add_reading(parser)
    add_segments(parser, "segments, for the phone error rate and for missed and false-alarm time")
    add_search(parser)
    return execute(parser, argv, run)
