"""Measure a network's loss and frame accuracy on labelled data."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tnet.backends import open_device
from tnet.cli.common import execute, new_parser
from tnet.formats.networks import read_network
from tnet.training.scoring import score_archive


def run(arguments: Namespace) -> None:
    ops = open_device(arguments.device, arguments.precision)
    score = score_archive(ops, read_network(arguments.network), arguments.archive)
    figures = {key: value for key, value in asdict(score).items() if key != "perplexity" or value}
    print(json.dumps(figures) if arguments.json else f"{score}, frames {score.frames}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-score", __doc__, "tnet-score run/final.h5 test.h5", "fp32")
    parser.add_argument("network", metavar="NETWORK", type=Path)
    parser.add_argument("archive", metavar="ARCHIVE", type=Path)
    parser.add_argument("--json", action="store_true", help="print JSON, with the accuracy as a fraction")
    return execute(parser, argv, run)
