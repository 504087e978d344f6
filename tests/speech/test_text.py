"""Words as people write them, and lexicons as their tools do."""

import unicodedata

import pytest

from tnet.base.errors import TnetError
from tnet.speech.lexicon import look_up, read_lexicon
from tnet.speech.text import Orthography, letters, normalized, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\tWORLD! ", "hello world"),
        ("\u201cDon\u2019t\u201d \u2014 she said\u2026", "don't she said"),
        ("well-known, wait--what...now and/or", "well-known wait what now and or"),
        ("U.S.A. 3.14 1,000 one,two 5% R&D", "u.s.a 3.14 1,000 one two 5% r&d"),
        ("\u00bfQu\u00e9? \u00c9COLE Stra\u00dfe", "qu\u00e9 \u00e9cole stra\u00dfe"),
        ("\u0130stanbul \ufb01n soft\u00adly \u200fmark", "istanbul fin softly mark"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("你好\uff0c世界。", "你好 世界"),
        ("می\u200cروم؟", "می\u200cروم"),
        ("<UNK> [Noise], (aside)", "<unk> [noise] aside"),
        ("... !", ""),
        ("ak' po\u2019 \u2018ala l'ami", "ak' po' 'ala l'ami"),
        ("He said 'hello there', \u2018don\u2019t go.\u2019", "he said hello there don't go"),
        ("\u2018\u2018ala\u2019 ``so'' \u201aja\u2018", "'ala so ja"),
        ("EU:s ka:'a said: col\u00b7legi co\u0140la ma3", "eu:s ka:'a said col\u00b7legi col\u00b7la ma3"),
        ("അവന്\u200d می\u200c\u200cروم\u200c", "അവന്\u200d می\u200cروم"),
        ('ג׳ורג׳ "צה"ל"', 'ג׳ורג׳ צה"ל'),  # noqa: RUF001
        ("ինչո\u055eւ \u01c3nona", "ինչու \u01c3nona"),
        ("I\u015f\u0131k Ich", "\u0131\u015f\u0131k ich"),
        ('a[Door slams][b]\u2026 "<unk>" 1 < 2 > 0', "a [door_slams] [b] <unk> 1 2 0"),
    ],
)
def test_case_punctuation_and_both_unicode_spellings(text, expected):
    for form in ("NFC", "NFD"):
        assert normalized(unicodedata.normalize(form, text)) == expected
    assert normalized(expected) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Irmak bir y\u0131l", "\u0131rmak bir y\u0131l"),
        ("IRMAK B\u0130R", "\u0131rmak bir"),
        ("I " + "like it " * 12 + "Y\u0131ld\u0131z", "i " + "like it " * 12 + "y\u0131ld\u0131z"),
        ("\u00f3:nen ba: ka:.", "\u00f3:nen ba: ka:"),
        ("Hon sade: EU:s", "hon sade eu:s"),
        ("!Nona ||gam hui!n\u00e2!", "!nona ||gam hui!n\u00e2"),
        ("!SIL stop!now", "!sil stop now"),
        ("ta' 'a 'e' 'i", "ta' 'a 'e' 'i"),
    ],
)
def test_a_text_shows_which_of_its_signs_are_letters(text, expected):
    assert normalized(text, Orthography.of([text])) == expected


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("l'ami", "l' ami"),
        ("l'ami-cat's", "l' ami cat 's"),
        ("cat'", "cat"),
        ("'ala", "\u02bbala"),
        ("d'ami", ""),
        ("cats", ""),
        ("你好世界", "你好 世界"),
    ],
)
def test_a_missing_word_is_put_together_from_listed_ones(word, expected):
    listed = {"l'", "d", "ami", "cat", "s", "'s", "\u02bbala", "你", "好", "你好", "世界"}
    assert look_up(word, listed.__contains__) == expected.split()


