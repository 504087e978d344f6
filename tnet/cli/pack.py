"""Put features and labels into an HDF5 archive."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnet.cli.common import add_input, execute, new_parser, with_progress
from tnet.corpus.packing import with_labels
from tnet.formats import archive
from tnet.formats.features import Features
from tnet.formats.files import check_distinct
from tnet.formats.lists import read_label_map


def run(arguments: Namespace) -> None:
    features = Features(arguments.input, arguments.htk_config)
    check_distinct(arguments.target, [*features.files, arguments.labels, arguments.label_map])
    classes = read_label_map(arguments.label_map) if arguments.label_map else None
    groups = with_progress(features.unpadded(features.padded_groups()))
    if arguments.labels:
        groups = with_labels(groups, arguments.labels, classes)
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
        type=Path,
        help="an MLF, or an .npz of class numbers, class names or dense targets",
    )
    parser.add_argument(
        "--label-map", metavar="FILE", type=Path, help="the class names, in the order of the outputs"
    )
    return execute(parser, argv, run)
