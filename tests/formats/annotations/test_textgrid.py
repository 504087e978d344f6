"""Praat's TextGrid, read and written."""

import pytest

from tnet.base.errors import TnetError
from tnet.formats.annotations import textgrid


def test_written_tiers_have_no_gaps_overlaps_or_empty_intervals(tmp_path):
    phones = [(0.1 + 0.2, 0.5, 'č"'), (0.00001, 0.3, "a"), (0.5, 0.5, "none"), (0.7, 1.2, "b")]
    path = tmp_path / "u.TextGrid"
    path.write_text(textgrid.long_form({"words": [], "phones": phones}, 1), "utf-8")
    assert [each[:3] for each in textgrid.read_tiers(path)["words"]] == [(0, 1, "")]
    assert [each[:3] for each in textgrid.read_tiers(path)["phones"]] == [
        (0, 0.00001, ""),
        (0.00001, 0.3, "a"),
        (0.3, 0.5, 'č"'),
        (0.5, 0.7, ""),
        (0.7, 1, "b"),
    ]


CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 1   ! Time domain.
3   ! Number of tiers.
"TextTier" "bell" 0 1
"IntervalTier" "words" 0 1
"IntervalTier" "phones" 0 1

! words:
2 0 1
"été"

! phones:
3 0 0.3
"é"

! bell:
1 0.2
"x"

! phones:
3 0.3 1
"t"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
@pytest.mark.parametrize(
    "text",
    [CHRONOLOGICAL, textgrid.long_form({"x": [(0, 0.3, "e\u0301"), (0.3, 1, "t")]}, 1)],
    ids=["chronological", "long"],
)
def test_forms_and_encodings(tmp_path, text, encoding):
    path = tmp_path / "u.TextGrid"
    path.write_text(text.replace("e\u0301", "é") if encoding == "latin-1" else text, encoding)
    assert [each[:3] for each in [*textgrid.read_tiers(path).values()][-1]] == [(0, 0.3, "é"), (0.3, 1, "t")]


def test_an_interval_of_no_tier_is_refused(tmp_path):
    (tmp_path / "u").write_text(CHRONOLOGICAL.replace("3 0.3", "4 0.3"), "utf-8")
    with pytest.raises(TnetError, match="line 21: expected the number of a tier"):
        textgrid.read_tiers(tmp_path / "u")
