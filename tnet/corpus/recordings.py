"""Finding the audio that an INPUT names: a file, a folder, a list, a manifest, or Kaldi's data directory."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.folders import files_under
from tnet.base.text import first_line, read_lines
from tnet.corpus.names import names_within
from tnet.corpus.speakers import listed_speakers
from tnet.formats import data_directory
from tnet.formats.audio import containers
from tnet.formats.audio.sources import SUFFIX_RANKS, SUFFIXES, AudioCommand, AudioFile
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.primitives import BINARY
from tnet.formats.kaldi.tables import Table, check_allowed
from tnet.formats.manifests import is_manifest, read_manifest
from tnet.speech.audio import AudioSource
from tnet.speech.types import Origin, Recording, Utterance

log = logging.getLogger(__name__)


def whole(recording: Recording) -> Utterance:
    """Make the utterance that is all of a recording."""
    return Utterance(recording.id, recording, origin=recording.origin)


def _source_at(location: str) -> AudioFile | AudioCommand:
    """Parse what follows the key in Kaldi's wav.scp."""
    if location.endswith("|"):
        return AudioCommand(location[:-1].strip())
    if inside := kaldi_streams.WITH_OFFSET.fullmatch(location):
        return AudioFile(Path(inside[1]), int(inside[2]))
    return AudioFile(Path(location.strip('"')))


def _parse_line(line: str) -> tuple[str, AudioFile | AudioCommand]:
    """Parse a line of a list: a path alone, whose key is then empty, or a key and a location."""
    key, *rest = line.split(None, 1)
    if not rest or line[0] in '/"' or os.path.exists(line):  # noqa: PTH110 (a command may be too long a name)
        return "", AudioFile(Path(line.strip('"')))
    return key, _source_at(rest[0])


def _is_list(path: Path) -> bool:
    if path.name == data_directory.SOUNDS:
        return True
    if not (first := first_line(path, skipping="#")):
        return False
    source = _parse_line(first)[1]
    return source.is_audio() if isinstance(source, AudioFile) else path.suffix.lower() != ".txt"


def _resolved(
    recordings: Sequence[Recording], listing: Path, commands: bool, folders: Sequence[Path] = ()
) -> list[Recording]:
    """Find the files of a list, and name the recordings that have no id by their paths.

    Paths count from the first place that has any of them: `folders`, the working folder, the list's folder,
    or one above it. Equal locations get one source, which is then decoded once.
    """
    files = [recording.source.file for recording in recordings]
    relative = [file for file in files if file and not file.is_absolute()]
    places = (*folders, Path(), *listing.absolute().parents[:3])
    # os.path, since a name may be of any length
    base = next((place for place in places if any(os.path.exists(place / file) for file in relative)), Path())  # noqa: PTH110
    sources: dict[str, AudioSource] = {}
    for recording in recordings:
        source = recording.source
        if not isinstance(source, AudioFile):
            check_allowed(f"{source} |", recording.origin, commands)
        sources[str(source)] = source.under(base) if isinstance(source, AudioFile) else source
    shared = [sources[str(recording.source)] for recording in recordings]
    unnamed = [source for source, recording in zip(shared, recordings, strict=True) if not recording.id]
    names = iter(names_within([source.file or Path(str(source)) for source in unnamed]))
    return [
        Recording(recording.id or next(names), source, recording.origin)
        for recording, source in zip(recordings, shared, strict=True)
    ]


def _of_list(path: Path, commands: bool) -> list[Utterance]:
    lines = ((number, line) for number, line in read_lines(path) if line[0] != "#")
    recordings = [Recording(*_parse_line(line), Origin(path, number)) for number, line in lines]
    if not recordings:
        raise TnetError(f"{path}: the list is empty; give a key and a sound file on each line")
    recordings = _resolved(recordings, path, commands)
    if path.name == data_directory.SOUNDS:
        return _of_data_directory(recordings, path.parent)
    return list(map(whole, recordings))


def _of_data_directory(recordings: list[Recording], folder: Path) -> list[Utterance]:
    for_ctm = data_directory.read_sides(folder)
    recordings = [
        Recording(recording.id, recording.source, recording.origin, *for_ctm.get(recording.id, ()))
        for recording in recordings
    ]
    utterances = check_names(list(map(whole, recordings)), folder)
    if (folder / data_directory.SEGMENTS).is_file():
        by_id = {recording.id: recording for recording in recordings}
        utterances = list(data_directory.read_segments(folder, by_id))
    if (folder / data_directory.SPEAKERS).is_file():
        try:
            return listed_speakers(utterances, folder / data_directory.SPEAKERS)
        except TnetError as error:  # whatever needs the speakers asks for them again
            log.warning("%s (the speakers are left out)", error)
    return utterances


