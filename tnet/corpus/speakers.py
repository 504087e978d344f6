"""Saying who speaks each utterance: by a list such as Kaldi's utt2spk, or by the paths."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.corpus.listings import add_entries, read_entries
from tnet.corpus.names import NameIndex, absolute, is_named_by_path, names_within, some
from tnet.corpus.published import below_splits, speakers_in_paths
from tnet.formats import data_directory
from tnet.speech.text import composed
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


def _spoken_by(corpus: Corpus, speakers: Sequence[str | None], source: object) -> Corpus:
    pairs = list(zip(corpus, speakers, strict=True))
    known = sorted(set(filter(None, speakers)))
    log.info("speakers: %d, from %s: %s", len(known), source, some(known))
    if unknown := [utterance.id for utterance, speaker in pairs if not speaker]:
        log.warning("%s names no speaker for %d utterance(s): %s", source, len(unknown), some(unknown))
    changed = [u if u.speaker == speaker else replace(u, speaker=speaker) for u, speaker in pairs]
    return replace(corpus, utterances=changed)


def _listed(corpus: Corpus, path: Path) -> list[str | None]:
    speakers: dict[str, str] = {}
    index = NameIndex(speakers, corpus.utterances, "speaker")
    entries = read_entries(path, "speaker", corpus.utterances, index.is_known)
    add_entries(
        speakers, ((origin, name, composed(who or "") or None) for origin, name, who in entries), "speaker"
    )
    with located(path):
        return [speakers[match.entry] if match else None for match in map(index.find, corpus)]


def with_speakers(corpus: Corpus, source: str | Path) -> Corpus:
    """Attach the speakers of `--speakers`. A list may have gaps."""
    if source == FOLDERS:
        if published := speakers_in_paths(corpus.utterances):
            return _spoken_by(corpus, published[1], f"the layout of {published[0]}")
        folders = folders_of(corpus.utterances, "speaker", "--speakers")
        pairs = zip(
            corpus, below_splits(folders, "speaker") if "/" in "".join(folders) else folders, strict=True
        )
        return _spoken_by(corpus, [folder or own_folder(utterance) for utterance, folder in pairs], source)
    speakers, first = _listed(corpus, Path(source)), corpus.utterances[0].id
    if not any(speakers):
        raise TnetError(f"{source}: there is no line for {first!r} or any other; add '{first} SPEAKER'")
    return _spoken_by(replace(corpus, files=(*corpus.files, Path(source))), speakers, source)


def with_own_speakers(corpus: Corpus) -> Corpus:
    """Attach the speakers that an input names itself: in a manifest, an utt2spk or a published layout."""
    if not corpus.path:
        return corpus
    folder = corpus.path.parent if corpus.path.name == data_directory.SOUNDS else corpus.path
    if (folder / data_directory.SPEAKERS).is_file():
        return with_speakers(corpus, folder / data_directory.SPEAKERS)
    if any(speakers := [utterance.speaker for utterance in corpus]):
        return _spoken_by(corpus, speakers, corpus.name)
    return with_speakers(corpus, FOLDERS) if speakers_in_paths(corpus.utterances) else corpus


def with_default_speakers(corpus: Corpus) -> Corpus:
    """Give a corpus that has no speakers those of an utt2spk beside its list, or else its folders."""
    if not corpus.path or any(utterance.speaker for utterance in corpus):
        return corpus
    beside = corpus.path.parent / data_directory.SPEAKERS
    is_there = not corpus.path.is_dir() and beside.is_file()
    # Beside a list of bare paths, the file may well be about other recordings.
    if is_there and (not all(map(is_named_by_path, corpus)) or any(_listed(corpus, beside))):
        return with_speakers(corpus, beside)
    return with_speakers(corpus, FOLDERS)
