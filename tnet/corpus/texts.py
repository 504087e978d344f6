"""Finding each utterance's transcript: in a file of lines, in a manifest, or in the files of a folder."""

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.corpus.recordings import (
    Recording,
    absolute,
    files_under,
    listed_among,
    name_key,
    names_within,
    of_manifest,
)
from tnet.formats.kaldi.data_directory import SOUNDS, TEXT
from tnet.formats.labels.segments import times
from tnet.formats.lists import streamed_lines, tails
from tnet.formats.manifests import IN_FOLDERS, is_manifest
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)

_BESIDE = (".txt", ".normalized.txt", ".lab")  # by preference; the second is LibriTTS's
_LIBRISPEECH = ".trans.txt"
_LEAST_TICKS = 1000  # a smaller whole number at the start of a line is a word, not a time


def _keys(name: str, recording: Recording | None) -> list[str]:
    """What a transcript may call an utterance, the most exact first."""
    keys = tails(name_key(name))
    if recording and isinstance(recording.source, Path) and not (recording.is_stretch or recording.offset):
        keys[1:] = [*tails(name_key(absolute(recording.source))), *keys[1:]]
    return list(dict.fromkeys(keys))


def _whole_file(path: Path) -> str:
    """TIMIT's .txt and HTK's .lab have a start and an end before the words."""
    with reading(path):
        rows = [line.split() for _, line in streamed_lines(path)]
    spans = [times(row[:2]) if len(row) > 2 else None for row in rows]
    ordered = all(span and span[0] <= span[1] for span in spans)
    timed = ordered and rows and (len(rows) > 1 or rows[0][0] == "0")
    if timed and not (rows[-1][1].isdecimal() and int(rows[-1][1]) < _LEAST_TICKS):
        rows = [row[2:] for row in rows]
    return " ".join(word for row in rows for word in row)


def named_lines(path: Path, known: Container[str]) -> Iterator[tuple[str, str, str]]:
    """The place, the name and the words of each line. LJSpeech has `name|as written|as spoken`."""
    with reading(path):
        lines = list(streamed_lines(path))
    bars = all(re.match(r"[^\s|]+\|", line) for _, line in lines)
    for number, line in lines:
        if bars:
            name, *words = filter(None, line.split("|"))
        else:  # only a tab can end a name that holds spaces
            name, *words = line.split("\t" if name_key(line.split("\t")[0]) in known else None, 1)
        yield f"{path}, line {number}", name, "".join(words[-1:])


def listing_in(folder: Path) -> Path | None:
    """The file that transcribes a whole folder: a data directory's `text`, or Hugging Face's metadata."""
    return next((folder / name for name in (TEXT, *IN_FOLDERS) if (folder / name).is_file()), None)


