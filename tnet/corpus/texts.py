"""Finding each utterance's transcript: in a file of lines, in a manifest, or in the files of a folder."""

import logging
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.folders import files_under
from tnet.base.text import read_lines
from tnet.corpus.names import NameIndex, absolute, is_named_by_path, name_key, names_within
from tnet.corpus.recordings import of_manifest
from tnet.corpus.stored import passed_through
from tnet.formats.annotations.columns import times
from tnet.formats.data_directory import SOUNDS, TEXT
from tnet.formats.manifests import IN_FOLDERS, is_manifest
from tnet.speech.types import Corpus, Origin, Utterance

log = logging.getLogger(__name__)

_BESIDE = (".txt", ".normalized.txt", ".lab")  # by preference; the second is LibriTTS's
_LIBRISPEECH = ".trans.txt"
_LEAST_TICKS = 1000  # a smaller whole number at the start of a line is a word, not a time


#: Where a text or a label stands, the name that it is for, and the text or label.
Entry = tuple[Origin | None, str, str | None]


def _whole_file(path: Path) -> str:
    """Read a file that is one transcript. TIMIT's .txt and HTK's .lab have times before the words."""
    rows = [line.split() for _, line in read_lines(path)]
    spans = [times(row[:2]) if len(row) > 2 else None for row in rows]
    ordered = all(span and span[0] <= span[1] for span in spans)
    timed = ordered and rows and (len(rows) > 1 or rows[0][0] == "0")
    if timed and not (rows[-1][1].isdecimal() and int(rows[-1][1]) < _LEAST_TICKS):
        rows = [row[2:] for row in rows]
    return " ".join(word for row in rows for word in row)


def named_lines(path: Path, is_known: Callable[[str], bool]) -> Iterator[tuple[Origin, str, str]]:
    """Read lines of `name words...`, or LJSpeech's `name|as written|as spoken`."""
    lines = list(read_lines(path))
    bars = all(re.match(r"[^\s|]+\|", line) for _, line in lines)
    for number, line in lines:
        if bars:
            name, *words = filter(None, line.split("|"))
        else:  # only a tab can end a name that holds spaces
            before, tab, _ = line.partition("\t")
            name, *words = line.split("\t" if tab and " " in before and is_known(before) else None, 1)
        yield Origin(path, number), name, "".join(words[-1:])


def add_entries(table: dict[str, str], entries: Iterable[Entry], noun: str) -> None:
    """Put entries into a table by name. A name may be repeated only with the same value."""
    for origin, name, value in entries:
        if value is not None and table.setdefault(name_key(name), value) != value:
            raise TnetError(f"{origin}: {name!r:.60} has another {noun} already; keep one")


def _listing_in(folder: Path) -> Path | None:
    """Find the file that transcribes a whole folder: Kaldi's `text`, or Hugging Face's metadata."""
    return next((folder / name for name in (TEXT, *IN_FOLDERS) if (folder / name).is_file()), None)


