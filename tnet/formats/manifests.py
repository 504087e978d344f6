"""Manifests: NeMo's and Lhotse's JSON lines, and the tables of Common Voice and Hugging Face."""

import csv
import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tnet.base.errors import TnetError, located
from tnet.formats.labels.segments import times
from tnet.formats.lists import open_text, unmarked

#: The manifests of Hugging Face's audio folders.
IN_FOLDERS = ("metadata.csv", "metadata.jsonl", "metadata.tsv")
# Each in order of preference.
SOUND = ("audio_filepath", "file_name", "path", "audio_path", "wav_filename", "filename", "audio", "file")
_TEXT = ("text", "sentence", "transcription", "transcript", "normalized_text")
_SPEAKER = ("speaker", "speaker_id", "client_id")
SEPARATORS = "\t,;|"
_KEEPING_TIME = ("Resample", "Volume")  # of Lhotse's transforms


class ManifestEntry(NamedTuple):
    place: str
    source: str  # a path, or a command that ends in |
    text: str | None
    speaker: str
    name: str = ""
    origin: str = ""  # the name of the whole recording
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # from 1


def _lines(path: Path) -> Iterator[str]:
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise TnetError(f"{path}, line {number}: this is not UTF-8 text; save it as UTF-8")
                yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TnetError(f"{path}: the compressed file is damaged ({error}); use an intact copy") from None


def headings(line: str, separator: str) -> list[str]:
    return [each.strip().strip('"').lower() for each in line.split(separator)]


def _header(line: str) -> tuple[str, list[str]] | None:
    """The separator and the columns, if one of them names sounds."""
    for separator in SEPARATORS:
        columns = headings(line, separator)
        if len(columns) > 1 and any(each in SOUND for each in columns):
            return separator, columns
    return None


def first_line(path: Path) -> str:
    try:
        with open_text(path) as file:
            lines = map(str.strip, file.read(1 << 14).split("\n"))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return "{" if ".json" in path.name else ""  # reading it tells what is wrong
    return next((line for line in lines if line and not line.startswith("sep=")), "")


def is_manifest(path: Path) -> bool:
    first = first_line(path)
    if "\0" in first or not (header := _header(first)) or first[0] == "{":
        return "\0" not in first and first.replace(" ", "")[:2] in ("{", '{"')
    # A sentence may have the word "file" between commas.
    return bool({".csv", ".tsv"} & set(map(str.lower, path.suffixes)) or set(header[1]) & set(_TEXT))


def _field(row: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    value = next((row[name] for name in names if row.get(name) is not None), None)
    if isinstance(value, list | dict):
        raise TnetError(f"{value!r:.60} stands where a text belongs; give one text in quotes")
    # JSON can spell half of a surrogate pair, which no file can hold.
    text = None if value is None else str(value).encode(errors="surrogatepass").decode(errors="replace")
    if text and ("\ufffd" in text or "\0" in text):
        raise TnetError("this is not UTF-8 text; save it as UTF-8")
    return text and text.strip()


def _span(start: object, duration: object) -> tuple[float, float | None]:
    if not (span := times([str(start), str(duration or 0)])):
        raise TnetError(f"{start!r:.20} and {duration!r:.20} are no start and duration; give seconds")
    return span[0], sum(span) if span[1] else None


def _entry(row: Mapping[str, Any], place: str) -> ManifestEntry:
    if not (source := _field(row, SOUND)):
        raise TnetError(
            "no sound file is named; give 'audio_filepath' or 'file_name', or of Lhotse's manifests the cuts"
        )
    # Without an offset, the duration is the file's own, and rounded.
    span = (0.0, None) if row.get("offset") in (None, "") else _span(row["offset"], row.get("duration"))
    selector = row.get("channel_selector")
    channel = selector + 1 if isinstance(selector, int) and selector >= 0 else None
    return ManifestEntry(
        place, source, _field(row, _TEXT), _field(row, _SPEAKER) or "", "", "", *span, channel
    )


def _cut_entries(cut: Mapping[str, Any], place: str) -> Iterator[ManifestEntry]:
    """Each supervision is an utterance. A cut's only one takes the cut's name."""
    recording, supervisions = cut["recording"], cut["supervisions"] or [{"start": 0}]
    if any(each["name"] not in _KEEPING_TIME for each in recording.get("transforms") or ()):
        raise TnetError("the sound of this cut is perturbed; give the cuts as they were before that")
    for each in supervisions:
        wanted = each.get("channel", cut.get("channel", 0))
        wanted = wanted if isinstance(wanted, list) else [wanted]
        source = next(source for source in recording["sources"] if wanted[0] in source["channels"])
        if source["type"] not in ("file", "command"):
            raise TnetError(f"the sound is of type {source['type']!r:.20}; save it as a file")
        alone = len(wanted) == 1 < len(source["channels"])
        yield ManifestEntry(
            place,
            f"{_field(source, ('source',))}{' |' * (source['type'] == 'command')}",
            _field(each, ("text",)),
            _field(each, ("speaker",)) or "",
            _field(each if len(supervisions) > 1 else cut, ("id",)) or "",
            _field(recording, ("id",)) or "",
            *_span(round(cut["start"] + each["start"], 7), each.get("duration", cut["duration"])),
            source["channels"].index(wanted[0]) + 1 if alone else None,
        )


def _json_entries(line: str, place: str) -> list[ManifestEntry]:
    try:
        row = {key.lower(): value for key, value in json.loads(line, strict=False).items()}
    except (ValueError, AttributeError, RecursionError):
        raise TnetError(f"{line!r:.60} is no JSON object; write a whole one on each line") from None
    if "supervisions" not in row and "tracks" not in row:
        return [_entry(row, place)]
    try:
        return list(_cut_entries(row, place))
    except (LookupError, TypeError, AttributeError, RuntimeError):
        raise TnetError("this cut is not a stretch of one recording; give a MonoCut or a MultiCut") from None


def _unquoted(cell: str) -> str:
    """Common Voice quotes nothing, so between tabs a quotation mark counts only around a whole cell."""
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if quoted else cell


def _cells(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":
        for number, line in enumerate(lines, 1):
            yield number, list(map(_unquoted, line.rstrip("\n").split("\t")))
        return
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise TnetError(
            f"line {number}: {error}; put the cell in quotes, and double those inside it"
        ) from None


def table_rows(path: Path, separator: str, columns: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The place and the cells of each row that is not the header."""
    lines = [line.replace("\ufeff", "").rstrip("\n ") + "\n" for line in _lines(path)]
    with located(path):
        rows = [(number, cells) for number, cells in _cells(lines, separator) if "".join(cells).strip()]
    for number, cells in rows:
        line, place = lines[number - 1].strip(), f"{path}, line {number}"
        if not line.startswith("sep=") and headings(line, separator) != columns:
            if "".join(cells[len(columns) :]).strip():
                raise TnetError(
                    f"{place}: there are {len(cells)} cells under {len(columns)} headings; put a cell that "
                    f"holds {separator!r} in quotes"
                )
            yield place, dict(zip(columns, cells + [""] * len(columns), strict=False))


def read_manifest(path: Path) -> list[ManifestEntry]:
    first, found = first_line(path), []
    if not first.startswith("{") and (header := _header(first)):
        for place, row in table_rows(path, *header):
            with located(place):
                found.append(_entry(row, place))
    else:
        for number, line in enumerate(_lines(path), 1):
            with located(place := f"{path}, line {number}"):
                found += [each for part in unmarked(line) if part for each in _json_entries(part, place)]
    if not found:
        raise TnetError(f"{path}: the manifest names no sounds; check how it was made")
    return found
