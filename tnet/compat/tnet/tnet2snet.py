"""tnet2snet: one or more networks as an SNet transform."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import located
from tnet.base.files import check_distinct
from tnet.components.base import Component
from tnet.components.network import Network
from tnet.formats.networks import FORMATS, read_network, warn_of_losses
from tnet.formats.tnet_text import snet


def run(words: Sequence[str], device: str, precision: str) -> None:
    parser = argparse.ArgumentParser("tnet2snet", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--bndim", type=int, help="stop each file after its first layer with this many outputs"
    )
    parser.add_argument("sources", metavar="NETWORK", type=Path, nargs="+")
    parser.add_argument("target", metavar="OUTPUT", type=Path)
    arguments = parser.parse_intermixed_args(words)
    check_distinct(arguments.target, arguments.sources)
    chain: list[Component] = []
    exported = []
    for source in arguments.sources:
        network = read_network(source)
        warn_of_losses(network, arguments.target, FORMATS["tnet"])  # SNet's text holds no more
        layers = network.layers
        ends = (index + 1 for index, layer in enumerate(layers) if layer.output_width == arguments.bndim)
        layers = layers[: next(ends, None)]
        with located(source):
            chain = Network(chain + layers).layers  # which checks that the widths meet
            exported += [part for layer in layers for part in snet.layers_of(layer)]
    snet.write(exported, arguments.target)
