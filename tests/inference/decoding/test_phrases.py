"""Commands and keywords, on scores that spell a text."""

import numpy as np
import pytest

from tests.inference.decoding.scores import KINDS, scores_of, speller_of, torn
from tests.sounds import write
from tnet.api.arguments import validated
from tnet.base.errors import TnetError
from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units

pytestmark = pytest.mark.usefixtures("folder")

COMMANDS = ["The cat sat.", "the cat", "two hats", "a man"]


def decoded(tokenizer, scores, pieces=1, **options):
    decoder = choose_search(tokenizer.units, validated(SearchOptions, options))
    decoder.shift = 0.03
    return decoder.decode(np.array_split(scores, pieces))["words"]


def labels(tokenizer, scores, **options):
    return [word.label.lower() for word in decoded(tokenizer, scores, **options)]


def pause(tokenizer, frames):
    return scores_of(tokenizer, "")[[0] * frames]


@pytest.mark.parametrize("kind", KINDS)
def test_a_command_is_whole_or_nothing(kind):
    tokenizer = speller_of(kind)
    for said in ("the cat sat", "the cat", "two hats"):
        scores = np.vstack([pause(tokenizer, 90), scores_of(tokenizer, said), pause(tokenizer, 90)])
        found = decoded(tokenizer, scores, pieces=7, commands=COMMANDS)
        spans = tokenizer.words(scores.argmax(1))
        assert [word[:4] for word in found] == [(first, end, word, 1) for word, first, end in spans]
    for said in ("", "the", "sat", "the cat sat on a mat", "two hats the cat", "the man"):
        assert labels(tokenizer, scores_of(tokenizer, said), commands=COMMANDS) == []


@pytest.mark.parametrize("kind", KINDS)
def test_keywords_are_whole_words_and_a_phrase_beats_a_word_in_it(kind):
    tokenizer, keywords = speller_of(kind), ["hat", "cat", "Cat sat", "too"]
    scores = scores_of(tokenizer, "cat cat sat on two hats and a hat too")
    spans, found = tokenizer.words(scores.argmax(1)), decoded(tokenizer, scores, keywords=keywords)
    assert [hit.label.lower() for hit in found] == ["cat", "cat sat", "hat", "too"]
    edges = [(spans[first].first, spans[last].end) for first, last in ((0, 0), (1, 2), (8, 8), (9, 9))]
    assert [hit[:2] for hit in found] == edges
    assert decoded(tokenizer, scores, pieces=len(scores) + 3, keywords=keywords) == found


def test_a_piece_that_is_a_keyword_is_not_found_in_a_longer_word():
    tokenizer = Tokenizer(build_units(UnitOptions(type="bpe", size=10), ["hat hat hat hats"]))
    assert len(tokenizer.encode("hat")) == 1 and len(tokenizer.encode("hatt")) == 2
    assert labels(tokenizer, scores_of(tokenizer, "hatt hat hatt"), keywords=["hat"]) == ["hat"]


def test_a_pause_parts_words_and_a_long_one_ends_a_phrase():
    tokenizer = speller_of("characters")
    for frames, expected in ((0, []), (20, ["cat sat"]), (50, ["sat"])):
        scores = np.vstack(
            [scores_of(tokenizer, "cat"), pause(tokenizer, frames), scores_of(tokenizer, "sat")]
        )
        assert labels(tokenizer, scores, keywords=["cat sat", "sat"]) == expected


def test_a_keyword_does_not_wait_through_a_pause_for_a_longer_word():
    tokenizer = speller_of("characters")
    decoder = choose_search(tokenizer.units, SearchOptions(keywords=("hat", "hats")))
    decoder.shift = 0.03
    decoder.feed(scores_of(tokenizer, "hat"))
    assert decoder.take() == []
    decoder.feed(pause(tokenizer, 5))
    assert [hit.label for hit in decoder.take()] == ["hat"]


@pytest.mark.parametrize("option", ["commands", "keywords"])
def test_the_threshold_is_the_least_score(option):
    tokenizer = speller_of("characters")
    scores, listed = torn(tokenizer, "cot", "cat", 1.0), {option: ["cat", "hats"]}
    (word,) = decoded(tokenizer, scores, **listed)
    assert word.label == "cat" and 0.5 < word.score < 1
    assert labels(tokenizer, scores, threshold=word.score - 0.01, **listed) == ["cat"]
    assert labels(tokenizer, scores, threshold=word.score + 0.01, **listed) == []


def test_keywords_in_a_script_without_spaces():
    tokenizer = Tokenizer(build_units(UnitOptions(), ["请打开灯 ok"]))
    scores = scores_of(tokenizer, "请打开灯ok请")
    assert labels(tokenizer, scores, keywords=["打开", "ok"]) == ["打开", "ok"]
    assert labels(tokenizer, scores_of(tokenizer, "打开灯"), commands=["打开 灯", "请"]) == ["打开灯"]


def test_a_lexicon_says_how_a_phrase_sounds():
    tokenizer = speller_of("characters")
    write(lexicon := "sounds.dict", "2 two\nq8 cat\n")
    assert labels(tokenizer, scores_of(tokenizer, "cat two"), commands=["q8 2"], lexicon=lexicon) == [
        "q8",
        "2",
    ]


def test_a_list_may_have_empty_cells_but_no_second_column():
    scores = scores_of(tokenizer := speller_of("characters"), "cat sat")
    write("list.csv", '\ufeff"Cat, sat!",,\r\n;\r\n')
    assert labels(tokenizer, scores, commands="list.csv") == ["cat", "sat"]
    for option, text in (
        ("keywords", "mat\ncat, sat"),
        ("commands", "mat\ncat,sat"),
        ("commands", "\ncat\tsat"),
    ):
        write("list.csv", text)
        with pytest.raises(TnetError, match=r"line 2: .* several entries"):
            labels(tokenizer, scores, **{option: "list.csv"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "is for --commands and --keywords"),
        ({"commands": ["cat"], "keywords": ["cat"]}, "--keywords has no use"),
        ({"keywords": ["cat"], "boost": ["cat"]}, "--boost has no use"),
        ({"keywords": []}, "there are no phrases"),
        ({"commands": ["zzz"]}, "none of its words can be used"),
        ({"commands": ["cat"], "threshold": 50}, "threshold"),
    ],
)
def test_mistakes_are_named(options, message):
    tokenizer = speller_of("characters")
    with pytest.raises(TnetError, match=message):
        decoded(tokenizer, pause(tokenizer, 1), **options)
