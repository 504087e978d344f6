"""Manifests: NeMo's and Lhotse's JSON lines, and the tables of Common Voice and Hugging Face."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError, located
from tnet.base.text import read_lines
from tnet.formats.annotations.columns import times
from tnet.formats.audio.sources import AudioCommand, AudioFile
from tnet.formats.spreadsheets import SEPARATORS, first_row, headings, table_rows
from tnet.speech.types import Origin, Recording, Utterance

#: The manifests of Hugging Face's audio folders.
IN_FOLDERS = ("metadata.csv", "metadata.jsonl", "metadata.tsv")
# Each in order of preference.
SOUND = ("audio_filepath", "file_name", "path", "audio_path", "wav_filename", "filename", "audio", "file")
_TEXT = ("text", "sentence", "transcription", "transcript", "normalized_text")
_SPEAKER = ("speaker", "speaker_id", "client_id")
_KEEPING_TIME = ("Resample", "Volume")  # of Lhotse's transforms


def _header(line: str) -> tuple[str, list[str]] | None:
    """Find the separator and the columns, if one of them names sounds."""
    for separator in SEPARATORS:
        columns = headings(line, separator)
        if len(columns) > 1 and any(column in SOUND for column in columns):
            return separator, columns
    return None


def is_manifest(path: Path) -> bool:
    first = first_row(path)
    if first.startswith("{") or not (header := _header(first)):
        return first.replace(" ", "")[:2] in ("{", '{"')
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


def _text(row: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    text = _field(row, names)
    return text and " ".join(text.split())


def _span(start: object, duration: object) -> tuple[float, float | None]:
    if not (span := times([str(start), str(duration or 0)])):
        raise TnetError(f"{start!r:.20} and {duration!r:.20} are no start and duration; give seconds")
    return span[0], sum(span) if span[1] else None


def _recording(name: str, location: str, origin: Origin) -> Recording:
    source = AudioCommand(location[:-1].strip()) if location.endswith("|") else AudioFile(Path(location))
    return Recording(name, source, origin)


def _of_row(row: Mapping[str, Any], origin: Origin) -> Utterance:
    if not (location := _field(row, SOUND)):
        raise TnetError(
            "no sound file is named; give 'audio_filepath' or 'file_name', or of Lhotse's manifests the cuts"
        )
    # Without an offset, the duration is the file's own, and rounded.
    span = (0.0, None) if row.get("offset") in (None, "") else _span(row["offset"], row.get("duration"))
    selector = row.get("channel_selector")
    channel = selector + 1 if isinstance(selector, int) and selector >= 0 else None
    speaker, text = _field(row, _SPEAKER) or None, _text(row, _TEXT)
    return Utterance("", _recording("", location, origin), *span, channel, speaker, text, origin=origin)


def _of_cut(cut: Mapping[str, Any], origin: Origin) -> Iterator[Utterance]:
    """Make an utterance of each supervision. A cut's only one takes the cut's name."""
    recording, supervisions = cut["recording"], cut["supervisions"] or [{"start": 0}]
    if any(transform["name"] not in _KEEPING_TIME for transform in recording.get("transforms") or ()):
        raise TnetError("the sound of this cut is perturbed; give the cuts as they were before that")
    for supervision in supervisions:
        wanted = supervision.get("channel", cut.get("channel", 0))
        wanted = wanted if isinstance(wanted, list) else [wanted]
        source = next(source for source in recording["sources"] if wanted[0] in source["channels"])
        if source["type"] not in ("file", "command"):
            raise TnetError(f"the sound is of type {source['type']!r:.20}; save it as a file")
        location = f"{_field(source, ('source',))}{' |' if source['type'] == 'command' else ''}"
        yield Utterance(
            _field(supervision if len(supervisions) > 1 else cut, ("id",)) or "",
            _recording(_field(recording, ("id",)) or "", location, origin),
            *_span(
                round(cut["start"] + supervision["start"], 7), supervision.get("duration", cut["duration"])
            ),
            channel=source["channels"].index(wanted[0]) + 1
            if len(wanted) == 1 < len(source["channels"])
            else None,
            speaker=_field(supervision, ("speaker",)) or None,
            text=_text(supervision, ("text",)),
            origin=origin,
        )


def _of_json(line: str, origin: Origin) -> list[Utterance]:
    try:
        row = {key.lower(): value for key, value in json.loads(line, strict=False).items()}
    except (ValueError, AttributeError, RecursionError):
        raise TnetError(f"{line!r:.60} is no JSON object; write a whole one on each line") from None
    if "supervisions" not in row and "tracks" not in row:
        return [_of_row(row, origin)]
    try:
        return list(_of_cut(row, origin))
    except (LookupError, TypeError, AttributeError, RuntimeError):
        raise TnetError("this cut is not a stretch of one recording; give a MonoCut or a MultiCut") from None


def read_manifest(path: Path) -> list[Utterance]:
    """Read the utterances with their paths as they are written. An id that the manifest lacks is empty."""
    first, found = first_row(path), []
    if not first.startswith("{") and (header := _header(first)):
        for origin, row in table_rows(path, *header):
            with located(origin):
                found.append(_of_row(row, origin))
    else:
        for number, line in read_lines(path):
            with located(origin := Origin(path, number)):
                found += _of_json(line, origin)
    if not found:
        raise TnetError(f"{path}: the manifest names no sounds; check how it was made")
    return found