def of_manifest(path: Path, commands: bool) -> list[Utterance]:
    """Read a manifest, find its files, and name its utterances. Common Voice keeps the files in `clips`."""
    rows = read_manifest(path)
    listed = [row.recording for row in rows if row.recording]
    recordings = _resolved(listed, path, commands, (path.parent, path.parent / "clips"))
    counts, utterances = Counter(recording.id for recording in recordings), []
    for row, recording in zip(rows, recordings, strict=True):
        name = recording.id
        if counts[recording.id] > 1 and row.channel:
            name += f"-{row.channel}"
        if counts[recording.id] > 1 and row.is_segment:  # in milliseconds
            end = "end" if row.end is None else f"{round(1000 * row.end):07}"
            name += f"-{round(1000 * row.start):07}-{end}"
        utterances.append(replace(row, id=row.id or name, recording=recording))
    return utterances


def _gives_audio(command: AudioCommand) -> bool:
    """Only its output tells a command that gives audio from one that gives features."""
    start = b""
    with suppress(TnetError), kaldi_streams.opened(f"{command} |") as reader:
        start = reader.peek().encode(errors="surrogateescape")
    return bool(start) and not start.startswith((BINARY, b"["))


def _of_table(table: Table) -> list[Utterance]:
    if table.entries is None and table.path and not table.is_stream and table.path.is_file():
        entries = containers.archive_entries(table.path)
        return [whole(Recording(key, AudioFile(table.path, offset))) for key, offset in entries]
    if not table.entries:
        return []
    first = _source_at(table.entries[0].location)
    if not (first.is_audio() if isinstance(first, AudioFile) else _gives_audio(first)):
        return []
    if table.path and (segments := table.path.parent / data_directory.SEGMENTS).is_file():
        log.warning("%s is not used for an scp: table; give %s to use it", segments, table.path)
    return [
        whole(Recording(entry.key, _source_at(entry.location + entry.part), entry.place))
        for entry in table.entries
    ]


def _of_folder(folder: Path, commands: bool) -> list[Utterance]:
    if (folder / data_directory.SOUNDS).is_file():
        return _of_list(folder / data_directory.SOUNDS, commands)
    files = [path for path in files_under(folder) if path.suffix.lower() in SUFFIXES]
    if not files:
        table = folder / "feats.scp"
        raise TnetError(
            f"{folder}: this folder has no .wav, .flac or .sph files, no other audio and no wav.scp; "
            + (f"give scp:{table} for its features" if table.is_file() else "check the path")
        )
    best = next(rank for rank in SUFFIX_RANKS if any(path.suffix.lower() in rank for path in files))
    if skipped := [path for path in files if path.suffix.lower() not in best]:
        log.warning("%d file(s) such as %s are skipped; convert them to WAV", len(skipped), skipped[0])
    return _of_files([path for path in files if path.suffix.lower() in best], folder)


def _of_files(paths: list[Path], folder: Path | None = None) -> list[Utterance]:
    names = names_within(paths, folder)
    return [whole(Recording(name, AudioFile(path))) for name, path in zip(names, paths, strict=True)]


def is_audio(path: Path) -> bool:
    return path.is_dir() or AudioFile(path).is_audio() or is_manifest(path) or _is_list(path)


def check_names(utterances: list[Utterance], source: object) -> list[Utterance]:
    """Refuse two utterances with one id."""
    owners: dict[str, Utterance] = {}
    for utterance in utterances:
        owner = owners.setdefault(utterance.id, utterance)
        if owner is not utterance:
            raise TnetError(
                f"{utterance.origin or source}: {owner.audio.source} and {utterance.audio.source} are both "
                f"named {utterance.id!r}; remove or rename one"
            )
    return utterances


def find_utterances(source: Path | Table, commands: bool) -> list[Utterance]:
    """List the utterances of an input, without opening their audio. An input that is not audio has none."""
    if isinstance(source, Table):
        found = _of_table(source)
    elif source.is_dir():
        found = _of_folder(source, commands)
    elif AudioFile(source).is_audio():
        found = _of_files([source])
    elif is_manifest(source):
        found = of_manifest(source, commands)
    else:
        found = _of_list(source, commands) if _is_list(source) else []
    return check_names(found, source)
