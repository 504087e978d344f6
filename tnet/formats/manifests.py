"""Manifests: tables that name audio, as NeMo, Common Voice and Hugging Face have them, and Lhotse's cuts."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError
from tnet.base.files import listed_path
from tnet.formats.annotations.columns import channel_numbers
from tnet.formats.audio.sources import AudioCommand, AudioFile
from tnet.formats.sheets import Row, Sheet, find_layout, json_text, names_sounds
from tnet.speech.types import Origin, Recording, Utterance

#: The manifests of Hugging Face's audio folders.
IN_FOLDERS = ("metadata.csv", "metadata.jsonl", "metadata.tsv")
_KEEPING_TIME = ("Resample", "Volume")  # of Lhotse's transforms
_TIME_COLUMN = re.compile(
    r"(?:(?P<start>start|begin|onset|offset|tmin|from)|(?P<end>end|stop|tmax|to)|(?P<duration>duration|dur))"
    r"(?:_?time)?(?:_in)?(?:_(?:s|secs?|seconds|(?P<ms>ms|msec|milliseconds)))?"
)
_ABOUT_TIME = re.compile(r"(^|_)(start|begin|onset|offset|end|stop)")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,12}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)")


def is_manifest(path: Path) -> bool:
    layout = find_layout(path)
    return bool(layout and names_sounds(path, layout))


def _recording(name: str, location: str, origin: Origin, duration: float | None = None) -> Recording:
    source = (
        AudioCommand(location[:-1].strip()) if location.endswith("|") else AudioFile(listed_path(location))
    )
    return Recording(name, source, origin, listed_duration=duration)


def _time_columns(sheet: Sheet) -> dict[str, tuple[str, float]]:
    """Find the columns of the start, the end and the duration, each with its unit in seconds."""
    found: dict[str, tuple[str, float]] = {}
    for column in sheet.columns:
        if match := _TIME_COLUMN.fullmatch(column):
            role = next(role for role in ("start", "end", "duration") if match[role])
            role = "end" if match["start"] == "offset" and "onset" in " ".join(sheet.columns) else role
            cells = filter(None, (sheet.value(row, column) for _, row in sheet.rows))
            if column in ("from", "to") and not any(map(_TIME.fullmatch, cells)):
                continue
            if role in found:
                raise TnetError(
                    f"both {found[role][0]!r} and {column!r} could be the {role}; keep one column"
                )
            found[role] = column, 1e-3 if match["ms"] else 1
    for column in [] if "start" in found and len(found) > 1 else sheet.columns:
        is_unknown = _ABOUT_TIME.search(column) and not _TIME_COLUMN.fullmatch(column)
        if is_unknown and any(_TIME.fullmatch(str(row.get(column)).strip()) for _, row in sheet.rows):
            raise TnetError(
                f"the column {column!r} seems to hold times; head it 'start' or 'end' and give seconds, "
                "or remove it"
            )
    return found


def _seconds(sheet: Sheet, row: Row, column: str, unit: float) -> float | None:
    if not (cell := sheet.value(row, column)):
        return None
    if not (time := _TIME.fullmatch(cell)):
        raise TnetError(f"{cell!r:.20} in the column {column!r} is no time; give seconds, or 0:01:02.5")
    return unit * (3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3].replace(",", ".")))


def _check_filled(seconds: Mapping[str, float | None]) -> None:
    if seconds.get("start", 0) is None or not (seconds.get("end") or seconds.get("duration")):
        raise TnetError(
            "this is half a stretch; fill in the columns 'start' and 'end', or 'start' and 'duration'"
        )


def _span(start: float | None, end: float | None, duration: float | None) -> tuple[float, float | None]:
    if end is None:  # without a start, the duration is the file's own, and rounded
        return start or 0, start + duration if start is not None and duration else None
    if end <= (start or 0):
        raise TnetError("the stretch must end after it starts; head a column of durations 'duration'")
    return start or 0, end


def _channels(sheet: Sheet) -> tuple[str | None, dict[str, int]]:
    """Find the column of channels, and the number of each that it names. NeMo counts from 0."""
    for column in ("channel_selector", "channel"):
        names = {sheet.value(row, column) or "average" for _, row in sheet.rows if column in row} - {
            "average"
        }
        if numbers := channel_numbers(names | {"0"} if names and column == "channel_selector" else names):
            return column, numbers
    return None, {}


def _of_rows(sheet: Sheet, report: bool) -> list[Utterance]:
    try:
        times, (channel, channels) = _time_columns(sheet), _channels(sheet)
    except TnetError as error:
        raise TnetError(f"{sheet.path}: {error}") from None
    sound, speaker, text, label = map(sheet.column, ("sound", "speaker", "text", "label"))
    by_model = "model_labelled" if "model_labelled" in sheet.columns else None
    utterances = []
    for origin, row in sheet.rows:
        try:
            if not (location := sheet.value(row, sound)):
                raise TnetError(
                    "no sound file is named; give 'audio_filepath' or 'file_name', or of Lhotse's manifests "
                    "the cuts"
                )
            seconds = {role: _seconds(sheet, row, *column) for role, column in times.items()}
            if not sheet.is_json and (seconds.get("start") or seconds.get("end")):
                _check_filled(seconds)
            start, end = _span(*map(seconds.get, ("start", "end", "duration")))
            words = sheet.value(row, text)
            utterance = Utterance(
                "",
                _recording("", location, origin, None if start or end else seconds.get("duration")),
                start,
                end,
                channels.get(sheet.value(row, channel) or ""),
                sheet.value(row, speaker) or None,
                words and " ".join(words.split()),
                None if isinstance(row.get(label or ""), list | dict) else sheet.value(row, label) or None,
                origin=origin,
                model_labelled=(sheet.value(row, by_model) or "").lower() in ("1", "true", "yes"),
            )
        except TnetError as error:  # `located` would cost more than the row
            raise TnetError(f"{origin}: {error}") from None
        utterances.append(utterance)
    if report:
        sheet.report_unused(
            sound, *(column for column, _ in times.values()), channel, speaker, text, label, by_model
        )
    return utterances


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
        location = f"{json_text(source['source'])}{' |' if source['type'] == 'command' else ''}"
        start, words = round(cut["start"] + supervision["start"], 7), json_text(supervision.get("text"))
        end = start + supervision.get("duration", cut["duration"])
        if not 0 <= start < end < 1e12:
            raise TnetError(f"{start} to {end} s is no stretch of the recording; correct the cut's times")
        is_one_of_several = len(wanted) == 1 < len(source["channels"])
        yield Utterance(
            json_text((supervision if len(supervisions) > 1 else cut).get("id")) or "",
            _recording(json_text(recording.get("id")) or "", location, origin),
            start,
            end,
            source["channels"].index(wanted[0]) + 1 if is_one_of_several else None,
            json_text(supervision.get("speaker")) or None,
            words and " ".join(words.split()),
            origin=origin,
        )


def has_cuts(sheet: Sheet) -> bool:
    return sheet.is_json and ("supervisions" in sheet.columns or "tracks" in sheet.columns)


def read_manifest(sheet: Sheet, report: bool = True) -> list[Utterance]:
    """Give the utterances with their paths as they are written. An id that the manifest lacks is empty."""
    if not sheet.rows:
        raise TnetError(f"{sheet.path}: the manifest names no sounds; check how it was made")
    if not has_cuts(sheet):
        return _of_rows(sheet, report)
    utterances: list[Utterance] = []
    for origin, cut in sheet.rows:
        try:
            utterances += _of_cut(cut, origin)
        except TnetError as error:
            raise TnetError(f"{origin}: {error}") from None
        except (LookupError, TypeError, AttributeError, RuntimeError):
            raise TnetError(
                f"{origin}: this cut is not a stretch of one recording; give a MonoCut or a MultiCut"
            ) from None
    return utterances
