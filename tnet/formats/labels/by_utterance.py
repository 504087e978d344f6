"""One label for each utterance: the lists and tables that give them, and the table of a network's answers."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, reading
from tnet.base.kinds import FileKind
from tnet.corpus.recordings import name_key
from tnet.corpus.texts import Transcripts, named_lines
from tnet.formats.audio.sound import SUFFIXES
from tnet.formats.lists import composed
from tnet.formats.manifests import SEPARATORS, SOUND, first_line, headings, table_rows

# Each in order of preference.
_NAME = (*SOUND, "fname", "slice_file_name", "name", "utterance", "id")
_LABEL = ("label", "class", "category", "target")
#: The suffixes of tables, and what separates the cells of those that tnet writes.
TABLES = {".csv": ",", ".tsv": "\t"}
# A spreadsheet takes such a cell for a formula, unless an apostrophe comes first.
_FORMULA = r"'*(?![-+]?[\d.]+$)[-+=@\t\r]"


def as_cell(text: str) -> str:
    return "'" * bool(re.match(_FORMULA, text)) + text


def _from_cell(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA})", "", cell.strip())


class LabelList(Transcripts):
    """Its names are matched with utterances as those of transcripts are."""

    noun = "label"

    def labels(self) -> set[str]:
        return set(map(str, self._texts.values()))

    def _table(self, path: Path) -> tuple[str, list[str]] | None:
        """The separator and the columns. None for plain lines."""
        with reading(path):
            first = first_line(path)
        splits = [(each, headings(first, each)) for each in SEPARATORS if each in first]
        for separator, columns in splits:
            if set(columns) & set(_LABEL) and set(columns) & set(_NAME):
                return separator, columns
        if not splits or path.suffix.lower() not in TABLES:
            return None
        separator, columns = splits[0]
        cell = first.split(separator)[0].strip('" ')
        names_a_recording = name_key(cell) in self._claims or Path(cell).suffix.lower() in SUFFIXES
        return separator, ["name", "label"] if names_a_recording and len(columns) == 2 else columns

    def _rows(self, path: Path, separator: str, columns: list[str]) -> Iterator[tuple[str, str, str]]:
        name = next((each for each in _NAME if each in columns), columns[0])
        others = [each for each in columns if each and each != name]
        label = next((each for each in _LABEL if each in others), others[0] if len(others) == 1 else None)
        if label is None:
            raise TnetError(
                f"{path}: none of the columns {', '.join(columns):.200} is known to hold the labels; "
                "start the file with a header that has 'name' and 'label'"
            )
        for place, row in table_rows(path, separator, columns):
            yield place, _from_cell(row[name]), _from_cell(row[label])

    def _listed(self, path: Path, prefix: str) -> Iterator[tuple[str, str, str | None]]:
        table = self._table(path)
        for place, name, label in self._rows(path, *table) if table else named_lines(path, self._claims):
            if name.lower() not in _NAME or name_key(name) in self._claims:  # or it is a header
                yield place, name, composed(" ".join(label.split())) or None


class Answer(NamedTuple):
    """An utterance without a frame has neither label nor probability."""

    name: str
    label: str
    probability: float | None


def write_answers(answers: Iterable[Answer], path: Path) -> None:
    # A kind of its own, so that the table of a user's labels is never replaced by a network's guesses.
    with atomic_write(path, FileKind.ANSWERS) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter=TABLES[path.suffix.lower()], lineterminator="\n")
        table.writerow(Answer._fields)
        for name, label, probability in answers:
            table.writerow(
                [as_cell(name), as_cell(label), "" if probability is None else f"{probability:.6f}"]
            )
