"""Turn speech into words with a recogniser: as text, with times and confidences, or as subtitles."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from tnet.backends import open_device
from tnet.base.errors import TnetError, located
from tnet.base.files import check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.cli.channel import add_channel
from tnet.cli.common import add_input, execute, new_parser
from tnet.cli.listening import listen
from tnet.cli.recognition import add_search, search_options, transcribing
from tnet.corpus.recordings import Recording
from tnet.formats.annotations import subtitles as timed_words
from tnet.formats.annotations.subtitles import SUBTITLES, Transcription
from tnet.formats.features import Features
from tnet.formats.networks import network_files, read_network
from tnet.inference.decoding.recognizer import units_of


def _several(output: Path) -> TnetError:
    return TnetError(f"{output}: subtitles are for one recording; give one, or write .json or .ctm")


def _on_one_clock(
    found: Iterable[Transcription], recordings: dict[str, Recording], output: Path
) -> Iterator[Transcription]:
    """Subtitles count from the start of the recording, of which the utterances may be stretches."""
    for index, each in enumerate(found):
        if index and not recordings:
            raise _several(output)
        late = recordings[each.name].start if recordings else 0
        yield each._replace(words=[w._replace(start=w.start + late, end=w.end + late) for w in each.words])


def run(arguments: Namespace) -> None:
    ops, network = open_device(arguments.device, arguments.precision), read_network(arguments.network)
    with located(arguments.network):
        units_of(network)
    features = Features(
        arguments.input, arguments.htk_config, commands=arguments.allow_commands, channel=arguments.channel
    )
    listen(ops, features, network, arguments.network, arguments)
    chosen, recordings = search_options(arguments), {each.name: each for each in features.recordings}
    output = None if arguments.output == Path("-") else arguments.output
    subtitles = output and output.suffix.lower() in SUBTITLES
    if output:
        timed_words.layout_of(output)
        searched = chosen.lm, chosen.lexicon, chosen.boost
        check_distinct(output, [*network_files(arguments.network), *searched, *features.files])
        check_writable(output, FileKind.TEXT)
        if subtitles and len({each.file or (each.source, each.offset) for each in features.recordings}) > 1:
            raise _several(output)
    channels = {name: each.channel or each.side or 1 for name, each in recordings.items()}
    groups = features.unpadded(features.padded_groups(piecewise=True))
    with transcribing(ops, network, groups, chosen, features) as heard:
        found = (each._replace(channel=channels.get(each.name, 1)) for each in heard)
        if output:
            timed_words.write(_on_one_clock(found, recordings, output) if subtitles else found, output)
        else:
            for line in timed_words.text_lines(found):
                tqdm.write(line)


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
