"""The flag that takes one channel of every recording."""

import argparse
import math

from tnet.cli.common import number


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel",
        metavar="N",
        type=number(int, 1, math.inf, "channel; count from 1, which is left or A"),
        help="for audio: take this channel, counted from 1 (default: the mean of all)",
    )
