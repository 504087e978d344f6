"""Finding the audio that an INPUT names: a file, a folder, a list, a manifest, or Kaldi's data directory."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from posixpath import splitext

from tnet.base.errors import TnetError
from tnet.base.files import listed_path
from tnet.base.folders import files_under
from tnet.base.text import first_line, read_lines
from tnet.corpus.names import absolute, names_within, some
from tnet.corpus.published import without_noise
from tnet.formats import data_directory
from tnet.formats.audio import containers
from tnet.formats.audio.sources import SUFFIX_RANKS, AudioCommand, AudioFile, has_audio_suffix, is_video
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.primitives import BINARY
from tnet.formats.kaldi.tables import Table, check_allowed
from tnet.formats.manifests import IN_FOLDERS, is_manifest, read_manifest
from tnet.formats.sheets import Sheet, find_layout, has_table_suffix, names_sounds, read_sheet
from tnet.speech.audio import AudioSource
from tnet.speech.types import Origin, Recording, Utterance

log = logging.getLogger(__name__)

#: Where the audio of a table lies: in Hugging Face's folders, Common Voice, LJSpeech and FLEURS.
_AUDIO_FOLDERS = ("", "clips", "wavs", "audio/{}", "{}", "audio")
_FORMAT_NAMES = "|".join(suffix[1:] for suffix in SUFFIX_RANKS)
_FORMAT_IN_PATH = re.compile(rf"(?<![^/])({_FORMAT_NAMES})s?/|(\.({_FORMAT_NAMES}))+$", re.IGNORECASE)
_STARTS_AS_PATH = re.compile(r'[/\\"]|[A-Za-z]:[/\\]')
_SAME_LENGTH = 0.2  # seconds; encoders add a little silence


def whole(recording: Recording) -> Utterance:
    """Make the utterance that is all of a recording."""
    return Utterance(recording.id, recording, origin=recording.origin)


def _source_at(location: str) -> AudioFile | AudioCommand:
    """Parse what follows the key in Kaldi's wav.scp."""
    if location.endswith("|"):
        return AudioCommand(location[:-1].strip())
    if inside := kaldi_streams.WITH_OFFSET.fullmatch(location):
        return AudioFile(listed_path(inside[1]), int(inside[2]))
    return AudioFile(listed_path(location.strip('"')))


def _parse_line(line: str) -> tuple[str, AudioFile | AudioCommand]:
    """Parse a line of a list: a path alone, whose key is then empty, or a key and a location."""
    key, *rest = line.split(None, 1)
    # os.path, since a command may be too long a name
    if not rest or _STARTS_AS_PATH.match(line) or any(map(os.path.exists, {line, line.replace("\\", "/")})):
        return "", AudioFile(listed_path(line.strip('"')))
    return key, _source_at(rest[0])


def _is_list(path: Path) -> bool:
    if path.name == data_directory.SOUNDS:
        return True
    if not (first := first_line(path, skipping="#")):
        return False
    source = _parse_line(first)[1]
    return source.is_audio() if isinstance(source, AudioFile) else path.suffix.lower() != ".txt"


