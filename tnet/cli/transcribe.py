"""Turn speech into words with a recogniser: as text, with times and confidences, or as subtitles."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from tnet.backends import open_device
from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs, check_writable
from tnet.base.kinds import FileKind
from tnet.cli.channel import add_channel
from tnet.cli.common import add_input, execute, new_parser
from tnet.cli.listening import NetworkInput, open_input
from tnet.cli.recognition import add_search, recognizing, search_options
from tnet.formats.annotations import transcripts
from tnet.formats.annotations.table import FORMATS
from tnet.formats.annotations.writing import WORD_FORMATS, AnnotationOutput, annotation_output, distinct
from tnet.formats.networks import network_files, read_network
from tnet.inference.results import hypothesis, units_of
from tnet.speech.text import one_word
from tnet.speech.types import Utterance


def _of_one_recording(utterances: Iterable[Utterance], output: Path) -> Iterator[Utterance]:
    recordings = set[object]()
    for utterance in utterances:
        recording = utterance.recording
        recordings.add(recording.file_id or recording.source if recording else utterance.id)
        if len(recordings) > 1:
            raise TnetError(f"{output}: subtitles are for one recording; give one, or write .json or .ctm")
        yield utterance


def _output(target: Path, inputs: Inputs) -> AnnotationOutput:
    if not (output := annotation_output(str(target), WORD_FORMATS)):
        suffixes = ", ".join(FORMATS[form].suffixes[0] for form in WORD_FORMATS)
        raise TnetError(f"{target}: the name does not tell the format; end it in one of {suffixes}")
    inputs.check_spared(target)
    check_writable(target, FileKind.TEXT)
    return output


def run(arguments: Namespace) -> None:
    ops, network = open_device(arguments.device, arguments.precision), read_network(arguments.network)
    with located(arguments.network):
        units_of(network)
    features, chosen = (
        NetworkInput(ops, open_input(arguments), network, arguments.network),
        search_options(arguments),
    )
    inputs = Inputs(
        [*network_files(arguments.network), chosen.lm, chosen.lexicon, chosen.boost, *features.files]
    )
    output = None if arguments.output in (None, Path("-")) else _output(arguments.output, inputs)
    subtitles = output.path if output and output.form in ("srt", "vtt") else None
    if subtitles:  # before the work, where the utterances are known
        list(_of_one_recording(features.corpus.audio_utterances, subtitles))
    with recognizing(ops, network, features, chosen) as recognized:
        found = (replace(utterance, text=hypothesis(utterance)) for utterance in recognized)
        if output:
            output.write(_of_one_recording(found, subtitles) if subtitles else found, inputs)
        else:
            for line in transcripts.write_lines(distinct(found, one_word)):
                tqdm.write(line, end="")


def main(argv: Sequence[str] | None = None) -> int:
    example = "tnet-transcribe run/final.h5 talk.wav talk.srt --lm sentences.txt"
    parser = new_parser("tnet-transcribe", __doc__, example, "fp32")
    parser.add_argument("network", metavar="MODEL", type=Path)
    add_input(parser)
    add_channel(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        type=Path,
        nargs="?",
        help="a name that ends in .txt, .ctm, .json, .srt or .vtt (default: text on standard output)",
    )
    add_search(parser)
    return execute(parser, argv, run)
