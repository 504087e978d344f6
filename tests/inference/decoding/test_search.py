import numpy as np
import pytest

from tests.inference.decoding.scores import KINDS, TEXT, scores_of, speller_of, torn
from tests.inference.decoding.searches import search_of, text_of
from tnet.base.errors import TnetError
from tnet.inference.decoding.search import BestPath

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [{"lm": TEXT}, {"boost": "two hats"}, {}])
def test_clear_speech_gives_the_best_paths_words_times_and_confidences(kind, given):
    tokenizer, said = speller_of(kind), "a a cat too two hats " + TEXT
    scores, search = scores_of(tokenizer, said), search_of(tokenizer, **given)
    heard, best = search(np.array_split(scores, 7)), BestPath(tokenizer.units)([scores])
    assert [each.word for each in heard] == (said.upper() if kind == "wav2vec" else said).split()
    assert heard == best
    assert search([]) == search([scores[:0]]) == search([scores[:1]]) == []
    for end in range(2, 30):  # a recording may stop anywhere
        assert all(each.first < each.end <= end for each in search([scores[:end]]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_language_model_decides_what_the_sound_leaves_open(kind):
    tokenizer = speller_of(kind)
    scores = torn(tokenizer, "the cot", "the cat", 0.3)
    assert text_of(BestPath(tokenizer.units), scores) == "the cot"
    search = search_of(tokenizer, lm="The cat.\n" * 9 + "a cot\n" * 9)
    assert text_of(search, scores) == "the cat"
    sure, unsure = search([scores])
    assert sure.confidence > 0.99 > 0.5 > unsure.confidence
    assert (
        text_of(search_of(tokenizer, lm="the cat", word_bonus=0), scores_of(tokenizer, "the cot"))
        == "the cat"
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [{"lm": TEXT}, {}])
@pytest.mark.parametrize("boost", ["cot", "The  Cot!\n\nman\n"])
def test_a_boost_needs_no_place_in_the_language_model(kind, given, boost):
    tokenizer = speller_of(kind)
    scores, search = torn(tokenizer, "the cat sat", "the cot sat", 0.2), search_of(tokenizer, **given)
    assert text_of(search, scores) == "the cat sat"
    search = search_of(tokenizer, boost=boost, boost_weight=3, **given)
    assert text_of(search, scores) == "the cot sat"
    assert text_of(search, scores_of(tokenizer, "a cat ate", 30)) == "a cat ate"


@pytest.mark.parametrize(
    ("kind", "lexicon"),
    [("lexicon", "q1 M A N"), ("characters", "q1 m a n |"), ("bpe", "q1 man"), ("wav2vec", "q1 man")],
)
@pytest.mark.parametrize("given", [{"lm": "a q1 sat"}, {}])
def test_further_pronunciations(kind, lexicon, given):
    tokenizer = speller_of(kind)
    assert (
        text_of(search_of(tokenizer, lexicon=lexicon, **given), scores_of(tokenizer, "a man sat"))
        == "a q1 sat"
    )


def test_words_of_several_parts_keep_the_times_in_step():
    tokenizer = speller_of("characters")
    search = search_of(tokenizer, lm="cat-mat on 2 a", lexicon="2 two too")
    scores = scores_of(tokenizer, "cat mat on two too a")
    spans = tokenizer.words(scores.argmax(1))
    assert [each[:3] for each in search([scores])] == [
        ("cat-mat", spans[0].first, spans[1].end),
        spans[2],
        ("2", spans[3].first, spans[4].end),
        spans[5],
    ]


def test_a_doubled_letter_needs_its_blank_and_spare_spaces_count_for_nothing():
    tokenizer = speller_of("wav2vec")
    search = search_of(tokenizer, lm="to\ntoo\ntoo\n")
    for frames, expected in [
        ("too", "to"),
        ("to_o", "too"),
        ("\u2581_\u2581to\u2581_\u2581to\u2581_", "to to"),
    ]:
        path = [tokenizer.units.symbols.index(each.replace("_", "<blk>")) for each in frames]
        assert (
            text_of(search, np.eye(len(tokenizer.units.symbols), dtype=np.float32)[path] * 20 - 20)
            == expected
        )


def test_words_that_cannot_be_spelled_are_named(caplog):
    tokenizer = speller_of("characters")
    search_of(tokenizer, lm="a zoo [noise]")
    assert "lm: 1 word(s) are left out, such as 'zoo'" in caplog.text
    for given, message in [
        ({"lm": "zoo"}, "lm: none of its words"),
        ({"lm": " \n"}, "lm: there are no words"),
        ({"boost": "zoo"}, "boost: none of its words"),
        ({"lexicon": "a AH0"}, "lexicon: none of its words"),
    ]:
        with pytest.raises(TnetError, match=message):
            search_of(tokenizer, **given)