class Transcripts:
    """The transcripts in a file or a folder."""

    def __init__(self, source: Path, utterances: Sequence[Utterance]) -> None:
        self.source, self.files = source, list[Path]()
        self._texts: dict[str, str] = {}
        self._paths: dict[str, Path] = {}  # of the files that are one transcript each
        self._entries: dict[str, None] = {}
        self._index = NameIndex(self._entries, utterances, "transcript", by_recording=False)
        listing = _listing_in(source) if source.is_dir() else source
        if listing:
            self._add_listing(listing)
        else:
            self._add_folder(source)
        self._entries.update(dict.fromkeys([*self._texts, *self._paths]))

    def _add_listing(self, path: Path, folder: str = "") -> None:
        entries: Iterable[Entry]
        if is_manifest(path):
            entries = (
                (row.origin, absolute(row.path) if row.path and is_named_by_path(row) else row.id, row.text)
                for row in of_manifest(path, commands=True)  # they are only named here, not run
            )
        else:
            lines = named_lines(path, self._index.is_known)
            entries = ((origin, folder + name, text) for origin, name, text in lines)
        add_entries(self._texts, entries, "transcript")
        self.files.append(path)

    def _add_folder(self, folder: Path) -> None:
        paths = list(files_under(folder))
        named = list(zip(paths, names_within(paths, folder), strict=True))
        for path, name in named:
            if path.name.lower().endswith(_LIBRISPEECH) or path.name in (TEXT, *IN_FOLDERS):
                self._add_listing(path, posixpath.join(posixpath.dirname(name), ""))
        for suffix in _BESIDE:
            for path, name in named:
                if path.name.lower().endswith(suffix):
                    self._paths.setdefault(name_key((name + path.suffix)[: -len(suffix)]), path)
                    self.files.append(path)

    def find(self, utterance: Utterance) -> str | None:
        """Give the transcript as it is written, with one space between words."""
        try:
            match = self._index.find(utterance)
        except TnetError as error:  # `located` would cost more than the search
            raise TnetError(f"{self.source}: {error}") from None
        if not match:
            return None
        text = self._texts.get(match.entry)
        return _whole_file(self._paths[match.entry]) if text is None else " ".join(text.split())

    def attach(self, corpus: Corpus) -> Corpus:
        """Give each utterance its transcript, or None."""
        corpus = replace(corpus, files=(*corpus.files, *self.files))
        return passed_through(
            corpus,
            lambda utterances: (replace(utterance, text=self.find(utterance)) for utterance in utterances),
        )


def lacking(names: Sequence[str], source: object) -> TnetError:
    shown = ", ".join([*map(repr, names[:5]), "..."] if len(names) > 5 else map(repr, names))
    return TnetError(
        f"{source}: {len(names)} utterance(s) have no transcript: {shown}; "
        "give each a line of 'name words...' or a .txt file of its name, or remove it"
    )


def require_texts(corpus: Corpus, source: object) -> Corpus:
    """Refuse a corpus in which some utterances have no transcript, and name them together."""

    def checked(utterances: Iterable[Utterance]) -> Iterator[Utterance | None]:
        missing = []
        for utterance in utterances:
            if utterance.text is None:
                missing.append(utterance.id)
            yield None if missing else utterance
        if missing:
            raise lacking(missing, source)

    return passed_through(corpus, checked)


def with_texts(corpus: Corpus, given: Path | None, optional: bool = False) -> tuple[Corpus, object]:
    """Attach the transcripts of `--text`, or else those of a manifest, a data directory or an audio folder.

    Also gives their source, or None if there is none. Transcripts that only came along are `optional` beside
    labels, and are then left out if they are faulty.
    """
    if given:
        return Transcripts(given, corpus.audio_utterances).attach(corpus), given
    if not (corpus.is_audio and corpus.path):
        return corpus, None
    folder = corpus.path.parent if corpus.path.name == SOUNDS else corpus.path
    has_own = any(utterance.text is not None for utterance in corpus)
    source = corpus.path if has_own else _listing_in(folder)
    if not source:
        return corpus, None
    try:
        found = corpus if has_own else Transcripts(source, corpus.utterances).attach(corpus)
        if all(utterance.text is None for utterance in found) and not (folder / SOUNDS).is_file():
            return corpus, None  # a file of that name may say other things of a folder
        return require_texts(found, source) if optional else found, source
    except TnetError as error:
        if not optional:
            raise
        log.warning("%s (the transcripts are left out)", error)
        return replace(corpus, utterances=[replace(utterance, text=None) for utterance in corpus]), None


def with_texts_beside(corpus: Corpus) -> Corpus:
    """Attach the transcripts in a corpus's folder, or else those in the files beside its recordings."""
    if corpus.path and corpus.path.is_dir():
        return Transcripts(corpus.path, corpus.utterances).attach(corpus)
    utterances, files = [], list(corpus.files)
    for utterance in corpus:
        audio = None if utterance.is_segment else utterance.path
        path = audio and next(filter(Path.is_file, map(audio.with_suffix, _BESIDE)), None)
        utterances.append(replace(utterance, text=_whole_file(path)) if path else utterance)
        files += [path] if path else []
    return replace(corpus, utterances=utterances, files=tuple(files))
