"""Finding each utterance's transcript: in a file of lines, in a table, or in the files of a folder."""

import logging
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.folders import files_under
from tnet.base.text import read_lines
from tnet.corpus.annotation_files import annotation_files, is_annotation_file
from tnet.corpus.listings import add_entries, read_entries
from tnet.corpus.names import NameIndex, name_key, names_within, some
from tnet.corpus.published import speakers_in_paths
from tnet.corpus.stored import passed_through
from tnet.formats.annotations.columns import times
from tnet.formats.data_directory import SOUNDS, TEXT
from tnet.formats.manifests import IN_FOLDERS
from tnet.formats.sheets import ROLES, find_layout, has_table_suffix
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

BESIDE = (".txt", ".normalized.txt", ".lab")  # by preference; the second is LibriTTS's
_LISTINGS = (".trans.txt", *(f"/{name}" for name in (TEXT, "transcripts.txt", *IN_FOLDERS)))
_NAME_SIGN = re.compile(r"[\d_/]|\.\w{3}")  # which utterances' names have, and words do not
_LEAST_TICKS = 1000  # a smaller whole number at the start of a line is a word, not a time


def _starts_with_times(lines: list[str], utterance: Utterance) -> bool:
    """Tell times before the words, as in TIMIT's .txt and HTK's .lab, from numbers that were said."""
    rows = [line.split() for line in lines]
    spans = [span for row in rows if len(row) > 2 and (span := times(row[:2])) and span[0] <= span[1]]
    if not spans or len(spans) < len(rows):
        return False
    from_zero, end, is_whole = spans[0][0] == 0, max(span[1] for span in spans), rows[-1][1].isdecimal()
    follow_on = len(spans) > 1 and from_zero and all(one[1] == other[0] for one, other in pairwise(spans))
    if follow_on or all(line.split("\t")[:2] == row[:2] for line, row in zip(lines, rows, strict=True)):
        return True
    if not (len(spans) > 1 or from_zero) or spans != sorted(spans) or (is_whole and end < _LEAST_TICKS):
        return False
    with suppress(TnetError):  # features have no length in samples, and bad audio is told later
        return end / (min(utterance.audio.sample_rate, 16_000) if is_whole else 1) > utterance.duration / 4
    return True


def _with_whole_file(utterance: Utterance, path: Path) -> Utterance:
    """Give an utterance the file that is its transcript."""
    lines = [line for _, line in read_lines(path, keep_blank=True)]
    filled = list(filter(None, lines))
    first = 2 if _starts_with_times(filled, utterance) else 0
    found = utterance.with_text(" ".join(word for line in filled for word in line.split()[first:]))
    return replace(found, lines=lines) if len(filled) > 1 and not first else found


def _is_one_transcript(path: Path, utterances: Sequence[Utterance]) -> bool:
    """Tell the text of a single recording from a list of transcripts, whose lines start with names."""
    if len(utterances) != 1 or not path.name.lower().endswith(BESIDE) or not path.is_file():
        return False
    names, sound = [line.split()[0] for _, line in read_lines(path)], utterances[0].path
    is_known = NameIndex((), utterances, "transcript").is_known
    if sound and path.stem == sound.stem:
        return not (len(names) == 1 and is_known(names[0]))
    if (layout := find_layout(path, is_known)) and (layout.columns or layout.separator in "|\t"):
        return False
    lines = (line.split("\t")[0] for _, line in read_lines(path))
    has_names = any(map(is_known, [*names, *lines])) or all(map(_NAME_SIGN.search, names))
    return not has_names or 10 * len(set(names)) < 9 * len(names)


def _may_transcribe(path: Path) -> bool:
    """Tell a list of transcripts from a folder's metadata that is about other things."""
    layout = find_layout(path)
    if layout and layout.columns:
        return not set(ROLES["text"]).isdisjoint(layout.columns)
    return not layout or layout.separator == "|" or not has_table_suffix(path)


