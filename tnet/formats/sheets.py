"""Tables with a row for each utterance, in CSV, TSV, bars or JSON, and what their columns mean.

A layout is decided once for the whole file: by its header, or else by the shape of all its rows.
"""

import json
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from tnet.base.errors import TnetError
from tnet.base.text import read_lines, read_text
from tnet.formats.annotations.columns import NUMBER
from tnet.formats.audio.sources import has_audio_suffix
from tnet.formats.spreadsheets import SEPARATORS, first_lines, heading, read_cells, unguarded
from tnet.speech.types import Origin

log = logging.getLogger(__name__)

#: The headings that each role goes by, in order of preference.
ROLES = {
    role: names.split()
    for role, names in {
        "sound": "audio_filepath file_name path audio_path wav_filename filename audio file audio_file "
        "audio_file_name audio_filename audio_file_path file_path filepath wav wav_path wav_file",
        "name": "fname slice_file_name name utterance utterance_id utt_id id key recording",
        "text": "text sentence transcription transcript normalized_text raw_transcription words wrd",
        "label": "label class category target",
        "speaker": "speaker speaker_id client_id speaker_name spk_id",
    }.items()
}
_TITLE_ROWS, _SAMPLED_ROWS = 10, 200
_FLEURS = ["number", "file_name", "as_written", "transcription", "letters", "samples", "gender"]
_FLEURS_ROW = re.compile(r"(\d+\t)?[^\t]+\.wav(\t[^\t]*){3}\t\d+\t(MALE|FEMALE|OTHER)\s*")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_heading = lru_cache(1024)(heading)

Row = dict[str, Any]


class SheetLayout(NamedTuple):
    separator: str  # empty for JSON
    line: int  # of the header, or else of the first row
    columns: list[str] | None = None  # those of a header, or the first keys in JSON


@dataclass
class Sheet:
    path: Path
    columns: list[str]
    rows: list[tuple[Origin, Row]]
    is_json: bool = False

    def column(self, *roles: str) -> str | None:
        """Find the column that plays the first of these roles."""
        found = next((name for role in roles for name in ROLES[role] if name in self.columns), None)
        if found and self.columns.count(found) > 1:
            raise TnetError(f"{self.path}: two columns have the heading {found!r}; rename one")
        return found

    def value(self, row: Row, column: str | None) -> str | None:
        """Give a cell as text. An empty one has not been filled in; only JSON can state an empty text."""
        value = row.get(column or "")
        if value is None or not self.is_json:
            return (value and unguarded(value)) or None
        if isinstance(value, dict) and "path" in value:  # as Hugging Face's library exports audio
            value = value["path"]
        return json_text(value)

    def report_unused(self, *used: str | None) -> None:
        if unused := [name for name in self.columns if name and name not in used]:
            taken = ", ".join(filter(None, used))
            log.info(
                "%s: the columns that are read are %s, and not %.300s", self.path, taken, ", ".join(unused)
            )


def json_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise TnetError(f"{value!r:.60} stands where a text belongs; give one text in quotes")
    # JSON can spell half of a surrogate pair, which no file can hold.
    text = None if value is None else str(value).encode(errors="surrogatepass").decode(errors="replace")
    if text and ("\ufffd" in text or "\0" in text):
        raise TnetError("this is not UTF-8 text; save it as UTF-8")
    return text and text.strip()


def has_table_suffix(path: Path) -> bool:
    return bool({".csv", ".tsv"} & set(map(str.lower, path.suffixes[-2:])))


def _is_header(columns: list[str], path: Path) -> bool:
    roles = {role for role, names in ROLES.items() if not set(names).isdisjoint(columns)}
    # In other files, a sentence may have the word "file" between commas.
    return bool(roles & {"sound", "name"}) and (has_table_suffix(path) or bool(roles - {"sound", "name"}))


def find_layout(path: Path, is_known: Callable[[str], bool] = lambda _: False) -> SheetLayout | None:
    """Tell from its first lines how a file is laid out, if it is a table. `is_known` tells a recording."""
    lines = first_lines(path, _SAMPLED_ROWS)
    if _JSON.match("".join(line for _, line in lines[:3])):
        keys = re.findall(r'"([^"]+)"\s*:', "".join(line for _, line in lines))
        return SheetLayout("", 1, [_heading(key) for key in dict.fromkeys(keys)] or [""])

    def names_recording(line: str, separator: str) -> bool:
        cell = line.split(separator)[0].strip('" ')
        return separator in line and (is_known(cell) or (has_audio_suffix(cell) and "\t" not in cell))

    separators = "|\t;,"
    for number, line in lines[:_TITLE_ROWS]:
        if _FLEURS_ROW.fullmatch(line):
            return SheetLayout("\t", number)
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            if _is_header(columns := list(map(heading, line.split(separator))), path):
                return SheetLayout(separator, number, columns)
        if is_known(line.split()[0]):  # and what follows is its text, with whatever commas
            separators = "|\t"
            break
        if any(names_recording(line, separator) for separator in SEPARATORS + " "):
            break
    texts = [line.strip() for _, line in lines if line[0] != "#"]
    for separator in separators:
        if separator == "\t" and not has_table_suffix(path):  # or a tab only follows the name
            fits = [text.count("\t") > 1 and " " not in text.partition("\t")[0] for text in texts]
        elif separator == "|":
            fits = [
                bool(re.match(r"[^\s|]+\|", text)) or (text[-1] != "|" and names_recording(text, "|"))
                for text in texts
            ]
        else:
            is_table = has_table_suffix(path)
            fits = [separator in text if is_table else names_recording(text, separator) for text in texts]
        if 2 * sum(fits) > len(fits):
            return SheetLayout(separator, next(number for number, line in lines if line[0] != "#"))
    return None


