"""The flags for segments, apart from what all commands share because decoding is slow to import."""

import argparse
import sys
from functools import partial

from tnet.cli.common import number
from tnet.components.network import Network
from tnet.inference.decoding.segments import PENALTY, class_names
from tnet.inference.decoding.selection import Selection, chosen_classes

_amount = number(float, 0, sys.float_info.max, "number of 0 or more")


def add_penalty(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--penalty",
        metavar="COST",
        type=_amount,
        default=PENALTY,
        help=f"for {purpose}: the log probability that a change of class costs; 0 smooths nothing "
        f"(default: {PENALTY:g})",
    )


def add_selection(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--keep", metavar="NAMES", help=f"for {purpose}: the classes to keep, as in 'speech music'"
    )
    add_seconds = partial(parser.add_argument, metavar="SECONDS", type=_amount, default=0.0)
    add_seconds("--min-duration", help=f"for {purpose}: leave out shorter segments")
    add_seconds("--pad", help=f"for {purpose}: lengthen each segment at both ends")


def selection_of(arguments: argparse.Namespace, network: Network) -> Selection:
    keep = None if arguments.keep is None else chosen_classes(arguments.keep, class_names(network))
    return Selection(keep, arguments.min_duration, arguments.pad)