class Transcripts:
    """The transcripts in a file or a folder."""

    def __init__(self, source: Path, utterances: Sequence[Utterance]) -> None:
        self.source, self.files, self._utterances = source, list[Path](), utterances
        self._texts: dict[str, str] = {}
        self._paths: dict[str, Path] = {}  # of the files that are one transcript each
        self._entries: dict[str, None] = {}
        self._index = NameIndex(self._entries, utterances, "transcript", by_recording=False)
        if _is_one_transcript(source, utterances):
            self._paths[utterances[0].id] = source
            self.files.append(source)
        elif not source.is_dir():
            self._add_listing(source)
        elif (source / TEXT).is_file():
            self._add_listing(source / TEXT)
        else:
            self._add_folder(source)
        self._entries.update(dict.fromkeys([*self._texts, *self._paths]))

    def _add_listing(self, path: Path, folder: str = "") -> None:
        entries = read_entries(path, "text", self._utterances, self._index.is_known, folder)
        add_entries(self._texts, entries, "transcript")
        self.files.append(path)

    def _add_folder(self, folder: Path) -> None:
        paths = list(files_under(folder))
        named = list(zip(paths, names_within(paths, folder), strict=True))
        for path, name in named:
            if f"/{path.name.lower()}".endswith(_LISTINGS) and _may_transcribe(path):
                self._add_listing(path, posixpath.join(posixpath.dirname(name), ""))
        listings = set(self.files)
        for suffix in BESIDE if listings.isdisjoint(folder / name for name in IN_FOLDERS) else ():
            for path, name in named:
                if path.name.lower().endswith(suffix) and path not in listings:
                    self._paths.setdefault(name_key((name + path.suffix)[: -len(suffix)]), path)
                    self.files.append(path)

    def _attached(self, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        """Give each utterance its transcript as it is written, with one space between words, or None."""
        for utterance in utterances:
            try:
                match = self._index.find(utterance)
            except TnetError as error:  # `located` would cost more than the search
                raise TnetError(f"{self.source}: {error}") from None
            if not match:
                yield utterance.with_text(None)
            elif (text := self._texts.get(match.entry)) is None:
                yield _with_whole_file(utterance, self._paths[match.entry])
            else:
                yield utterance.with_text(" ".join(text.split()))
        self._index.report_unused(self.source, self._texts or self._paths)

    def listed(self) -> list[Utterance]:
        """Give an utterance without audio for each transcript."""
        return list(self._attached(map(Utterance, self._entries)))

    def attach(self, corpus: Corpus) -> Corpus:
        return passed_through(replace(corpus, files=(*corpus.files, *self.files)), self._attached)


def lacking(names: Sequence[str], source: object, remedy: str = "remove it") -> TnetError:
    return TnetError(
        f"{source}: {len(names)} utterance(s) have no transcript: {some(names)}; "
        f"give each a line of 'name words...', a filled cell, or a .txt or an annotation file of its "
        f"name, or {remedy}"
    )


def require_texts(corpus: Corpus, source: object, remedy: str = "remove it") -> Corpus:
    """Refuse a corpus in which some utterances have no transcript, and name them together."""

    def checked(utterances: Iterable[Utterance]) -> Iterator[Utterance | None]:
        missing = []
        for utterance in utterances:
            if utterance.text is None:
                missing.append(utterance.id)
            yield None if missing else utterance
        if missing:
            raise lacking(missing, source, remedy)

    return passed_through(corpus, checked)


def _own_source(corpus: Corpus, folder: Path) -> Path | None:
    """Find what transcribes a whole folder: Kaldi's `text`, a table, or the files of a published corpus."""
    if not folder.is_dir():
        return None
    listings = (folder / name for name in (TEXT, *IN_FOLDERS))
    listing = next((path for path in listings if path.is_file() and _may_transcribe(path)), None)
    return listing or (folder if speakers_in_paths(corpus.utterances) else None)


def has_own_texts(corpus: Corpus) -> bool:
    """Whether a corpus brings its transcripts, as a data directory, a table or a published one does."""
    path = corpus.path or Path()
    if path.name == SOUNDS or (corpus.path and ((path / SOUNDS).is_file() or _own_source(corpus, path))):
        return True
    return any(utterance.text is not None for utterance in corpus)


def is_annotation_source(given: Path, tier: str | None) -> bool:
    """Whether `--text` names annotation files. Without a `tier`, a folder's plain ones come first."""
    if not given.is_dir():
        return is_annotation_file(given.name)
    has_plain = any(f"/{path.name.lower()}".endswith((*BESIDE, *_LISTINGS)) for path in files_under(given))
    return bool((tier or not has_plain) and annotation_files(given))


def with_texts(
    corpus: Corpus, given: Path | None, optional: bool = False, tier: str | None = None
) -> tuple[Corpus, object]:
    """Attach the transcripts of `--text`, or else those of a manifest, a data directory or an audio folder.

    Also gives their source, or None if there is none. Transcripts that only came along are `optional` beside
    labels, and are then left out if they are faulty.
    """
    if given and is_annotation_source(given, tier):  # `open_corpus` has read those
        return corpus, given
    if given:
        return Transcripts(given, corpus.audio_utterances).attach(corpus), given
    if not (corpus.is_audio and corpus.path):
        return corpus, None
    folder = corpus.path.parent if corpus.path.name == SOUNDS else corpus.path
    has_own = any(utterance.text is not None for utterance in corpus)
    source = corpus.path if has_own else _own_source(corpus, folder)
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
        return replace(corpus, utterances=[utterance.with_text(None) for utterance in corpus]), None


def beside(utterance: Utterance) -> Path | None:
    """Find the plain transcript that lies beside a whole recording."""
    audio = None if utterance.is_segment else utterance.path
    return audio and next(filter(Path.is_file, map(audio.with_suffix, BESIDE)), None)


def is_transcribed_beside(corpus: Corpus) -> bool:
    """Whether a text lies beside every recording. Lines that start with times may be labels instead."""

    def has_words(utterance: Utterance) -> bool:
        path = beside(utterance)
        return bool(path and not _starts_with_times([line for _, line in read_lines(path)], utterance))

    with suppress(TnetError):  # nobody asked for these files, so one that is no text stops nothing
        return corpus.is_audio and all(map(has_words, corpus))
    return False


def with_texts_beside(corpus: Corpus) -> Corpus:
    """Attach the transcripts in a corpus's folder, or else those in the files beside its recordings."""
    if corpus.path and corpus.path.is_dir() and not any(utterance.annotation_file for utterance in corpus):
        return Transcripts(corpus.path, corpus.utterances).attach(corpus)
    return with_files_beside(corpus)


def with_files_beside(corpus: Corpus) -> Corpus:
    """Give each whole recording the transcript that lies beside it, if there is one."""
    utterances, files = [], list(corpus.files)
    for utterance in corpus:
        path = None if utterance.annotation_file else beside(utterance)
        utterances.append(_with_whole_file(utterance, path) if path else utterance)
        files += [path] if path else []
    return replace(corpus, utterances=utterances, files=tuple(files))
