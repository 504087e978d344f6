"""Pairing recordings with their annotation files: by name, or by the link that a file holds."""

import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import head
from tnet.base.folders import files_under
from tnet.corpus.names import NameIndex, absolute, name_key, names_within, some
from tnet.formats.annotations import drafts, elan
from tnet.formats.annotations.table import DOCUMENTS
from tnet.formats.audio.sources import SUFFIX_RANKS, AudioFile, has_audio_suffix
from tnet.formats.data_directory import SOUNDS
from tnet.speech.types import Corpus, Recording, Utterance

log = logging.getLogger(__name__)

#: The files of each recording, by preference, under its utterance's id.
Pairs = dict[str, list[Path]]
_LANGUAGE = re.compile(r"\.[a-z]{2,3}([-_][a-z\d]+)*$", re.IGNORECASE)  # as in talk.en-GB.vtt


def is_annotation_file(name: str) -> bool:
    return name[name.rfind(".") :].lower() in DOCUMENTS


def annotation_files(place: Path) -> list[Path]:
    """List the annotation files in a folder and below it, or give the one that `place` is."""
    return [
        path for path in (files_under(place) if place.is_dir() else [place]) if is_annotation_file(path.name)
    ]


def _files_beside(utterances: Iterable[Utterance]) -> list[Path]:
    """List the annotation files in the recordings' own folders."""
    folders = dict.fromkeys(utterance.path.parent for utterance in utterances if utterance.path)
    names = (
        (folder, name)
        for folder in folders
        if os.access(folder, os.R_OK)
        for name in os.listdir(folder)  # noqa: PTH208
    )
    return sorted(folder / name for folder, name in names if name[0] != "." and is_annotation_file(name))


def _rank(path: Path) -> int:
    return list(DOCUMENTS).index(path.suffix.lower())


def _links(path: Path) -> list[elan.MediaLink]:
    return elan.links(path) if path.suffix.lower() == ".eaf" else [elan.MediaLink(drafts.linked(path), 0)]


def _place(path: Path) -> str:
    """Give what a recording and its annotation file have in common, if they lie side by side."""
    return name_key(posixpath.splitext(absolute(path))[0]).casefold()


def _one_of(files: list[Path], utterance: Utterance) -> list[Path]:
    """Keep the files that lie least deep, since outputs and old versions are put into subfolders."""
    least = min(len(file.parts) for file in files)
    files = sorted((file for file in files if len(file.parts) == least), key=_rank)
    if len(files) > 1 and _rank(files[0]) == _rank(files[1]):
        raise TnetError(
            f"both {files[0]} and {files[1]} could be the transcript of {utterance.audio.source}; give the "
            "right one the recording's name, or give it with --text"
        )
    return files


class _Pairing:
    """Each step pairs what the earlier ones have left."""

    def __init__(self, utterances: Sequence[Utterance], files: Sequence[Path]) -> None:
        self.pairs, self.files, self._all = Pairs(), list(files), utterances
        self._by_place, self._by_name = (defaultdict[str, list[Utterance]](list) for _ in range(2))
        for utterance in self._all:
            self._by_place[place := _place(utterance.path or Path())].append(utterance)
            self._by_name[Path(place).name].append(utterance)
        #: Recordings whose annotation file goes with another, such as the video beside a sound file.
        self.further: set[str] = set()

    def _add(self, found: Iterable[tuple[Utterance, Path]]) -> None:
        files = defaultdict[Utterance, list[Path]](list)
        for utterance, file in found:
            if utterance.id not in self.pairs:
                files[utterance].append(file)
        self.pairs |= {utterance.id: _one_of(own, utterance) for utterance, own in files.items()}
        taken = {file for own in self.pairs.values() for file in own}
        self.files = [file for file in self.files if file not in taken]

    def side_by_side(self, ending: re.Pattern[str] | None = None) -> None:
        places = {file: ending.sub("", _place(file)) if ending else _place(file) for file in self.files}
        self._add((own, file) for file, place in places.items() for own in self._by_place.get(place, ()))

    def _linked(self, link: elan.MediaLink) -> list[Utterance]:
        """Find a link's recording where it says, or else by its name alone, as after a move."""
        places = list(map(_place, link.paths))
        there = [own for place in places for own in self._by_place.get(place, ())]
        named = {own for place in places for own in self._by_name.get(Path(place).name, ())}
        return there[:1] or (list(named) if len(named) == 1 else [])

    def by_links(self) -> None:
        """Also note the other recordings that any file links, if some recordings are left."""
        if len(self.pairs) == len(self._all):
            return
        found, left = [], set(self.files)
        for file in [*self.files, *(files[0] for files in self.pairs.values())]:
            try:
                linked = [utterance for link in _links(file) for utterance in self._linked(link)]
            except TnetError as error:
                if file in left:  # which may well be about another recording
                    log.warning("warning: %s", error)
                continue
            if len(set(linked)) > 1:
                self.further.update(utterance.id for utterance in linked)
            found += [(linked[0], file)] if linked and file in left else []
        self._add(found)

    def by_names(self) -> None:
        """Pair across folders, as `audio/talk.wav` with `annotations/talk.eaf`."""
        named = defaultdict[str, list[Path]](list)
        for name, file in zip(names_within(self.files), self.files, strict=True):
            named[name].append(file)
        index = NameIndex(named, self._all, "transcript")
        matches = [(own, index.find(own)) for own in self._all if named and own.id not in self.pairs]
        self._add((own, file) for own, match in matches if match for file in named[match.entry])