class Transcripts:
    """Those of `source`, or without it those that the recordings' manifest gave them."""

    noun = "transcript"

    def __init__(self, source: Path | None, recordings: Sequence[Recording]) -> None:
        self.source, self._recordings = source, {each.name: each for each in recordings}
        self._claims = Counter(key for each in recordings for key in _keys(each.name, each))
        self._texts: dict[str, str | Path] = {}
        #: Every file that is read.
        self.files: list[Path] = []
        if source and source.is_dir():
            self._add_folder(source)
        elif source:
            self._add_listing(source)
        self._by_tail = defaultdict[str, list[str]](list)
        for key in self._texts:
            for tail in tails(key):
                self._by_tail[tail].append(key)

    @classmethod
    def beside(cls, source: Path, recordings: Sequence[Recording]) -> "Transcripts":
        """Those in the folder `source`, or else in the files beside the recordings that it is or lists."""
        if source.is_dir():
            return cls(source, recordings)
        found = cls(None, recordings)
        found.source = source
        for each in recordings:
            if isinstance(each.source, str) or each.is_stretch or each.offset:
                continue
            if path := next(filter(Path.is_file, map(each.source.with_suffix, _BESIDE)), None):
                found._texts[name_key(each.name)] = path
                found.files.append(path)
        return found

    def _listed(self, path: Path, prefix: str) -> Iterable[tuple[str, str, str | None]]:
        """The place, the name and the text of each entry."""
        if is_manifest(path):
            return [
                (each.place, each.name if each.keyed else absolute(Path(each.source)), each.text)
                for each in of_manifest(path, commands=True)  # they are only named here, not run
            ]
        beside = (
            listed_among(path.with_name(SOUNDS), [*self._recordings.values()]) if path.name == TEXT else []
        )
        renamed = {each.name: name for each, name in beside}
        return (
            (place, name, text)
            for place, key, text in named_lines(path, self._claims)
            if (name := renamed.get(key, prefix + key))
        )

    def _add_listing(self, path: Path, prefix: str = "") -> None:
        self.files.append(path)
        for place, name, text in self._listed(path, prefix):
            if text is not None and self._texts.setdefault(name_key(name), text) != text:
                raise TnetError(f"{place}: {name!r:.60} has another {self.noun} already; keep one")

    def _add_folder(self, folder: Path) -> None:
        if listing := listing_in(folder):
            self._add_listing(listing)
            return
        paths = list(files_under(folder))
        named = list(zip(paths, names_within(paths, folder), strict=True))
        for path, name in named:
            if path.name.lower().endswith(_LIBRISPEECH) or path.name in (TEXT, *IN_FOLDERS):
                self._add_listing(path, posixpath.join(posixpath.dirname(name), ""))
        for suffix in _BESIDE:
            for path, name in named:
                if path.name.lower().endswith(suffix):
                    self._texts.setdefault(name_key((name + path.suffix)[: -len(suffix)]), path)
                    self.files.append(path)

    def find(self, name: str) -> str | None:
        """As written, with one space between words. Folders count as far as they tell names apart."""
        recording, keys = self._recordings.get(name), []
        if self.source:
            own = _keys(name, recording)
            unshared = (self._by_tail.get(key) for key in own if self._claims[key] <= 1)
            keys = own[:1] if own[0] in self._texts else next(filter(None, unshared), [])
        if len(keys) > 1:
            raise TnetError(
                f"{self.source}: both {keys[0]!r} and {keys[1]!r} could be the {self.noun} of {name!r}; "
                "rename or remove one"
            )
        text = self._texts[keys[0]] if keys else recording.text if recording and not self.source else None
        return _whole_file(text) if isinstance(text, Path) else text and " ".join(text.split())

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def lacking(self, names: Sequence[str]) -> TnetError:
        shown = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
        example = next(iter(self._texts), None)
        hint = f" (there is one for {example!r:.60})" if example and len(names) > 1 else ""
        place = self.source or self._recordings[names[0]].place
        return TnetError(
            f"{place}: {len(names)} utterance(s) have no transcript: "
            f"{shown}{hint}; give each a line of 'name words...' or a .txt file of its name, or remove it"
        )


def transcripts_of(
    source: Path, recordings: Sequence[Recording], given: Path | None, dispensable: bool = False
) -> Transcripts | None:
    """`given` is --text. Otherwise they are those of a manifest, a data directory or an audio folder.

    Those that only came along are `dispensable` beside labels, and are then left out if they are faulty.
    """
    if given:
        return Transcripts(given, recordings)
    own = any(each.text is not None for each in recordings)
    listing = listing_in(source.parent if source.name == SOUNDS else source) if recordings else None
    if not own and not listing:
        return None
    try:
        found = Transcripts(None if own else listing, recordings)
        missing = [each.name for each in recordings if found.find(each.name) is None]
        if len(missing) == len(recordings) and not recordings[0].keyed:
            return None  # a file of that name may say other things of a folder
        if missing and dispensable:
            raise found.lacking(missing)
    except TnetError as error:
        if not dispensable:
            raise
        log.warning("%s (the transcripts are left out)", error)
        return None
    return found


def with_transcripts(
    groups: Iterable[FrameBatch], transcripts: Transcripts, recordings: Sequence[Recording]
) -> Iterator[FrameBatch]:
    """Recordings that lack one are reported together, before any is read."""
    if missing := [each.name for each in recordings if transcripts.find(each.name) is None]:
        raise transcripts.lacking(missing)
    for group in groups:
        found = {name: transcripts.find(name) for name in group.names}
        if missing := [name for name, text in found.items() if text is None]:
            raise transcripts.lacking(missing)
        yield replace(group, transcripts=[found[name] or "" for name in group.names])
