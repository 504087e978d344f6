"""Put audio or features and labels, or a text that ends in .txt, into an HDF5 archive."""

import logging
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tnet.backends import open_device
from tnet.base.errors import TnetError, located
from tnet.base.files import check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.cli.channel import add_channel
from tnet.cli.common import add_input, add_text, execute, new_parser, with_progress
from tnet.corpus import extractor as audio_sets
from tnet.corpus import recordings
from tnet.corpus.labelled import check_classes
from tnet.corpus.labels.by_utterance import UtteranceLabels
from tnet.corpus.labels.targets import Labels, with_labels, with_weights
from tnet.corpus.packing.skipping import labelled_groups, labelled_recordings
from tnet.corpus.texts import transcripts_of, with_transcripts
from tnet.formats import text
from tnet.formats.features import Features
from tnet.formats.hdf5 import archive
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.kaldi.tables import Table, is_specifier
from tnet.formats.lists import read_label_map
from tnet.formats.networks import read_network
from tnet.formats.pretrained.files import is_on_hub
from tnet.formats.pretrained.wav2vec2 import read_encoder, reopen_encoder
from tnet.inference.encoder import Extractor
from tnet.speech import features as audio_settings
from tnet.speech.features import AudioSettings, EncoderChoice, EncoderSettings
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)

_SPEECH_RATE = 16_000  # above it, the mel bins would be spent where speech has little


def _model_or_archive(path: Path) -> tuple[list[str] | None, str | None]:
    """Its classes and its feature settings."""
    if path.is_dir() or is_on_hub(path) or hdf5.holds_network(path):
        network = read_network(path)
        return network.classes, network.audio
    with archive.Archive(path) as opened:
        return opened.classes, opened.audio


def _vocabulary(source: Path, choice: str | None) -> list[str]:
    if choice is None or choice.isdecimal():
        return text.count_vocabulary(source, None if choice is None else max(2, int(choice)))
    if not hdf5.is_hdf5(Path(choice)):
        return read_label_map(Path(choice))
    if not (words := _model_or_archive(Path(choice))[0]):
        raise TnetError(f"{choice}: this file names no words; give a list of them, or a size")
    return words


def _refuse_flags(arguments: Namespace, names: str, reason: str) -> None:
    if given := [f"--{name}" for name in names.split() if getattr(arguments, name.replace("-", "_"))]:
        raise TnetError(f"{reason}; leave out {' and '.join(given)}")


def _pack_text(arguments: Namespace) -> None:
    source = Path(arguments.input)
    _refuse_flags(
        arguments,
        "labels utterance-labels text weights htk-config features normalize speakers channel skip-unlabelled",
        f"{source}: this is read as a text, which is its own labels",
    )
    listed = arguments.label_map or arguments.like
    choice = arguments.vocabulary or (listed and str(listed))
    check_distinct(arguments.target, [source, Path(choice) if choice else None])
    groups = text.read_groups(source, _vocabulary(source, choice))
    archive.write(with_progress(groups), arguments.target)


def _source(name: str | None, commands: bool) -> Table | Path | None:
    return None if name is None else Table(name, commands) if is_specifier(name) else Path(name)


def _settings(features: Features, arguments: Namespace, shared: str | None) -> AudioSettings | EncoderChoice:
    rate = audio_sets.lowest_rate(features.recordings)  # a bad file shows now, not hours into the work
    if shared:
        _refuse_flags(arguments, "features normalize", f"{arguments.like} gives the feature settings")
        with located(arguments.like):
            return audio_settings.from_json(shared)
    if arguments.like and not arguments.features:
        raise TnetError(f"{arguments.like}: this file has no feature settings; give them with --features")
    defaults = {"sample_frequency": min(rate, _SPEECH_RATE), "normalize": arguments.normalize or "none"}
    return audio_settings.from_flag(arguments.features or "", defaults)


def _listen(features: Features, arguments: Namespace, shared: str | None) -> None:
    if isinstance(chosen := _settings(features, arguments, shared), AudioSettings):
        features.listen(chosen, arguments.speakers)
        return
    check_writable(arguments.target, FileKind.ARCHIVE)  # before the wait for a download
    ops = open_device(arguments.device, arguments.precision)
    encoder = reopen_encoder(chosen) if isinstance(chosen, EncoderSettings) else read_encoder(chosen)
    features.listen(encoder.settings, arguments.speakers, True, Extractor(ops, encoder))


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt") and not is_specifier(name) and not recordings.is_audio(Path(name))


