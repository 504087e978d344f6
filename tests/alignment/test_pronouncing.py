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
