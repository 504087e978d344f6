"""Saying who speaks each utterance: by Kaldi's utt2spk, or by folders."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.corpus.names import NameIndex, absolute, is_named_by_path, names_within
from tnet.formats import data_directory
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

#: In place of a file, for `--speakers` and `--utterance-labels`.
FOLDERS = "folders"


def folders_of(utterances: Sequence[Utterance], noun: str, flag: str) -> list[str]:
    """Give each utterance's folder, from the one that they all share. Empty for a file in that one."""
    paths = [utterance.path for utterance in utterances if utterance.path]
    if not paths or len(paths) < len(utterances):
        raise TnetError(
            f"only sound files have a folder to tell the {noun}; give {flag} a file of 'name {noun}' lines"
        )
    return [posixpath.dirname(name) for name in names_within(paths)]


def own_folder(utterance: Utterance) -> str:
    return Path(absolute(utterance.path or Path())).parent.name


def listed_speakers(utterances: Sequence[Utterance], path: Path) -> list[Utterance]:
    """Give every utterance its speaker from a file of `name speaker` lines."""
    speakers, found = data_directory.read_speakers(path), []
    index = NameIndex(speakers, utterances, "speaker")
    with located(path):
        for utterance in utterances:
            if not (match := index.find(utterance)):
                raise TnetError(f"there is no line for {utterance.id!r}; add '{utterance.id} SPEAKER'")
            found.append(replace(utterance, speaker=speakers[match.entry]))
    return found


def with_speakers(corpus: Corpus, source: str | Path) -> Corpus:
    """Attach the speakers of `--speakers`."""
    if source == FOLDERS:
        pairs = zip(corpus, folders_of(corpus.utterances, "speaker", "--speakers"), strict=True)
        found = [replace(utterance, speaker=folder or own_folder(utterance)) for utterance, folder in pairs]
    else:
        found = listed_speakers(corpus.utterances, Path(source))
        corpus = replace(corpus, files=(*corpus.files, Path(source)))
    log.info("speakers: %d, from %s", len({utterance.speaker for utterance in found}), source)
    return replace(corpus, utterances=found)


def with_default_speakers(corpus: Corpus) -> Corpus:
    """Give a corpus that lacks speakers those of an utt2spk beside it, or else its folders."""
    if not corpus.path or all(utterance.speaker for utterance in corpus):
        return corpus
    is_folder = corpus.path.is_dir()
    beside = (corpus.path if is_folder else corpus.path.parent) / data_directory.SPEAKERS
    if beside.is_file():
        try:
            return with_speakers(corpus, beside)
        except TnetError:
            if (
                is_folder
                or corpus.path.name == data_directory.SOUNDS
                or not all(map(is_named_by_path, corpus))
            ):
                raise  # otherwise the file may well be about other recordings
    return with_speakers(corpus, FOLDERS)
