import csv
import io

from tnet.formats.spreadsheets import row_text, unguarded


def test_cells_stay_text_and_in_their_row():
    cells = ["=1+1", "a\r=b", "-1.5", "'@x", 'say "a,b"']
    (row,) = csv.reader(io.StringIO(row_text(cells), newline=""))
    assert row == ["'=1+1", "a\r=b", "-1.5", "''@x", 'say "a,b"']
    assert list(map(unguarded, row)) == cells
