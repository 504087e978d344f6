"""Every reader of text takes the same encodings."""

import gzip

import pytest

from tnet import TnetError
from tnet.base.text import first_line, read_lines, read_text


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(tmp_path, encoding, pack):
    (path := tmp_path / "text").write_bytes(pack("\r\n č \r\n\ufffd".encode(encoding)))
    assert list(read_lines(path)) == [(2, "č"), (3, "\ufffd")]
    assert (read_text(path), first_line(path)) == ("\n č \n\ufffd", "č")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\ncaf\xe9", "line 2: this is not UTF-8"), (gzip.compress(b"a", mtime=0)[:-5], "damaged")],
)
def test_bad_bytes(tmp_path, content, message):
    (path := tmp_path / "text").write_bytes(content)
    with pytest.raises(TnetError, match=message):
        read_text(path)
