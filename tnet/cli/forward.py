"""Run a network over audio or features, giving its output rows, labelled segments, or a class for each."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tnet.backends import open_device
from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs
from tnet.cli.channel import add_channel
from tnet.cli.common import add_input, execute, new_parser
from tnet.cli.listening import NetworkInput, open_input
from tnet.cli.outputs import add_outputs, read_chosen
from tnet.cli.penalty import add_penalty, add_selection, selection_of
from tnet.components.network import Network
from tnet.formats.annotations.writing import (
    ANSWER_FORMATS,
    SEGMENT_FORMATS,
    AnnotationOutput,
    annotation_output,
)
from tnet.formats.features import Writer, choose_writer
from tnet.formats.kaldi.tables import Table
from tnet.formats.lists import read_priors
from tnet.formats.networks import network_files, read_network
from tnet.inference.decoding.answers import answers
from tnet.inference.decoding.segments import segmented
from tnet.inference.decoding.selection import Selection
from tnet.inference.forward import forward_stream
from tnet.inference.ivectors import Ivectors, ivector_layer

log = logging.getLogger(__name__)


def _read_network(arguments: Namespace) -> Network:
    network = read_chosen(arguments.network, arguments)
    with located(arguments.network):
        if arguments.priors == "model" and network.priors is None:
            raise TnetError(
                "no priors are stored for these outputs; use a run's final.h5, or give --priors FILE"
            )
    if arguments.transform:
        transform = read_network(arguments.transform)
        with located(f"{arguments.transform} followed by {arguments.network}"):
            network = network.after(transform)
    return network


def _ivectors(network: Network, arguments: Namespace) -> Ivectors | None:
    if arguments.ivectors:
        return Ivectors(Table(arguments.ivectors, arguments.allow_commands), network)
    if ivector_layer(network):
        log.warning("%s takes i-vectors; without --ivectors, they are zeros", arguments.network)
    return None


def _segment_writer(
    output: AnnotationOutput, network: Network, inputs: Inputs, arguments: Namespace
) -> Writer:
    if network.timing.pools:
        raise TnetError(f"{arguments.output}: this network answers once for each recording; write a .csv")
    if not network.softmax or arguments.no_softmax:
        raise TnetError(
            f"{arguments.output}: segments need class probabilities; use a network that ends in a softmax, "
            "without --layer and --no-softmax"
        )
    selection = selection_of(arguments, network)
    if output.form == "segments" and not selection.keep:
        log.warning("warning: Kaldi's segments name no classes, and all are written; --keep chooses some")
    return lambda scores: output.write(segmented(network, scores, arguments.penalty, selection), inputs)


def _answer_writer(
    output: AnnotationOutput, network: Network, inputs: Inputs, arguments: Namespace
) -> Writer:
    path = output.path
    if arguments.layer or arguments.log or arguments.no_softmax or arguments.priors:
        raise TnetError(
            f"{path}: this gets each recording's class and its probability; leave out --layer, --log, "
            "--no-softmax and --priors, or write an .npz"
        )
    if not (network.timing.pools and network.softmax and len(network.softmax.blocks) == 1):
        raise TnetError(
            f"{path}: one class for each recording needs a network with a statistics_pool and one softmax, "
            "such as that of the recipe 'classifier'; write an .npz, or segments such as a .ctm"
        )
    return lambda probabilities: output.write(answers(network, probabilities), inputs)


def run(arguments: Namespace) -> None:
    ops = open_device(arguments.device, arguments.precision)
    counts = None if arguments.priors in (None, "model") else Path(arguments.priors)
    corpus = open_input(arguments, "TFEACAT")
    network = _read_network(arguments)
    features = NetworkInput(ops, corpus, network, arguments.transform or arguments.network)
    if network.timing.thins and any(corpus.padding):
        raise TnetError(
            f"{arguments.htk_config}: this network gives fewer rows than it takes, so the added frames could "
            "not be taken off again; leave out STARTFRMEXT and ENDFRMEXT"
        )
    ivectors = _ivectors(network, arguments)
    networks = [
        file for each in (arguments.network, arguments.transform) if each for file in network_files(each)
    ]
    inputs = Inputs([*networks, counts, *features.files, *(ivectors.files if ivectors else [])])
    output: str = arguments.output
    if segments := annotation_output(output, SEGMENT_FORMATS):
        write = _segment_writer(segments, network, inputs, arguments)
    elif selection_of(arguments, network) != Selection():
        raise TnetError(
            f"{output}: this gets a row for each frame; leave out --keep, --min-duration and --pad, "
            "or write segments such as a .ctm"
        )
    elif table := annotation_output(output, ANSWER_FORMATS):
        write = _answer_writer(table, network, inputs, arguments)
    else:
        write = choose_writer(
            output, inputs, bool(corpus.features and corpus.features.little_endian), arguments.allow_commands
        )
    forward = partial(
        forward_stream,
        ops,
        ivectors.network if ivectors else network,
        logarithm=arguments.log or bool(segments),
        softmax=not arguments.no_softmax,
        priors=read_priors(counts) if counts else network.priors if arguments.priors else None,
        # HTK's padding is taken off whole utterances.
        whole=any(corpus.padding),
    )
    # Reading, computing and writing each have a thread.
    with (
        features.read() as stream,
        forward(stream.map(ivectors.appended) if ivectors else stream).prefetched() as outputs,
    ):
        write(outputs.trimmed(*corpus.padding).with_progress())


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-forward", __doc__, "tnet-forward run/final.h5 hello.wav hello.ctm", "fp32")
    parser.add_argument("network", metavar="NETWORK", type=Path)
    add_input(parser)
    add_channel(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        help="for rows: a name that ends in .h5 or .npz, htk:DIR, or a Kaldi table (ark:FILE); for segments: "
        "a name that ends in .ctm, .rttm, .TextGrid or .txt (Audacity), textgrid:DIR, audacity:DIR, "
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
        metavar="RSPECIFIER",
        help="for a network from Kaldi: a table with an i-vector for each utterance (default: zeros)",
    )
    add_penalty(parser, "segments")
    add_selection(parser, "segments")
    return execute(parser, argv, run)
