"""Where sentences end, and how numbers are said."""

import pytest

from tnet.base.errors import TnetError
from tnet.speech.numbers import check_language, from_roman, is_number, readings
from tnet.speech.sentences import sentence_spans

WRAPPED = """CHAPTER I

The keeper rose at five. He had promised Mr. Hale and
Dr. J. Watt that the lamp would burn. "Is it lit?" they
asked. It was.
* * *
The End"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one line\nand another\n\n  a  third", "one line|and another|a third"),
        ("Chapter 1.\nthe rain\nthe river", "Chapter 1.|the rain|the river"),
        ("Rain\nIt fell. It rose!\nWhy?", "Rain|It fell.|It rose!|Why?"),
        ("it fell. it rose by 3.5 m.", "it fell.|it rose by 3.5 m."),
        ("下雨了。河水涨了\uff01", "下雨了。|河水涨了\uff01"),
        (
            WRAPPED,
            "CHAPTER I|The keeper rose at five.|He had promised Mr. Hale and Dr. J. Watt that the lamp would "
            'burn.|"Is it lit?" they asked.|It was.|* * *|The End',
        ),
    ],
)
def test_sentences_end_at_marks_and_at_lines_that_are_not_wrapped(text, expected):
    joined = " ".join(text.split())
    assert "|".join(joined[slice(*span)] for span in sentence_spans(text.splitlines())) == expected


@pytest.mark.parametrize(
    ("number", "language", "said"),
    [
        ("1984", "en", "nineteen eighty four"),
        ("105", "en-GB", "one hundred and five"),
        ("21st", "en", "twenty first"),
        ("1,200", "en", "one thousand two hundred"),
        ("$3.5", "en", "three point five $"),
        ("555-123-4567", "EN", "five five five one two three four five six seven"),
        ("21", "de", "einundzwanzig"),
        ("2", "cs", "dvě"),
    ],
)
def test_a_number_is_said_in_its_language(number, language, said):
    assert is_number(number) and tuple(said.split()) in readings(number, language)


def test_tones_are_no_numbers_and_roman_numerals_are():
    assert not any(map(is_number, ["ma3", "7a", "b52"]))
    assert list(map(from_roman, ["xiv", "xl", "mix", "vv"])) == ["14", "40", None, None]
    with pytest.raises(TnetError, match="leave out --language"):
        check_language("english")
