import os
from pathlib import Path

import pytest

from tnet import TnetError
from tnet.base.text import first_line
from tnet.formats.lists import read_label_map, read_priors


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("read", "expected"), [(read_label_map, ["1", "3"]), (read_priors, [0.25, 0.75])])
@pytest.mark.posix
def test_a_list_that_is_read_once_may_be_a_pipe(read, expected, encoding):
    source, sink = os.pipe()
    os.write(sink, "1\r\n3\r\n".encode(encoding))
    os.close(sink)
    with pytest.raises(TnetError, match="is a pipe"):
        first_line(Path(f"/dev/fd/{source}"))
    assert list(read(Path(f"/dev/fd/{source}"))) == expected
    os.close(source)
