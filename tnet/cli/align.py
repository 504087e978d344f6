"""Find the times of the words and phones in transcribed recordings, by an aligner or a recogniser."""

from collections.abc import Sequence
from pathlib import Path

from tnet.api.aligning import align
from tnet.cli.common import execute, new_parser, number
from tnet.cli.flags import add_reading


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-align", __doc__, "tnet-align corpus/ grids/ --lexicon lexicon.txt", "auto")
    parser.add_argument(
        "corpus",
        metavar="CORPUS",
        help="a folder of recordings, each with a .txt or .lab; a Kaldi data directory; a manifest; "
        "or other audio with --text",
    )
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        type=Path,
        help="the folder for TextGrids, sentences, scores and model; or one .TextGrid, .eaf, .srt, .vtt, "
        ".ctm or .json",
    )
    parser.add_argument(
        "--lexicon", metavar="FILE", type=Path, help="the words' phones (default: letters are the phones)"
    )
    parser.add_argument(
        "--model",
        metavar="FILE",
        type=Path,
        help="an aligner.h5 or any recogniser, such as hf:facebook/wav2vec2-base-960h (default: train an "
        "aligner on CORPUS)",
    )
    parser.add_argument(
        "--language",
        metavar="CODE",
        help="align numbers in digits as this language says them, such as en or de",
    )
    parser.add_argument(
        "--clips", action="store_true", help="cut the good sentences into OUTPUT/clips, for tnet-pack"
    )
    add_reading(parser)
    seed = number(int, 0, 999_999_999, "seed; give a whole number of up to 9 digits")
    parser.add_argument("--seed", type=seed, default=1, help="decides the training (default: 1)")
    parser.add_argument(
        "--resume", action="store_true", help="go on with the run in OUTPUT, or start if it has none"
    )
    return execute(parser, argv, lambda flags: align(**vars(flags)))
