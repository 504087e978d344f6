"""Finding the recordings that an INPUT names: a sound file, a folder, a list, or Kaldi's data directory."""

import logging
import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import head, reading
from tnet.formats.audio import containers, sound
from tnet.formats.kaldi import data_directory
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.primitives import BINARY
from tnet.formats.kaldi.tables import Table, check_allowed
from tnet.formats.labels.segments import as_label
from tnet.formats.lists import composed, encoding_of, streamed_lines, tails
from tnet.formats.manifests import is_manifest, read_manifest

log = logging.getLogger(__name__)

_UNREADABLE_SOUNDS = (".aac", ".m4a", ".wma")


@dataclass(slots=True)
class Recording:
    """One utterance's sound. Several may share a source, which is then decoded once."""

    name: str
    source: Path | str  # a string is a shell command
    place: str = ""  # its line in a list
    keyed: bool = False  # whether a list gave the name
    offset: int = 0  # the byte at which the sound starts in a wave archive
    start: float = 0.0  # in seconds of the source
    end: float | None = None  # None is the source's end
    channel: int | None = None  # from 1
    speaker: str = ""
    origin: str = ""  # the name of the recording that this is a stretch or a channel of
    #: What a CTM calls the source: a file, and a channel that the source may already be reduced to.
    file: str = ""
    side: int | None = None
    rate: int = 0  # this and `channels` are the source's, once that has been opened
    channels: int = 0
    seconds: float = 0.0  # its length, once it has been read, if the header tells that
    text: str | None = None  # its transcript, if a manifest gave one

    @property
    def is_stretch(self) -> bool:
        return bool(self.start) or self.end is not None

    @property
    def chosen_channel(self) -> int | None:
        """None stands for the mean of all."""
        return self.channel or (self.side if self.channels > 1 else None)


def files_under(folder: Path) -> Iterator[Path]:
    """In a fixed order, through links, and without hidden ones such as the `._a.wav` that macOS leaves."""

    def refuse(error: OSError) -> None:
        raise TnetError(f"{error.filename}: {error.strerror}; make the folder readable, or move it away")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name for name in folders if name[0] != "." and str(Path(parent, name).resolve()) not in seen
        )
        yield from (Path(parent, name) for name in sorted(names) if name[0] != ".")


def absolute(path: Path) -> str:
    """Links are not followed, since a link's own name is the one that the user chose."""
    return os.fsencode(os.path.normpath(path.absolute())).decode(errors="replace")


def name_key(name: str) -> str:
    """What labels and transcripts are matched by. People name a recording with or without its suffix."""
    stem, suffix = posixpath.splitext(name)
    return as_label(stem if suffix.lower() in sound.SUFFIXES else name).removeprefix("./")


def names_within(paths: Sequence[Path], folder: Path | None = None) -> list[str]:
    """Each path from `folder` on, or from the folder that they all share, without its suffix."""
    whole = [absolute(path) for path in paths]
    root = absolute(folder) if folder else whole and posixpath.commonpath(map(posixpath.dirname, whole))
    return [posixpath.splitext(each[len(root) :].lstrip("/"))[0] for each in whole]


def _is_sound(path: Path, offset: int = 0) -> bool:
    if path.suffix.lower() in sound.SUFFIXES:
        return True
    if not os.path.isfile(path):  # noqa: PTH113 (any text may be tried)
        return False
    with reading(path), path.open("rb") as file:
        file.seek(offset)
        return file.read(8).startswith(sound.MAGIC)


def _keyed(key: str, location: str, place: str) -> Recording:
    if location.endswith("|"):
        return Recording(key, location[:-1].strip(), place, True)
    if inside := kaldi_streams.WITH_OFFSET.fullmatch(location):
        return Recording(key, Path(inside[1]), place, True, int(inside[2]))
    return Recording(key, Path(location.strip('"')), place, True)


def _entry(line: str, place: str) -> Recording:
    """A line is a path, or a key and then a path or a command."""
    key, *rest = line.split(None, 1)
    if not rest or line[0] in '/"' or os.path.exists(line):  # noqa: PTH110 (a command may be too long a name)
        return Recording("", Path(line.strip('"')), place)
    return _keyed(key, rest[0], place)


