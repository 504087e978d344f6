"""The flags that choose which of a network's outputs a command uses."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tnet.components.network import Network
from tnet.formats.networks import read_outputs


def add_outputs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--layer",
        metavar="NAME",
        help="end the network at this layer or Kaldi node; tnet-info lists the names",
    )
    parser.add_argument(
        "--subsample",
        metavar="N",
        type=int,
        default=1,
        help="give the outputs of frames 0, N, 2N, ... only, as Kaldi's chain models do with 3",
    )


def read_chosen(path: Path, arguments: Namespace) -> Network:
    return read_outputs(path, arguments.layer, arguments.subsample)
