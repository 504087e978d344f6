"""Which model each letter or phone gets."""

from tnet.alignment.pronouncing import Lexicon
from tnet.engine.hmm.topology import UNKNOWN


def models(pronouncer, word):
    ((numbers, _),) = pronouncer.encode(word)
    return numbers


def test_a_letter_has_a_model_for_each_place_where_it_often_stands():
    trained = Lexicon(None).trained_on(["o", "oo", *["gogog", "g", "q"] * 10])
    (first, o, inner, again, last), (alone,), (q,) = (models(trained, word) for word in ("gogog", "g", "q"))
    assert sorted([first, o, inner, last, alone, q]) == list(range(6)) and again == o
    assert models(trained, "o") == [o] and models(trained, "qgx") == [q, inner, UNKNOWN]
    assert trained.pronunciations("g") == {("g",): 1.0}


def test_a_lexicons_phone_has_one_model_wherever_it_stands():
    lexicon = {"oh": {("OW1",): 1.0}, "go": {("G", "OW0"): 1.0}}
    assert Lexicon(lexicon).trained_on(["oh", "go"] * 10).phones == ["G", "OW"]


def test_a_missing_word_gets_the_phones_that_its_letters_have_between_the_same_neighbours():
    """In this language c is S before i, and K elsewhere; x is two phones, and a final e is silent."""
    starts = {"ca": "K A", "ci": "S I", "ta": "T A", "ti": "T I", "mi": "M I", "xa": "K S A", "ma": "M A"}
    ends = starts | {"te": "T", "me": "M"}
    entries = {a + b: {(*starts[a].split(), *ends[b].split()): 1.0} for a in starts for b in ends}
    lexicon = Lexicon(entries)
    assert list(lexicon.pronunciations("xacicame")) == [tuple("KSASIKAM")]
    assert list(lexicon.pronunciations("\u0436aci")) == [("\u0436", *"ASI")]  # a letter that no entry has
    assert list(lexicon.pronunciations("ca4")) == [("spn", "spn")]
    assert lexicon.missing(["xacicame", "caci"]) == {"xacicame": 1}
