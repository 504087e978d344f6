"""Run a network over utterances, giving one output row for each input frame."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.backends import open_device
from tnet.cli.common import add_input, execute, new_parser, with_progress
from tnet.errors import TnetError, located
from tnet.formats.features import Features, choose_writer
from tnet.formats.files import Inputs
from tnet.formats.lists import read_priors
from tnet.formats.networks import read_network
from tnet.inference import forward_groups


def run(arguments: Namespace) -> None:
    ops = open_device(arguments.device, arguments.precision)
    counts = None if arguments.priors in (None, "model") else Path(arguments.priors)
    features = Features(arguments.input, arguments.htk_config, "TFEACAT", arguments.allow_commands)
    inputs = Inputs([arguments.network, arguments.transform, counts, *features.files])
    write = choose_writer(
        arguments.output, inputs, features.htk_options.natural_read_order, arguments.allow_commands
    )
    network = read_network(arguments.network)
    with located(arguments.network):
        network = network.up_to(arguments.layer) if arguments.layer else network
        if arguments.priors == "model" and network.priors is None:
            raise TnetError(
                "no priors are stored for these outputs; use a run's final.h5, or give --priors FILE"
            )
    if arguments.transform:
        transform = read_network(arguments.transform)
        with located(f"{arguments.transform} followed by {arguments.network}"):
            network = network.after(transform)
    priors = read_priors(counts) if counts else network.priors if arguments.priors else None
    groups = with_progress(features.padded_groups())
    outputs = forward_groups(
        ops, network, groups, logarithm=arguments.log, softmax=not arguments.no_softmax, priors=priors
    )
    write(features.unpadded(outputs))


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-forward", __doc__, "tnet-forward run/final.h5 test.h5 posteriors.npz", "fp32")
    parser.add_argument("network", metavar="NETWORK", type=Path)
    add_input(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        help="a name that ends in .h5 or .npz, htk:DIR, or a Kaldi table (ark:FILE)",
    )
    parser.add_argument("--transform", metavar="NETWORK", type=Path, help="a front end to run first")
    parser.add_argument("--log", action="store_true", help="write the logarithm of the outputs")
    parser.add_argument("--no-softmax", action="store_true", help="leave out the last softmax")
    parser.add_argument(
        "--priors",
        metavar="FILE",
        help="subtract log priors from log outputs: class counts, or 'model' for stored ones",
    )
    parser.add_argument("--layer", metavar="NAME", help="stop after this layer; tnet-info lists the names")
    return execute(parser, argv, run)