def names_sounds(path: Path, layout: SheetLayout) -> bool:
    """Whether a table says where its audio is, so that it can be an INPUT."""
    if layout.columns:
        return not layout.separator or not set(ROLES["sound"]).isdisjoint(layout.columns)
    line = dict(first_lines(path, _SAMPLED_ROWS))[layout.line]
    is_ljspeech = layout.separator == "|" and (path.parent / "wavs").is_dir()
    cell = line.split(layout.separator)[0].strip('" ')
    return is_ljspeech or has_audio_suffix(cell) or bool(_FLEURS_ROW.fullmatch(line))


def _json_rows(path: Path) -> Iterable[tuple[Origin, Row]]:
    is_array = first_lines(path, 1)[0][1].lstrip().startswith("[")
    for number, text in [(0, read_text(path))] if is_array else read_lines(path):
        try:
            parsed = json.loads(text, strict=False)
            for row in parsed if is_array else [parsed]:
                yield Origin(path, number), {_heading(key): value for key, value in row.items()}
        except (ValueError, AttributeError, RecursionError):
            raise TnetError(
                f"{Origin(path, number)}: {text!r:.60} is no JSON object; write a whole one on each line, "
                "or one array of them"
            ) from None


def _mostly(facts: Iterable[object]) -> bool:
    truths = list(map(bool, facts))
    return 2 * sum(truths) >= len(truths)


def _unheaded_columns(path: Path, rows: Sequence[list[str]], role: str) -> list[str]:
    """Name the columns of a table that has no header. The first has the names, and one other the values."""
    if _FLEURS_ROW.fullmatch("\t".join(rows[0])):
        return _FLEURS[-len(rows[0]) :]
    sample = list(zip_longest(*rows[:_SAMPLED_ROWS], fillvalue=""))
    names = [f"column {index + 1}" for index in range(len(sample))]
    filled = [index for index, cells in enumerate(sample) if index and "".join(cells).strip()] or [1]
    chosen, role = filled[0] if role and len(filled) == 1 else None, role or "text"
    if chosen is None and role == "text":
        # LJSpeech has each sentence as it is written, and then as it is spoken.
        worded = [
            index
            for index in filled
            if not all(NUMBER.fullmatch(cell.strip() or "0") for cell in sample[index])
        ]
        alike = all(
            _mostly(
                not second or SequenceMatcher(None, first.lower(), second.lower(), False).ratio() > 0.6
                for first, second in zip(sample[one], sample[other], strict=True)
            )
            for one, other in pairwise(worded)
        )
        if len(worded) > 1 and alike:
            for cells in rows:
                cells += [""] * (worded[-1] + 1 - len(cells))
                cells[worded[-1]] = cells[worded[-1]] or cells[worded[0]]
        is_speech = worded and any(" " in cell.strip() or not cell.isascii() for cell in sample[worded[-1]])
        chosen = worded[-1] if alike and (len(worded) > 1 or is_speech) else None
    if chosen is None:
        raise TnetError(
            f"{path}: none of the {len(names)} columns is known to hold the {role}; start the file with a "
            f"header that has 'name' and {role!r}, or for an INPUT 'file_name' and {role!r}"
        )
    return ["file_name", *names[1:chosen], role, *names[chosen + 1 :]]


def read_sheet(path: Path, layout: SheetLayout, role: str = "") -> Sheet:
    """Read a table. If it has no header, `role` is what its values are for. Else they must be sentences."""
    if not layout.separator:
        rows = list(_json_rows(path))
        return Sheet(path, list({key: None for _, row in rows for key in row}), rows, is_json=True)
    lines = read_cells(path, layout.separator, layout.line)
    if layout.columns:
        header = lines[0][1]
        columns, lines = list(map(heading, header)), [line for line in lines if line[1] != header]
        if titles := [line for number, line in first_lines(path, _TITLE_ROWS) if number < layout.line]:
            log.info("%s: the header is on line %d, below %.60r", path, layout.line, titles[0])
    else:
        columns = _unheaded_columns(path, [cells for _, cells in lines], role)
    for number, cells in lines:
        if "".join(cells[len(columns) :]).strip():
            raise TnetError(
                f"{path}, line {number}: there are {len(cells)} cells in a table of {len(columns)} columns; "
                f"put a cell that holds {layout.separator!r} in quotes"
            )
    return Sheet(
        path, columns, [(Origin(path, n), dict(zip(columns, cells, strict=False))) for n, cells in lines]
    )