def _labels(
    arguments: Namespace, source: Table | Path, classes: list[str] | None, features: Features
) -> Labels:
    ignored = (arguments.ignore or "").split()
    if arguments.utterance_labels:
        labels: Labels = UtteranceLabels(arguments.utterance_labels, classes, features.recordings, ignored)
    else:
        labels = Labels(source, classes, arguments.tier, arguments.gaps, features.recordings, ignored)
    if arguments.like and labels.classes and not classes:
        raise TnetError(f"{arguments.like}: this file names no classes; give them with --label-map")
    if arguments.skip_unlabelled and features.recordings:
        features.recordings = labelled_recordings(features.recordings, labels.has, labels.source)
    if isinstance(labels, UtteranceLabels):
        labels.check(features.recordings)
    if labels.timed:
        check_distinct(arguments.target, labels.timed.files)
        features.recordings = labels.timed.by_channel(features.recordings)
    return labels


def run(arguments: Namespace) -> None:
    if arguments.utterance_labels:
        _refuse_flags(arguments, "labels tier gaps", "--utterance-labels gives each utterance one label")
    elif not arguments.labels:
        _refuse_flags(arguments, "tier gaps ignore", "there are no --labels")
    if arguments.vocabulary or _is_text(arguments.input):
        _pack_text(arguments)
        return
    features = Features(
        arguments.input, arguments.htk_config, commands=arguments.allow_commands, channel=arguments.channel
    )
    if not features.recordings:
        _refuse_flags(arguments, "features normalize speakers", f"{arguments.input}: this is not audio")
    classes, shared = _model_or_archive(arguments.like) if arguments.like else (None, None)
    classes = read_label_map(arguments.label_map) if arguments.label_map else classes
    source, weights = (
        _source(each, arguments.allow_commands) for each in (arguments.labels, arguments.weights)
    )
    source = Path(arguments.utterance_labels) if arguments.utterance_labels else source
    read = [*features.files, arguments.label_map, arguments.like]
    for each in (source, weights):
        read += each.files if isinstance(each, Table) else [each]
    check_distinct(arguments.target, read)  # before the labels are read, which may take long
    labels = _labels(arguments, source, classes, features) if source else None
    transcripts = transcripts_of(Path(arguments.input), features.recordings, arguments.text, bool(source))
    if not (labels or transcripts):
        _refuse_flags(arguments, "skip-unlabelled", "there are no --labels or transcripts")
    if arguments.skip_unlabelled and transcripts and features.recordings:
        features.recordings = labelled_recordings(
            features.recordings, transcripts.has, transcripts.source or arguments.input
        )
    if features.recordings:
        _listen(features, arguments, shared)
    check_distinct(arguments.target, [*features.files, *(transcripts.files if transcripts else ())])
    groups = with_progress(features.unpadded(features.padded_groups(piecewise=True)))
    for needed in (labels, transcripts) if arguments.skip_unlabelled and not features.recordings else ():
        groups = labelled_groups(groups, needed.has, needed.source) if needed else groups
    if arguments.like:
        kept = None if source or arguments.label_map else classes
        groups = _checked_alike(groups, kept, shared, arguments.like)
    if transcripts:
        groups = with_transcripts(groups, transcripts, features.recordings)
    if weights:
        groups = with_weights(groups, weights)
    if labels:
        groups = with_labels(groups, labels)
    elif classes:
        groups = (replace(group, classes=classes) for group in groups)
    archive.write(groups, arguments.target)
    with archive.Archive(arguments.target) as packed:
        named = f", {len(packed.classes)} class(es)" if packed.classes else ""
        log.info("%s: %d utterance(s), %d frames%s", packed.path, packed.utterances, packed.frames, named)


def _checked_alike(
    groups: Iterable[FrameBatch], classes: list[str] | None, audio: str | None, like: Path
) -> Iterator[FrameBatch]:
    """What an archive has stored cannot be changed to agree with `--like`, only refused."""
    for group in groups:
        check_classes(group, classes, str(like))
        with located(group.source):
            audio_settings.check_same(group.audio, audio, str(like))
        yield group


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-pack", __doc__, "tnet-pack recordings/ train.h5 --labels phones.ctm", "fp32")
    add_input(parser)
    add_channel(parser)
    parser.add_argument("target", metavar="TARGET.h5", type=Path)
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
    add_text(parser)
    parser.add_argument(
        "--skip-unlabelled",
        action="store_true",
        help="go on without the utterances that have no labels or transcript, and list them",
    )
    parser.add_argument("--tier", metavar="NAME", help="the TextGrids' tier, or the segment files' suffix")
    parser.add_argument(
        "--gaps", metavar="NAME", help="the class of the frames between the labels (default: ignore them)"
    )
    parser.add_argument(
        "--ignore", metavar="NAMES", help="labels whose frames count for nothing, as in 'q spn'"
    )
    parser.add_argument(
        "--features",
        metavar="SETTINGS",
        help="for audio: fbank (the default) or mfcc, then Kaldi's options, as in fbank,num-mel-bins=40; "
        "or a pretrained encoder, as in encoder,model=hf:facebook/wav2vec2-base-960h,layer=5",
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
        help="take the classes and feature settings of an archive or model",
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
    return execute(parser, argv, run)
