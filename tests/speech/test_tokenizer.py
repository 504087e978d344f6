import numpy as np
import pytest

from tnet.base.errors import TnetError
from tnet.base.options import validate
from tnet.components.base import create
from tnet.components.network import Network
from tnet.formats.hdf5 import network as stored
from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units, frames_needed
from tnet.speech.units import BLANK, SPACE, Units

TEXTS = ["Two cats, [noise] too.", "", "two all cats", "it's well-known", "caf\u00e9 \u025b\u0301 \ud55c"]


def path_of(numbers, blank=0):
    return np.array([each for number in numbers for each in (number, number, blank)], int)


@pytest.mark.parametrize("chosen", [{}, {"type": "bpe", "size": 26}, {"type": "bpe", "size": 5000}])
def test_transcripts_come_back_from_their_units(chosen):
    tokenizer = Tokenizer(build_units(UnitOptions(**chosen), TEXTS))
    found = [tokenizer.text(path_of(tokenizer.encode(text))) for text in TEXTS]
    assert found == ["two cats too", *TEXTS[1:]]
    assert tokenizer.units.as_json() == build_units(UnitOptions(**chosen), TEXTS[::-1]).as_json()
    assert tokenizer.unknown("two zoos") == ["zoos"]
    with pytest.raises(TnetError, match="'zoos' has a character"):
        tokenizer.encode("two zoos")


@pytest.mark.parametrize("kind", ["characters", "bpe"])
@pytest.mark.parametrize(
    "text",
    [
        "ak' 'ala",
        "\u00f3:nen ba:",
        "!nona |gam",
        "അവന്\u200d কোন می\u200cروم",
        "བཀྲ་ཤིས་",
        "나는 간다",
        "IRMAK B\u0130R",
    ],
)
def test_a_stored_recogniser_writes_its_language_as_the_transcripts_do(kind, text):
    tokenizer = Tokenizer(Units.from_json(build_units(UnitOptions(type=kind), [text]).as_json().encode()))
    path = path_of(tokenizer.encode(text))
    assert tokenizer.text(path) == text
    # Other programs only join the units.
    joined = "".join(tokenizer.cased(tokenizer.units.symbols[unit]) for unit in tokenizer.encode(text))
    assert joined.replace(SPACE, " ").strip() == text


def test_bpe_keeps_a_rare_letter_of_a_very_large_text():
    units = build_units(UnitOptions(type="bpe", size=8), ["ab" * 500] * 70_000 + ["z"])
    assert "z" in units.symbols


def test_units_of_the_first_release_keep_their_spelling():
    symbols = [BLANK, SPACE, *"al'\u1112\u1161\u11ab"]
    tokenizer = Tokenizer(Units(type="characters", symbols=symbols))
    assert tokenizer.text(path_of(tokenizer.encode("한"))) == "한"
    assert tokenizer.spellings("'ala") == [tokenizer.ids("'ala"), tokenizer.ids("ala")]
    assert [tokenizer.written("'ala", decoded) for decoded in ("ala", "'ala")] == ["ala", "'ala"]


def test_words_have_frames_and_keep_capitals():
    tokenizer = Tokenizer(build_units(UnitOptions(), ["AB <unk> A"]))
    assert tokenizer.units.symbols == ["<blk>", SPACE, "a", "b"]
    assert tokenizer.by_word("aab a") == [[2, 2, 3], [2]]
    assert frames_needed(tokenizer.encode("aab")) == 4
    assert tokenizer.words(np.array([1, 0, 2, 2, 0, 2, 3, 0, 1, 0, 1, 3])) == [("AAB", 2, 7), ("B", 11, 12)]


def test_phones_become_the_commonest_word_that_sounds_so(tmp_path):
    (path := tmp_path / "lexicon").write_text("too t 2\ntwo t 2\nten 0.2 t 9 n\nten 0.8 t E n\n")
    tokenizer = Tokenizer(build_units(UnitOptions(type="lexicon", path=path), ["two ten two too"]))
    assert tokenizer.text(path_of(tokenizer.encode("too ten-two"))) == "two ten two"
    assert tokenizer.spellings("ten") == [tokenizer.ids("tEn"), tokenizer.ids("t9n")]
    assert tokenizer.text(path_of(tokenizer.ids("nt"))) == "n_t"
    assert tokenizer.unknown("ten net") == ["net"]


def test_a_blank_that_is_not_unit_0_is_stored_with_the_network(tmp_path):
    units = units_of_vocabulary({"<s>": 0, "|": 1, "A": 2, "B": 3, "<pad>": 4}, blank=4)
    (layer := create("softmax", {})).connect(5, None)
    stored.write(Network([layer], units=units), tmp_path / "final.h5")
    tokenizer = Tokenizer(stored.read(tmp_path / "final.h5").for_inference().units)
    assert tokenizer.text(np.array([0, 2, 4, 2, 1, 4, 3, 0])) == "AA B"


@pytest.mark.parametrize(
    ("chosen", "texts", "message"),
    [
        ({"type": "lexicon"}, TEXTS, "go together"),
        ({"size": 30}, TEXTS, "needs type: bpe"),
        ({"type": "BPE", "size": 5}, ["abcd"], "alone take 6"),
        ({}, ["", "[noise]"], "no words"),
    ],
)
def test_mistakes(chosen, texts, message):
    with pytest.raises(TnetError, match=message):
        build_units(validate(UnitOptions, chosen), texts)
