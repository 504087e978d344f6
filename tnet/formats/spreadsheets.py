"""CSV and TSV files as spreadsheets save them, and cells that a spreadsheet shows as plain text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.text import first_line, raw_lines
from tnet.speech.types import Origin

SEPARATORS = "\t,;|"
# A spreadsheet takes such a cell for a formula, unless an apostrophe comes first.
_FORMULA = r"'*(?![-+]?[\d.]+$)[-+=@\t\r]"


def row_text(cells: Iterable[str], separator: str = ",") -> str:
    """Write one row, so that no cell is run as a formula."""
    guarded = [f"'{cell}" if re.match(_FORMULA, cell) else cell for cell in cells]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(guarded)  # its CR LF makes it quote a cell with either
    return text.getvalue().removesuffix("\r\n") + "\n"


def unguarded(cell: str) -> str:
    """Undo what `row_text` does to a cell."""
    return re.sub(f"^'(?={_FORMULA})", "", cell.strip())


def first_row(path: Path) -> str:
    return first_line(path, skipping="sep=")


def headings(line: str, separator: str) -> list[str]:
    return [cell.strip().strip('"').lower() for cell in line.split(separator)]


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


def table_rows(path: Path, separator: str, columns: list[str]) -> Iterator[tuple[Origin, dict[str, str]]]:
    """Give the place and the cells of each row that is not the header."""
    lines = [line.replace("\ufeff", "").rstrip("\n ") + "\n" for _, line in raw_lines(path)]
    with located(path):
        rows = [(number, cells) for number, cells in _cells(lines, separator) if "".join(cells).strip()]
    for number, cells in rows:
        line, place = lines[number - 1].strip(), Origin(path, number)
        if not line.startswith("sep=") and headings(line, separator) != columns:
            if "".join(cells[len(columns) :]).strip():
                raise TnetError(
                    f"{place}: there are {len(cells)} cells under {len(columns)} headings; put a cell that "
                    f"holds {separator!r} in quotes"
                )
            yield place, dict(zip(columns, cells + [""] * len(columns), strict=False))
