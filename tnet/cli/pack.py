"""Put features and labels into an HDF5 archive."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnet.cli.common import execute, new_parser, with_progress
from tnet.corpus.packing import with_labels
from tnet.formats import archive, npz
from tnet.formats.features import read_features
from tnet.formats.files import check_distinct
from tnet.formats.lists import read_label_map


def run(arguments: Namespace) -> None:
    check_distinct(arguments.target, [arguments.input, arguments.labels, arguments.label_map])
    classes = read_label_map(arguments.label_map) if arguments.label_map else None
    groups = with_progress(read_features(arguments.input))
    if arguments.labels:
        groups = with_labels(groups, npz.Arrays(arguments.labels), str(arguments.labels), classes)
    elif classes:
        groups = (replace(group, classes=classes) for group in groups)
    archive.write(groups, arguments.target)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-pack", __doc__, "tnet-pack features.npz train.h5 --labels labels.npz")
    parser.add_argument("input", metavar="INPUT", type=Path, help="an .npz keyed by utterance, or an archive")
    parser.add_argument("target", metavar="TARGET.h5", type=Path)
    parser.add_argument(
        "--labels", metavar="SOURCE", type=Path, help="an .npz of class numbers, class names or dense targets"
    )
    parser.add_argument(
        "--label-map", metavar="FILE", type=Path, help="the class names, in the order of the outputs"
    )
    return execute(parser, argv, run)
