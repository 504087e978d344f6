"""ARPA files as toolkits write them, and as people edit them."""

import pytest

from tnet.base.errors import TnetError
from tnet.formats.arpa import arpa_text, is_arpa, read_arpa
from tnet.speech.ngrams import OTHER

MODEL = "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99 <s> -1\n-1 </s>\n-2 a\xa0b -1\n"
MODEL += "\n\\2-grams:\n-1 <s> a\xa0b\n\n\\end\\\n"


def read(tmp_path, text):
    path = tmp_path / "lm.arpa"
    path.write_text(text, "utf-8")
    assert is_arpa(path)
    return read_arpa(path)


@pytest.mark.parametrize(
    "text",
    [
        "The layout is:\nngram 1=7\n\\1-grams:\nprobability word\n\\end\\\n" + MODEL,
        MODEL.replace("\n\n", "\n \t\n"),
        MODEL.replace("\n\n", "\n").replace(" ", "\t"),
    ],
)
def test_a_preamble_and_blank_lines_change_nothing(tmp_path, text):
    assert "".join(arpa_text(read(tmp_path, text))) == (
        "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99.00000\t<s>\t-1.00000\n-1.00000\t</s>\t0.00000\n"
        "-2.00000\ta\xa0b\t-1.00000\n\n\\2-grams:\n-1.00000\t<s> a\xa0b\n\n\\end\\\n"
    )


def test_an_end_that_can_never_come_is_as_none(tmp_path):
    never = MODEL.replace("-1 </s>", "-inf </s>")
    assert read(tmp_path, never).end == OTHER
    assert read(tmp_path, never.replace("-1 <s> a\xa0b", "-1 a\xa0b </s>")).end == 1


def test_a_file_without_its_counts_is_refused(tmp_path):
    with pytest.raises(TnetError, match=r"no \\data\\ section"):
        read(tmp_path, MODEL.removeprefix("\\data\\"))
