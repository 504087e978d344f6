"""Put features and labels, or a text that ends in .txt, into an HDF5 archive."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnet.cli.common import add_input, execute, new_parser, with_progress
from tnet.corpus.packing import with_labels, with_weights
from tnet.errors import TnetError
from tnet.formats import archive, hdf5, text
from tnet.formats.features import Features
from tnet.formats.files import check_distinct
from tnet.formats.kaldi_tables import Table, is_specifier
from tnet.formats.lists import read_label_map
from tnet.formats.networks import read_network


def _vocabulary(source: Path, choice: str | None) -> list[str]:
    if choice is None or choice.isdecimal():
        return text.count_vocabulary(source, None if choice is None else max(2, int(choice)))
    if not hdf5.is_hdf5(Path(choice)):
        return read_label_map(Path(choice))
    if hdf5.holds_network(Path(choice)):
        words = read_network(Path(choice)).classes
    else:
        with archive.Archive(Path(choice)) as opened:
            words = opened.classes
    if not words:
        raise TnetError(f"{choice}: this file names no words; give a list of them, or a size")
    return words


def _pack_text(arguments: Namespace) -> None:
    source = Path(arguments.input)
    if arguments.labels or arguments.weights or arguments.htk_config:
        raise TnetError(f"{source}: a text is its own labels; leave out --labels, --weights and --htk-config")
    choice = arguments.vocabulary or (arguments.label_map and str(arguments.label_map))
    check_distinct(arguments.target, [source, Path(choice) if choice else None])
    groups = text.read_groups(source, _vocabulary(source, choice))
    archive.write(with_progress(groups), arguments.target)


def _source(name: str | None, commands: bool) -> Table | Path | None:
    return None if name is None else Table(name, commands) if is_specifier(name) else Path(name)


def run(arguments: Namespace) -> None:
    is_text = arguments.input.lower().endswith(".txt") and not is_specifier(arguments.input)
    if arguments.vocabulary or is_text:
        _pack_text(arguments)
        return
    features = Features(arguments.input, arguments.htk_config, commands=arguments.allow_commands)
    labels, weights = (
        _source(each, arguments.allow_commands) for each in (arguments.labels, arguments.weights)
    )
    read = [*features.files, arguments.label_map]
    for each in (labels, weights):
        read += each.files if isinstance(each, Table) else [each]
    check_distinct(arguments.target, read)
    classes = read_label_map(arguments.label_map) if arguments.label_map else None
    groups = with_progress(features.unpadded(features.padded_groups()))
    if weights:
        groups = with_weights(groups, weights)
    if labels:
        groups = with_labels(groups, labels, classes)
    elif classes:
        groups = (replace(group, classes=classes) for group in groups)
    archive.write(groups, arguments.target)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-pack", __doc__, "tnet-pack features.npz train.h5 --labels labels.npz")
    add_input(parser)
    parser.add_argument("target", metavar="TARGET.h5", type=Path)
    parser.add_argument(
        "--labels",
        metavar="SOURCE",
        help="an MLF, a Kaldi table of alignments or posteriors, or an .npz of class numbers, class names "
        "or dense targets",
    )
    parser.add_argument("--weights", metavar="SOURCE", help="frame weights: a Kaldi table, or an .npz")
    parser.add_argument(
        "--label-map", metavar="FILE", type=Path, help="the class names, in the order of the outputs"
    )
    parser.add_argument(
        "--vocabulary",
        metavar="SIZE|FILE",
        help="for text: how many words to keep, or a list, archive or network that has them",
    )
    return execute(parser, argv, run)
