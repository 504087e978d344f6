"""The flags that several commands share, with one meaning in all of them."""

import math
from argparse import ArgumentParser
from pathlib import Path

from tnet.cli.common import number


def add_reading(parser: ArgumentParser) -> None:
    """Add the flags of every command that takes sound."""
    group = parser.add_argument_group("reading recordings")
    counted = number(int, 1, math.inf, "channel; count from 1, which is left or A")
    group.add_argument(
        "--channel",
        metavar="N|mean",
        type=lambda text: text if text == "mean" else counted(text),
        help="take this channel, counted from 1 (default: the mean, unless they differ)",
    )
    group.add_argument(
        "--speakers",
        metavar="FILE|folders",
        help="who speaks each recording, by an utt2spk file or by the folder that it lies in",
    )
    group.add_argument(
        "--text",
        metavar="SOURCE",
        type=Path,
        help="the transcripts: a file of 'name words...' lines, a folder with a .txt, a .lab or an "
        "annotation file for each recording, or one such file (default: those that INPUT brings)",
    )
    group.add_argument(
        "--tier",
        metavar="PATTERN",
        help="take the utterances from these tiers of each recording's .eaf, .TextGrid, .srt or .vtt, as in "
        "'tx@*' or 'Anna,Ben'; with tnet-pack's --labels, the labels' tier or suffix",
    )
    group.add_argument(
        "--skip-unreadable", action="store_true", help="go on without bad recordings, and list them"
    )
    group.add_argument(
        "--allow-commands", action="store_true", help="run the shell commands inside Kaldi lists (scp:)"
    )


def add_input(parser: ArgumentParser) -> None:
    """Add INPUT, which is audio or features, and the flags for reading it."""
    parser.add_argument(
        "corpus",
        metavar="INPUT",
        help="audio (a sound file, a folder, a list, a Kaldi data directory or a manifest), "
        "an HDF5 archive, an .npz keyed by utterance, an HTK file, a list of HTK files (.scp), "
        "or a Kaldi table (ark:FILE, scp:FILE)",
    )
    add_reading(parser)
    parser.add_argument(
        "--htk-config",
        metavar="FILE",
        type=Path,
        help="HTK's processing of INPUT: TARGETKIND, CMEANMASK, ...",
    )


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
