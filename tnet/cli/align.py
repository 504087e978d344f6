"""Find the times of the words and phones in transcribed recordings, with an aligner trained on them."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.alignment.run import AlignmentJob, run_alignment
from tnet.backends import open_device
from tnet.base.errors import TnetError
from tnet.cli.channel import add_channel
from tnet.cli.common import add_sources, add_text, execute, new_parser, number
from tnet.corpus.reading import open_corpus
from tnet.corpus.speakers import FOLDERS, with_speakers
from tnet.corpus.texts import lacking, with_texts, with_texts_beside


def run(arguments: Namespace) -> None:
    corpus = open_corpus(
        arguments.corpus,
        channel=arguments.channel,
        speakers=arguments.speakers,
        allow_commands=arguments.allow_commands,
    )
    if not corpus.is_audio:
        raise TnetError(
            f"{corpus.name}: this is not audio; give the recordings, as a folder, a list or a manifest"
        )
    if all(utterance.path and not utterance.speaker for utterance in corpus):
        corpus = with_speakers(corpus, FOLDERS)
    corpus, source = with_texts(corpus, arguments.text)
    corpus = corpus if source else with_texts_beside(corpus)
    if all(utterance.text is None for utterance in corpus):
        raise lacking([utterance.id for utterance in corpus], source or corpus.name)
    job = AlignmentJob(
        corpus, arguments.output, arguments.lexicon, arguments.model, arguments.seed, arguments.resume
    )
    run_alignment(open_device(arguments.device, arguments.precision), job)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-align", __doc__, "tnet-align corpus/ grids/ --lexicon lexicon.txt", "fp32")
    parser.add_argument(
        "corpus",
        metavar="CORPUS",
        help="a folder of recordings, each with a .txt or .lab; a Kaldi data directory; a manifest; "
        "or other audio with --text",
    )
    parser.add_argument(
        "output", metavar="OUTPUT", type=Path, help="the folder for TextGrids, scores and model"
    )
    parser.add_argument(
        "--lexicon", metavar="FILE", type=Path, help="the words' phones (default: letters are the phones)"
    )
    parser.add_argument(
        "--model", metavar="FILE", type=Path, help="an aligner.h5 to use, in place of training"
    )
    add_text(parser)
    add_sources(parser)
    add_channel(parser)
    seed = number(int, 0, 999_999_999, "seed; give a whole number of up to 9 digits")
    parser.add_argument("--seed", type=seed, default=1, help="decides the training (default: 1)")
    parser.add_argument(
        "--resume", action="store_true", help="go on with the run in OUTPUT, or start if it has none"
    )
    return execute(parser, argv, run)