def test_words_keep_what_the_user_wrote():
    assert words('"Cafe\u0301," - he\u2014said.') == [
        ('"Cafe\u0301,"', "caf\u00e9"),
        ("he\u2014", "he"),
        ("said.", "said"),
    ]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("l'\u00e9t\u00e9", "l \u00e9 t \u00e9"),
        ("\u025b\u0301b\u1ecd\u0300", "\u025b\u0301 b \u1ecd\u0300"),
        ("नमस्ते", "न म स् त े"),
        ("한", "\u1112 \u1161 \u11ab"),
    ],
)
def test_accents_stay_with_their_letter_and_vowel_signs_are_letters(word, expected):
    assert letters(word) == expected.split()


def lexicon(tmp_path, text, encoding="utf-8"):
    (tmp_path / "lexicon.txt").write_bytes(text.encode(encoding))
    found = read_lexicon(tmp_path / "lexicon.txt")
    return {word: {" ".join(phones): p for phones, p in each.items()} for word, each in found.items()}


@pytest.mark.parametrize(
    "text",
    [
        "a AH\na EY\nbe B IY\n",
        "a\tAH\na\tEY\nbe\tB IY",
        "a\tAH\na\tEY\nbe\tB\tIY",
        "\ufeffA      AH\r\n\r\nA(2)   EY\r\nBE\tB  IY \r\n",
        ";;; # CMUdict\nA  AH\nA(1)  EY\nBE  B IY # a verb\n",
        '"a"\t"AH"\n"a"\t"EY"\n\t\n"be"\t"B IY"\n',
        "My words,\n,\nWord,Phones\na,AH\na,EY\nbe,B IY\n",
        '"a";1,0;"AH"\n"a";1;"EY"\n"be";1;"B";"IY"\n',
        "note\tPhones\tWord\tgloss\n\tAH\ta\tone\nrare\tEY\ta\t\n\tB IY\tbe\tto exist\n",
        "a 1.0 AH\na 1 EY\nbe 1.0 B IY\n",
        "a\t1.0\t0.2\t1.1\t0.9\tAH\na\tEY\nbe\t1\t0.04\t1\t1\tB IY\n",
    ],
)
def test_every_layout_gives_the_same_lexicon(tmp_path, text):
    assert lexicon(tmp_path, text) == {"a": {"AH": 1, "EY": 1}, "be": {"B IY": 1}}


def test_signs_at_the_edges_tell_words_apart_and_stress_marks_stay(tmp_path):
    found = lexicon(tmp_path, 'ak\t"a k\nak\'\t"""a k_>"\nba:\tb a:\n')
    assert found == {"ak": {'"a k': 1}, "ak'": {'"a k_>': 1}, "ba:": {"b a:": 1}}


def test_one_line_in_another_encoding_is_left_out_and_more_are_refused(tmp_path, caplog):
    assert lexicon(tmp_path, "a AH\nd\xe9j\xe0 D\n", "latin-1") == {"a": {"AH": 1}}
    assert "line 2" in caplog.text
    with pytest.raises(TnetError, match="line 2: this is not UTF-8"):
        lexicon(tmp_path, "a AH\nd\xe9j\xe0 D\n\xe9t\xe9 T\n", "latin-1")


def test_the_layout_is_decided_for_the_whole_file(tmp_path):
    assert lexicon(tmp_path, "eux 2\noeuf 9 f\ny 1 j\ndeux d 2\n") == {
        "eux": {"2": 1},
        "oeuf": {"9 f": 1},
        "y": {"1 j": 1},
        "deux": {"d 2": 1},
    }
    assert lexicon(tmp_path, "eux 1 2\noeuf 0.5 9 f\n", "utf-16") == {"eux": {"2": 1}, "oeuf": {"9 f": 0.5}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a AH\nbe\n", "line 2: 'be' has no phones"),
        ("a 0.5\n", "line 1"),
        ("be\tB IY\tverb\n", "another column"),
        (";;; nothing\n", "no words"),
    ],
)
def test_a_broken_lexicon_is_refused(tmp_path, text, message):
    with pytest.raises(TnetError, match=message):
        lexicon(tmp_path, text)