def find_base(files: Sequence[Path], listing: Path, is_table: bool = True) -> Path | None:
    """Find the folder that the paths in a list count from: the first usual one that has any of them."""
    beside = [listing.parent / folder.format(listing.stem) for folder in _AUDIO_FOLDERS] if is_table else []
    relative = [file for file in files[:: 1 + len(files) // 1000] if not file.is_absolute()]
    places = (*beside, Path(), *listing.absolute().parents[:3])
    # os.path, since a name may be of any length
    return next((place for place in places if any(os.path.exists(place / file) for file in relative)), None)  # noqa: PTH110


def _resolved(
    recordings: Sequence[Recording], listing: Path, commands: bool, is_table: bool
) -> list[Recording]:
    """Find the files of a list, and name the recordings that have no id by their paths.

    Equal locations get one source, which is then decoded once.
    """
    files = [recording.source.file for recording in recordings if recording.source.file]
    base, suffix = find_base(files, listing, is_table), ""
    if is_table and not base and not any(has_audio_suffix(file.name) for file in files):
        # LJSpeech and the first releases of Common Voice leave the suffix out.
        for suffix in (".wav", ".mp3", ".flac", ""):
            if base := find_base([Path(f"{file}{suffix}") for file in files], listing):
                break
    sources: dict[str, AudioSource] = {}
    for recording in recordings:
        source = recording.source
        if not isinstance(source, AudioFile):
            check_allowed(f"{source} |", recording.origin, commands)
        sources[str(source)] = (
            source.under(base or Path(), suffix) if isinstance(source, AudioFile) else source
        )
    shared = [sources[str(recording.source)] for recording in recordings]
    unnamed = [source for source, recording in zip(shared, recordings, strict=True) if not recording.id]
    names = iter(names_within([source.file or Path(str(source)) for source in unnamed]))
    return [
        Recording(
            recording.id or next(names), source, recording.origin, None, None, recording.listed_duration
        )
        for recording, source in zip(recordings, shared, strict=True)
    ]


def _of_list(path: Path, commands: bool) -> list[Utterance]:
    lines = ((number, line) for number, line in read_lines(path) if line[0] != "#")
    recordings = [Recording(*_parse_line(line), Origin(path, number)) for number, line in lines]
    if not recordings:
        raise TnetError(f"{path}: the list is empty; give a key and a sound file on each line")
    recordings = _resolved(recordings, path, commands, is_table=False)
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
    return utterances


def _are_cut_out(rows: Sequence[Utterance]) -> bool:
    """Whether each file is its stretch already, so that the times only say where it was taken from."""
    stretches = [row for row in rows if row.start > _SAME_LENGTH and row.end and row.path][:10]
    with suppress(TnetError):
        lengths = (row.audio.duration - (row.end or 0) + row.start for row in stretches)
        return bool(stretches) and all(abs(difference) < _SAME_LENGTH for difference in lengths)
    return False


def _named(rows: Sequence[Utterance], recordings: Sequence[Recording]) -> list[Utterance]:
    """Give a manifest's rows their recordings, and names that tell the stretches of one apart."""
    counts, utterances = Counter(recording.id for recording in recordings), []
    for row, recording in zip(rows, recordings, strict=True):
        name, end = recording.id, row.end
        if counts[name] > 1:
            end = end or recording.listed_duration
            recording = replace(recording, listed_duration=None)
            name += f"-{row.channel}" if row.channel else ""
            if row.start or end:  # in milliseconds
                name += f"-{round(1000 * row.start):07}-{f'{round(1000 * end):07}' if end else 'end'}"
        utterances.append(replace(row, id=row.id or name, recording=recording, end=end))
    if len(counts) == len(rows) and _are_cut_out(utterances):
        return [replace(utterance, start=0.0, end=None) for utterance in utterances]
    return utterances


def of_manifest(sheet: Sheet, commands: bool, report: bool = True) -> list[Utterance]:
    """Find the files of a manifest, and name its utterances."""
    rows = read_manifest(sheet, report)
    return _named(rows, _resolved([row.audio for row in rows], sheet.path, commands, is_table=True))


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


def _rank(path: Path) -> int:
    return SUFFIX_RANKS[path.suffix.lower()]


def _is_copy(other: Path, best: Path) -> bool:
    if _rank(other) == _rank(best) and other.with_suffix("") == best.with_suffix(""):
        return False  # neither is the better, so the user must choose
    if is_video(other) and not is_video(best) and best.with_suffix(".eaf").is_file():
        return True  # ELAN plays them together, even if they start apart
    with suppress(TnetError):  # both then stay, and the fault is told
        return abs(AudioFile(other).duration() - AudioFile(best).duration()) < _SAME_LENGTH
    return False


def _without_copies(paths: list[Path], folder: Path) -> list[Path]:
    """Of files that differ only in their format, and not in their name or length, keep the best."""
    if len({path.suffix for path in paths}) == 1 and not any(has_audio_suffix(path.stem) for path in paths):
        return paths
    alike, copies = defaultdict(list), list[Path]()
    for path in paths:
        alike[_FORMAT_IN_PATH.sub("", path.relative_to(folder).as_posix())].append(path)
    for group in alike.values():
        best, *others = sorted(group, key=lambda path: (_rank(path), len(path.suffixes)))
        copies += (other for other in others if _is_copy(other, best))
    if copies:
        log.warning(
            "%d file(s) are copies in another format, and are left out: %s",
            len(copies),
            some([*map(str, copies)]),
        )
    left_out = set(copies)
    return [path for path in paths if path not in left_out]


def _described(utterances: list[Utterance], table: Path, commands: bool) -> list[Utterance]:
    """Replace the files that a folder's metadata names by its rows."""
    layout = find_layout(table)
    if not (
        layout and layout.columns and (sheet := read_sheet(table, layout)).column("sound") and sheet.rows
    ):
        return utterances
    rows = read_manifest(sheet)
    places = _resolved([row.audio for row in rows], table, commands, is_table=True)
    by_path = {splitext(absolute(utterance.path or Path()))[0]: utterance.audio for utterance in utterances}
    present, recordings, absent = [], [], []
    for row, place in zip(rows, places, strict=True):
        if file := by_path.get(splitext(absolute(place.source.path or Path()))[0]):
            present.append(row)
            recordings.append(replace(place, id=file.id, source=file.source))
        else:
            absent.append(str(row.audio.source))
    if absent:
        log.warning("%s: %d row(s) name no file here, and are not used: %s", table, len(absent), some(absent))
    described = defaultdict(list)
    for row in _named(present, recordings):
        described[row.audio.source].append(row)
    return [row for utterance in utterances for row in described.get(utterance.audio.source, [utterance])]


def _of_folder(folder: Path, commands: bool) -> list[Utterance]:
    if (folder / data_directory.SOUNDS).is_file():
        return _of_list(folder / data_directory.SOUNDS, commands)
    paths = list(files_under(folder))
    if not (files := [path for path in paths if has_audio_suffix(path.name)]):
        table = folder / "feats.scp"
        raise TnetError(
            f"{folder}: this folder has no .wav, .flac or .sph files, no other audio and no wav.scp; "
            + (f"give scp:{table} for its features" if table.is_file() else "check the path")
        )
    utterances = without_noise(check_names(_of_files(_without_copies(files, folder), folder), folder))
    for path in paths:
        if path.name == data_directory.SEGMENTS:
            if path.parent != folder:
                raise TnetError(f"{path} would not be used; give {path.parent} as INPUT, or move the file")
            return _of_data_directory([utterance.audio for utterance in utterances], folder)
    tables = {path.parent: path for path in reversed(paths) if path.name.lower() in IN_FOLDERS}
    for table in reversed(tables.values()):
        utterances = _described(utterances, table, commands)
    return utterances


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
    elif (layout := find_layout(source)) and names_sounds(source, layout):
        found = of_manifest(read_sheet(source, layout), commands)
    elif _is_list(source):
        found = _of_list(source, commands)
    elif has_table_suffix(source) or source.suffix.lower() in (".json", ".jsonl", ".xlsx", ".ods"):
        raise TnetError(
            f"{source}: no column is known to name the sound files; give a CSV or TSV with a header such as "
            "'file_name,text', or JSON lines with those keys"
        )
    else:
        found = []
    return check_names(found, source)