def _is_list(path: Path) -> bool:
    if path.name == data_directory.SOUNDS:
        return True
    text = head(path, 1 << 14).decode(encoding_of(path), "replace")
    first = next((line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"), "\0")
    if "\0" in first:
        return False
    entry = _entry(first, "")
    if isinstance(entry.source, Path):
        return _is_sound(entry.source, entry.offset)
    return path.suffix.lower() != ".txt"


def _anchor(found: list[Recording], listing: Path, first: Sequence[Path] = ()) -> None:
    """Paths count from the working folder, or if none is there, from the list's folder or one above it."""
    relative = [each for each in found if isinstance(each.source, Path) and not each.source.is_absolute()]
    for folder in (*first, Path(), *listing.absolute().parents[:3]):
        if any(os.path.exists(folder / each.source) for each in relative):  # noqa: PTH110 (of any length)
            for each in relative:
                each.source = folder / each.source
            return


def _listed(path: Path, commands: bool) -> list[Recording]:
    found = [_entry(line, f"{path}, line {at}") for at, line in streamed_lines(path) if line[0] != "#"]
    if not found:
        raise TnetError(f"{path}: the list is empty; give a key and a sound file on each line")
    for each in found:
        if isinstance(each.source, str):
            check_allowed(f"{each.source} |", each.place, commands)
    _anchor(found, path)
    unnamed = [each for each in found if not each.keyed]
    for each, name in zip(unnamed, names_within([Path(each.source) for each in unnamed]), strict=True):
        each.name = name
    return _described(found, path.parent) if path.name == data_directory.SOUNDS else found


def _described(found: list[Recording], folder: Path) -> list[Recording]:
    """The utterances of a data directory, from the lines of its wav.scp."""
    check_names(found, folder)
    by_name, sides = {each.name: each for each in found}, data_directory.read_sides(folder)
    for each in found:
        each.file, each.side = sides.get(each.name, ("", None))
    if (folder / data_directory.SEGMENTS).is_file():
        found = [
            replace(by_name[origin], name=name, origin=origin, start=start, end=end, channel=channel)
            for name, origin, start, end, channel in data_directory.read_segments(folder, by_name)
        ]
    if (path := folder / data_directory.SPEAKERS).is_file():
        try:
            set_speakers(found, path)
        except TnetError as error:  # whatever needs the speakers asks for them again
            log.warning("%s (the speakers are left out)", error)
    return found


def of_manifest(path: Path, commands: bool) -> list[Recording]:
    """Paths count from the manifest's folder, from Common Voice's `clips` in it, or else as in a list."""
    entries, found = read_manifest(path), []
    for entry in entries:
        given = entry._asdict()
        if entry.source.endswith("|"):
            check_allowed(entry.source, entry.place, commands)
        given["source"] = entry.source[:-1].strip() if entry.source.endswith("|") else Path(entry.source)
        found.append(Recording(**given, keyed=bool(entry.name)))
    files = [each for each in found if isinstance(each.source, Path)]
    _anchor(files, path, (path.parent, path.parent / "clips"))
    unnamed = [each for each in found if not each.name]
    names = names_within([Path(each.source) for each in unnamed])
    counts = Counter(names)
    for each, name in zip(unnamed, names, strict=True):
        each.name = each.origin = name
        if counts[name] > 1 and each.channel:
            each.name, each.keyed = f"{each.name}-{each.channel}", True
        if counts[name] > 1 and each.is_stretch:  # in milliseconds
            end = "end" if each.end is None else f"{round(1000 * each.end):07}"
            each.name, each.keyed = f"{each.name}-{round(1000 * each.start):07}-{end}", True
    return found


def _of_table(table: Table) -> list[Recording]:
    if table.entries is None and table.path and not table.is_stream and table.path.is_file():
        entries = containers.archive_entries(table.path)
        return [Recording(key, table.path, keyed=True, offset=offset) for key, offset in entries]
    if not table.entries:
        return []
    first = _keyed("", table.entries[0].location, "")
    if isinstance(first.source, str):
        start = b""
        # Only its output tells a command that gives sound from one that gives features.
        with suppress(TnetError), kaldi_streams.opened(f"{first.source} |") as reader:
            start = reader.peek().encode(errors="surrogateescape")
        if not start or start.startswith((BINARY, b"[")):
            return []
    elif not _is_sound(first.source, first.offset):
        return []
    if table.path and (segments := table.path.parent / data_directory.SEGMENTS).is_file():
        log.warning("%s is not used for an scp: table; give %s to use it", segments, table.path)
    return [_keyed(each.key, each.location + each.part, each.place) for each in table.entries]


def listed_among(listing: Path, recordings: Sequence[Recording]) -> list[tuple[Recording, str]]:
    """The utterances of a wav.scp that lie in recordings which were named otherwise.

    Each comes with that recording's name, or with none if it is only a part of it.
    """
    names = {
        os.path.realpath(each.source): each.name for each in recordings if not (each.keyed or each.is_stretch)
    }
    try:
        listed = _listed(listing, commands=True) if names and listing.is_file() else []  # none is run
    except TnetError:  # the recordings do not depend on the list
        return []
    files = [os.path.realpath(each.source) for each in listed]
    uses = Counter(files)
    return [
        (each, "" if each.is_stretch or uses[file] > 1 else names[file])
        for each, file in zip(listed, files, strict=True)
        if file in names
    ]


def _in_folder(folder: Path, commands: bool) -> list[Recording]:
    files, listing = list(files_under(folder)), folder / data_directory.SOUNDS
    paths = [path for path in files if path.suffix.lower() in sound.USUAL_SUFFIXES]
    if listing.is_file():
        if not paths:
            return _listed(listing, commands)
        log.warning(
            "%s holds recordings, so these are read; give %s for its keys and segments", folder, listing
        )
    suffixes = sound.USUAL_SUFFIXES if paths else sound.SUFFIXES
    others = {*sound.SUFFIXES, *_UNREADABLE_SOUNDS}.difference(suffixes)
    if skipped := [path for path in files if path.suffix.lower() in others]:
        log.warning("%d file(s) such as %s are skipped; convert them to WAV", len(skipped), skipped[0])
    if not (paths := [path for path in files if path.suffix.lower() in suffixes]):
        table = folder / "feats.scp"
        raise TnetError(
            f"{folder}: this folder has no .wav, .flac or .sph files, no MP3, Ogg or Opus and no wav.scp; "
            + (f"give scp:{table} for its features" if table.is_file() else "check the path")
        )
    found = list(map(Recording, names_within(paths, folder), paths))
    if (folder / data_directory.TEXT).is_file():
        speakers = {name: each.speaker for each, name in listed_among(listing, found)}
        if all(speakers.get(each.name) for each in found):
            return [replace(each, speaker=speakers[each.name]) for each in found]
    return found


def is_audio(path: Path) -> bool:
    return path.is_dir() or _is_sound(path) or is_manifest(path) or _is_list(path)


def check_names(found: Sequence[Recording], source: object) -> None:
    owners: dict[str, Recording] = {}
    for each in found:
        if (owner := owners.setdefault(each.name, each)) is not each:
            raise TnetError(
                f"{each.place or source}: {owner.source} and {each.source} are both named {each.name!r}; "
                "remove or rename one"
            )


def find(source: Path | Table, commands: bool) -> list[Recording]:
    """Nothing if the source is not audio."""
    if isinstance(source, Table):
        found = _of_table(source)
    elif source.is_dir():
        found = _in_folder(source, commands)
    elif _is_sound(source):
        found = [Recording(names_within([source])[0], source)]
    elif is_manifest(source):
        found = of_manifest(source, commands)
    else:
        found = _listed(source, commands) if _is_list(source) else []
    check_names(found, source)
    return found


def set_speakers_by_folder(recordings: Sequence[Recording]) -> None:
    for each in recordings:
        if isinstance(each.source, str) or each.offset:
            raise TnetError(
                f"{each.place or each.source}: a command or an archive has no folder to tell the speaker; "
                "give --speakers FILE"
            )
    paths = [Path(each.source) for each in recordings]
    for each, name, path in zip(recordings, names_within(paths), paths, strict=True):
        each.speaker = posixpath.dirname(name) or Path(absolute(path)).parent.name


def set_speakers(recordings: Sequence[Recording], path: Path) -> None:
    """From Kaldi's utt2spk, which may name a file without its folders, or all stretches of a recording."""
    speakers, found = data_directory.read_speakers(path), []
    for each in recordings:
        keys = map(composed, (*tails(each.name), each.origin))
        found.append(next((speakers[key] for key in keys if key in speakers), ""))
        if not found[-1]:
            raise TnetError(f"{path}: there is no line for {each.name!r}; add '{each.name} SPEAKER'")
    for each, speaker in zip(recordings, found, strict=True):
        each.speaker = speaker
