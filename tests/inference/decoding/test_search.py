import numpy as np
import pytest

from tests.inference.decoding.scores import KINDS, TEXT, scores_of, speller_of, torn
from tests.inference.decoding.searches import search_of, text_of, words
from tnet.base.errors import TnetError
from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.inference.decoding.search import BestPath
from tnet.speech.tokenizer import Tokenizer

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [{"lm": TEXT}, {"boost": "two hats"}, {}])
def test_clear_speech_gives_the_best_paths_words_times_and_confidences(kind, given):
    tokenizer, said = speller_of(kind), "a a cat too two hats " + TEXT
    scores, search = scores_of(tokenizer, said), search_of(tokenizer, **given)
    heard, best = words(search, np.array_split(scores, 7)), words(BestPath(tokenizer.units), [scores])
    assert [item.label for item in heard] == (said.upper() if kind == "wav2vec" else said).split()
    assert heard == best
    assert words(search, []) == words(search, [scores[:0]]) == words(search, [scores[:1]]) == []
    for end in range(2, 30):  # a recording may stop anywhere
        assert all(item.start < item.end <= end for item in words(search, [scores[:end]]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_language_model_decides_what_the_sound_leaves_open(kind):
    tokenizer = speller_of(kind)
    scores = torn(tokenizer, "the cot", "the cat", 0.3)
    assert text_of(BestPath(tokenizer.units), scores) == "the cot"
    search = search_of(tokenizer, lm="The cat.\n" * 9 + "a cot\n" * 9)
    assert text_of(search, scores) == "the cat"
    sure, unsure = words(search, [scores])
    assert sure.score > 0.99 > 0.5 > unsure.score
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
    assert [(item.label, item.start, item.end) for item in words(search, [scores])] == [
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
        path = [tokenizer.units.symbols.index(item.replace("_", "<blk>")) for item in frames]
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


@pytest.mark.parametrize("given", [{"lm": TEXT}, {}])
def test_a_decoder_tells_its_words_so_far_and_how_long_the_silence_has_been(given):
    tokenizer = speller_of("characters")
    search, scores = search_of(tokenizer, **given), scores_of(tokenizer, "the cat")
    assert search.partial() == {"words": []}
    search.feed(scores[:-2])
    assert search.silence == 0 and search.partial()["words"][0].label == "the"
    for count in range(1, 4):
        search.feed(scores[-2:])
        assert search.silence == 2 * count
    assert [word.label for word in search.finish()["words"]] == ["the", "cat"]
    assert search.silence == 0 and search.finish() == {"words": []}


def test_a_language_model_in_another_script_is_refused():
    russian = "\u0434\u0430 \u043d\u0435\u0442 \u0434\u043e\u043c \u043a\u043e\u0442 \u043c\u0438\u0440"
    with pytest.raises(TnetError, match="can spell only 1 of its 6 words"):
        search_of(speller_of("characters"), lm=f"{russian} cat")


@pytest.mark.parametrize(
    ("symbols", "spoken", "sentence", "expected"),
    [
        ("|LEAUD\u2019", "DE|L\u2019EAU", "de l\u2019eau", "de l'eau"),
        ("|DIETRAS\u00df", "DIE|STRA\u00dfE", "die Stra\u00dfe", "die strasse"),
        (
            "\u4f60\u597d\u4e16\u754c",
            "\u4f60\u597d\u4e16\u754c",
            "\u4f60\u597d \u4e16\u754c",
            "\u4f60\u597d \u4e16\u754c",
        ),
    ],
)
def test_a_language_model_is_spelt_in_a_checkpoints_own_letters(symbols, spoken, sentence, expected):
    ids = {symbol: number for number, symbol in enumerate(["<pad>", "<unk>", *symbols])}
    search = search_of(Tokenizer(units_of_vocabulary(ids, 0)), lm=sentence)
    scores = (
        np.eye(len(ids), dtype=np.float32)[[unit for sign in spoken for unit in (ids[sign], 0)]] * 20 - 20
    )
    assert text_of(search, scores).casefold().replace("\u2019", "'") == expected
