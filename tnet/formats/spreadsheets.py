"""CSV and TSV files as spreadsheets save them, and cells that a spreadsheet shows as plain text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.text import first_line, open_text, raw_lines

SEPARATORS = "\t,;|"
_NO_ROW = re.compile(r'[\s,;|"]*|"?sep=.*\s*')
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


def first_lines(path: Path, count: int) -> list[tuple[int, str]]:
    """Give the first lines that hold something, with their numbers. A file that is no text has none."""
    if not first_line(path):
        return []
    with open_text(path) as file:
        lines = enumerate(file.read(1 << 14).replace("\ufeff", "").split("\n"), 1)
        return [(number, line) for number, line in lines if not _NO_ROW.fullmatch(line)][:count]


def heading(cell: str) -> str:
    """Spell a column's name in one way: `File Name`, `fileName` and `file_name` are the same."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell))).lower()


def _unquoted(cell: str) -> str:
    """Common Voice quotes nothing, so between tabs a quotation mark counts only around a whole cell."""
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if quoted else cell


def _as_csv(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if not _NO_ROW.fullmatch(lines[number - 1]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise TnetError(
            f"line {number}: {error}; put the cell in quotes, and double those inside it"
        ) from None


def _as_plain(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Split at every separator, unless quoted line breaks explain why the rows differ in length."""
    rows = []
    for number, line in enumerate(lines, 1):
        if not _NO_ROW.fullmatch(line):
            cells = line[:-1].split(separator)
            may_quote = '"' in line if separator == "\t" else line[0] == '"'  # LJSpeech quotes nothing
            rows.append((number, list(map(_unquoted, cells)) if may_quote else cells))
    if len({len(cells) for _, cells in rows}) > 1:
        with suppress(TnetError):
            quoted = list(_as_csv(lines, separator))
            swallows_rows = any("\n" in cell and separator in cell for _, cells in quoted for cell in cells)
            if len({len(cells) for _, cells in quoted}) == 1 and not swallows_rows:
                return quoted
    return rows


def read_cells(path: Path, separator: str, first: int) -> list[tuple[int, list[str]]]:
    """Give the line and the cells of each row that holds something, from the line `first` on."""
    lines = [
        line.replace("\ufeff", "").rstrip("\n ") + "\n" if number >= first else "\n"
        for number, line in raw_lines(path)
    ]
    with located(path):
        return _as_plain(lines, separator) if separator in "\t|" else list(_as_csv(lines, separator))