def find_pairs(corpus: Corpus, given: Path | None, required: bool) -> tuple[Corpus, Pairs]:
    """Find the annotation files of a corpus of whole recordings: in `given`, or else where its sound is."""
    flag, first = "--text" if given else "--tier", corpus.utterances[0]
    if given and not given.is_dir() and len(corpus) == 1 and not first.is_segment:
        return corpus, {first.id: [given]}
    if bad := next((utterance for utterance in corpus if utterance.is_segment or not utterance.path), None):
        if required:
            raise TnetError(
                f"{bad.id!r} is no whole sound file, so it has no annotation file; leave out {flag}"
            )
        return corpus, {}
    is_folder = corpus.path and corpus.path.is_dir() and not first.origin  # as opposed to a list in one
    place = given or (corpus.path if is_folder else None)
    files = annotation_files(place) if place else _files_beside(corpus)
    pairing = _Pairing(corpus.utterances if files else (), files)
    pairing.side_by_side()
    pairing.side_by_side(_LANGUAGE)
    pairing.by_links()
    pairing.by_names()
    if required and not pairing.pairs:
        raise TnetError(
            f"{given or corpus.name}: no .eaf, .TextGrid, .srt or .vtt has the name of a recording such as "
            f"{first.path}, or links to it; add one, or leave out {flag}"
        )
    if place and pairing.pairs and (left := list(map(str, pairing.files))):
        log.info(
            "%d annotation file(s) are not the transcript of a recording here: %s", len(left), some(left)
        )
    if further := pairing.further - set(pairing.pairs):
        log.warning("left out, since their ELAN files go with other recordings: %s", some(sorted(further)))
        corpus = replace(
            corpus, utterances=[utterance for utterance in corpus if utterance.id not in further]
        )
    return corpus, pairing.pairs


def holds_only_annotations(place: Path) -> bool:
    """Whether this is an annotation file, or a folder of them without sound, as one of drafts is."""
    if not place.is_dir():
        return is_annotation_file(place.name)
    if (place / SOUNDS).is_file() or any(has_audio_suffix(path.name) for path in files_under(place)):
        return False
    return bool(annotation_files(place))


def _recording_of(file: Path, beside: Sequence[Path]) -> Path | None:
    named = [path for path in beside if _place(path) in (_place(file), _LANGUAGE.sub("", _place(file)))]
    named.sort(key=lambda path: SUFFIX_RANKS[path.suffix.lower()])
    return named[0] if named else next(filter(None, (link.found for link in _links(file))), None)


def recordings_of(place: Path) -> tuple[list[Utterance], Pairs]:
    """Find the recordings of an annotation file, or of a folder that has only those, and name them by it."""
    files, pairs = annotation_files(place), Pairs()
    head(files[0])  # refuses a name of no file
    for name, file in zip(names_within(files, place if place.is_dir() else None), files, strict=True):
        pairs[name] = sorted([*pairs.get(name, ()), file], key=_rank)
    beside = (
        [] if place.is_dir() else [path for path in place.parent.iterdir() if has_audio_suffix(path.name)]
    )
    found = {
        name: next(filter(None, (_recording_of(file, beside) for file in own)), None)
        for name, own in pairs.items()
    }
    if lost := [str(pairs[name][0]) for name, path in found.items() if not path]:
        raise TnetError(
            f"{place}: no recording lies beside {some(lost)}, or where a link says; give the recordings as "
            f"INPUT, with --text {place}"
        )
    return [Utterance(name, Recording(name, AudioFile(path))) for name, path in found.items() if path], pairs
