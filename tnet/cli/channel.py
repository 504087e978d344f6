"""The flag that takes one channel of every recording."""

import argparse
import math

from tnet.cli.common import number


def add_channel(parser: argparse.ArgumentParser) -> None:
    counted = number(int, 1, math.inf, "channel; count from 1, which is left or A")
    parser.add_argument(
        "--channel",
        metavar="N|mean",
        type=lambda text: text if text == "mean" else counted(text),
        help="for audio: take this channel, counted from 1 (default: the mean, unless they differ)",
    )
