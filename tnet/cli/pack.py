"""Put audio or features and labels, or a text that ends in .txt, into an HDF5 archive."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from inspect import signature
from pathlib import Path

from tnet.api.packing import pack_together
from tnet.cli.common import execute, new_parser
from tnet.cli.flags import add_input
from tnet.corpus.reading import read_corpus


def run(arguments: Namespace) -> None:
    flags = vars(arguments)
    source, target, extractor = (flags.pop(name) for name in ("corpus", "target", "features"))
    reading = {name: flags.pop(name) for name in flags.keys() & signature(read_corpus).parameters}
    read = partial(read_corpus, source, keep_unlabelled=bool(arguments.label_with), **reading)
    pack_together(target, read, extractor=extractor, **flags)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-pack", __doc__, "tnet-pack recordings/ train.h5 --labels phones.ctm", "auto")
    add_input(parser)
    parser.add_argument("target", metavar="TARGET.h5", type=Path, help="with --shard-hours, a folder")
    parser.add_argument(
        "--labels",
        metavar="SOURCE",
        help="a CTM, an RTTM, an MLF, a folder of TextGrid or segment files, a Kaldi table of alignments "
        "or posteriors, or an .npz of class numbers, class names or dense targets",
    )
    parser.add_argument(
        "--utterance-labels",
        metavar="FILE|folders",
        help="one label for each recording: by the folder that it lies in, or from a file of 'name label' "
        "lines, or a CSV or TSV with a header",
    )
    parser.add_argument(
        "--skip-unlabelled",
        action="store_true",
        help="go on without the utterances that have no labels or transcript, and list them",
    )
    parser.add_argument(
        "--gaps", metavar="NAME", help="the class of the frames between the labels (default: sil)"
    )
    parser.add_argument(
        "--ignore", metavar="NAMES", help="labels whose frames count for nothing, as in 'q spn'"
    )
    parser.add_argument(
        "--features",
        metavar="SETTINGS",
        help="for audio: fbank (the default) or mfcc, then Kaldi's options, as in fbank,num-mel-bins=40; "
        "or a pretrained encoder, as in encoder,model=hf:openai/whisper-small,layer=6",
    )
    parser.add_argument(
        "--normalize",
        type=str.lower,
        choices=("utterance", "speaker"),
        help="for audio: give the features of each zero mean and unit variance",
    )
    parser.add_argument(
        "--like",
        metavar="FILE",
        type=Path,
        help="take the classes and feature settings of an archive, a folder of shards or a model",
    )
    parser.add_argument("--weights", metavar="SOURCE", help="frame weights: a Kaldi table, or an .npz")
    parser.add_argument(
        "--label-map",
        metavar="FILE",
        type=Path,
        help="the class names in the order of the outputs, or a symbol table such as phones.txt "
        "(default: the labels, sorted)",
    )
    parser.add_argument(
        "--vocabulary",
        metavar="SIZE|FILE",
        help="for text: how many words to keep, or a list, archive or network that has them",
    )
    parser.add_argument(
        "--label-with", metavar="MODEL", type=Path, help="let this recogniser write the missing transcripts"
    )
    parser.add_argument(
        "--shard-hours",
        metavar="HOURS",
        type=float,
        help="write a folder of archives with at most so much speech each; mpiexec shares them out",
    )
    parser.add_argument(
        "--resume", action="store_true", help="write the shards that the folder lacks, and add new utterances"
    )
    if any(flag.startswith(("--label-with", "-h", "--help")) for flag in argv or sys.argv):
        from tnet.cli.decoding import add_search  # slow to import

        add_search(parser)
    return execute(parser, argv, run)
