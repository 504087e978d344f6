"""Find the times of the words and phones in transcribed recordings, with an aligner trained on them."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.alignment.run import AlignmentJob, run_alignment
from tnet.backends import open_device
from tnet.base.errors import TnetError
from tnet.base.files import Inputs
from tnet.cli.channel import add_channel
from tnet.cli.common import add_sources, add_text, execute, new_parser, number
from tnet.corpus.recordings import set_speakers_by_folder
from tnet.corpus.texts import Transcripts, transcripts_of
from tnet.formats.features import Features


def run(arguments: Namespace) -> None:
    source = Path(arguments.corpus)
    features = Features(arguments.corpus, commands=arguments.allow_commands, channel=arguments.channel)
    if not (recordings := features.recordings):
        raise TnetError(
            f"{source}: this is not audio; give the recordings, as a folder, a list or a manifest"
        )
    features.name_speakers(arguments.speakers)
    if not any(each.speaker or isinstance(each.source, str) or each.offset for each in recordings):
        set_speakers_by_folder(recordings)
    transcripts = transcripts_of(source, recordings, arguments.text) or Transcripts.beside(source, recordings)
    texts = [transcripts.find(each.name) for each in recordings]
    if all(each is None for each in texts):
        raise transcripts.lacking([each.name for each in recordings])
    inputs = Inputs([*features.files, *transcripts.files, arguments.lexicon, arguments.model])
    options = {name: getattr(arguments, name) for name in ("output", "lexicon", "model", "seed", "resume")}
    job = AlignmentJob(arguments.corpus, recordings, texts, inputs, **options)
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
