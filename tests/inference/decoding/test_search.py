from pathlib import Path

import numpy as np
import pytest

from tests.inference.decoding.scores import KINDS, TEXT, scores_of, speller_of, torn
from tests.inference.decoding.searches import search_of, text_of, words
from tnet.base.errors import TnetError
from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.inference.decoding.best_path import BestPath
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units
from tnet.speech.units import SPACE

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [{"lm": TEXT}, {"boost": "two hats"}, {}])
def test_clear_speech_gives_the_best_paths_words_times_and_confidences(kind, given):
    tokenizer, said = speller_of(kind), "a a cat too two hats " + TEXT
    scores, search = scores_of(tokenizer, said), search_of(tokenizer, **given)
    heard, best = words(search, np.array_split(scores, 7)), words(BestPath(tokenizer), [scores])
    assert [item.label for item in heard] == (said.upper() if kind == "wav2vec" else said).split()
    assert heard == best
    assert words(search, []) == words(search, [scores[:0]]) == words(search, [scores[:1]]) == []
    for end in range(2, 30):  # a recording may stop anywhere
        assert all(item.start < item.end <= end for item in words(search, [scores[:end]]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_language_model_decides_what_the_sound_leaves_open(kind):
    tokenizer = speller_of(kind)
    scores = torn(tokenizer, "the cot", "the cat", 0.3)
    assert text_of(BestPath(tokenizer), scores) == "the cot"
    search = search_of(tokenizer, lm="The cat.\n" * 9 + "a cot\n" * 9)
    assert text_of(search, scores) == "the cat"
    sure, unsure = words(search, [scores])
    assert sure.score > 0.99 > 0.5 > unsure.score


@pytest.mark.parametrize("kind", KINDS)
def test_a_clear_word_is_written_unless_the_vocabulary_is_closed(kind):
    tokenizer = speller_of(kind)
    scores, given = scores_of(tokenizer, "the cot"), {"lm": "the cat\n" * 99, "lm_weight": 3}
    assert text_of(search_of(tokenizer, **given), scores) == "the cot"
    assert text_of(search_of(tokenizer, lm="the cat", closed_vocabulary=True), scores) == "the cat"


def test_a_closed_vocabulary_mends_missing_letters_and_spaces():
    tokenizer = speller_of("characters")
    search = search_of(tokenizer, lm="the cat sat", closed_vocabulary=True)
    assert text_of(search, scores_of(tokenizer, "th catsat th", 40)) == "the cat sat the"
    search = search_of(tokenizer, boost="cat\nsat", closed_vocabulary=True)
    assert text_of(search, scores_of(tokenizer, "cot sat")) == "cat sat"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "given", [{}, {"lm": TEXT}, {"lm": TEXT, "closed_vocabulary": True}, {"boost": "cat sat"}]
)
def test_a_pause_ends_a_word(kind, given):
    tokenizer = speller_of(kind)
    search, (cat, sat) = (
        search_of(tokenizer, **given),
        (scores_of(tokenizer, word, 30) for word in ("cat", "sat")),
    )
    search.shift, end = 0.04, len(cat) - 2
    sat = sat[np.array(tokenizer.units.symbols)[sat.argmax(1)] != SPACE]
    paused = np.concatenate([cat, cat[[0] * 26], sat])
    found = words(search, [paused])
    assert [word.label.lower() for word in found] == ["cat", "sat"]
    assert found[0].end == end and found[1].start > end + 26
    assert words(search, paused[:, None]) == found


@pytest.mark.parametrize(
    ("text", "shift", "count"), [("ab", 0.01, 1), ("ab", 0.02, 2), ("\u4f60\u597d", 0.02, 1)]
)
def test_a_pause_is_measured_in_seconds_and_is_longer_after_a_syllable(text, shift, count):
    tokenizer = Tokenizer(build_units(UnitOptions(), [text]))
    search, scores = BestPath(tokenizer), scores_of(tokenizer, text)
    search.shift = shift
    assert len(words(search, [np.insert(scores, [3] * 40, scores[0], 0)])) == count


@pytest.mark.parametrize("kind", ["characters", "lexicon"])
def test_a_long_recording_is_decided_bit_by_bit_without_a_change(kind):
    tokenizer = speller_of(kind)
    scores, search = torn(tokenizer, "the cot sat", "the cat sat", 0.3), search_of(tokenizer, lm=TEXT)
    search.shift, length = 0.1, len(scores) + 9
    scores = np.pad(scores, ((0, 9), (0, 0)), "edge")
    once = words(search, [scores])
    assert [word.label for word in once] == ["the", "cat", "sat"]
    assert words(search, [np.tile(scores, (100, 1))]) == [
        word.shifted(length * repeat) for repeat in range(100) for word in once
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("given", [{"lm": TEXT + " cat-mat"}, {"beam": 1}])
def test_any_scores_give_words_in_order(kind, closed, given):
    tokenizer, random = speller_of(kind), np.random.default_rng(0)
    lexicon = "a cot\t" + ("C O T" if kind == "lexicon" else "cot man")
    search = search_of(tokenizer, boost="the cat sat", lexicon=lexicon, closed_vocabulary=closed, **given)
    search.shift = 0.3
    for spread in (1, 5, 100):
        scores = np.float32(random.normal(0, spread, (150, len(tokenizer.units.symbols))))
        scores[:, tokenizer.units.blank] += 2 * spread
        found = words(search, np.array_split(scores - scores.max(1, keepdims=True), 9))
        times = [time for word in found for time in (word.start, word.end)]
        assert times == sorted(times) and all(word.label and word.start < word.end <= 150 for word in found)


def test_a_faint_word_is_found_beside_speech_but_not_in_noise():
    tokenizer = speller_of("characters")
    search, said = search_of(tokenizer, lm="a cat\na\n", word_bonus=4), scores_of(tokenizer, "a cat")
    said[1:6, tokenizer.units.blank] = 0.1  # so that the best path lacks the first word
    assert text_of(BestPath(tokenizer), said) == "cat" and text_of(search, said) == "a cat"
    assert text_of(search, np.insert(said, [7] * 100, said[0], 0)) == "cat"


def test_a_name_is_boosted_within_a_run_of_thousands_of_characters():
    signs = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    tokenizer = Tokenizer(build_units(UnitOptions(), [signs]))
    likelier, named = signs[:5], signs[:2] + signs[9] + signs[3:5]
    scores = np.delete(torn(tokenizer, likelier, named, 0.5), slice(1, None, 3), 0)  # a frame for each
    assert text_of(search_of(tokenizer, boost=signs[7:9]), scores) == likelier
    assert text_of(search_of(tokenizer, boost=named[1:3]), scores) == named


def test_phones_take_a_text_without_spaces_as_words_of_their_lexicon():
    Path("units.dict").write_text("\u4f60\u597d n i\n\u4e16\u754c s j\n\u89c6\u754c s j\n", "utf-8")
    tokenizer = Tokenizer(build_units(UnitOptions(type="lexicon", path=Path("units.dict")), ["\u4f60\u597d"]))
    scores, search = (
        scores_of(tokenizer, "\u4f60\u597d \u4e16\u754c"),
        search_of(tokenizer, lm="\u4f60\u597d\u89c6\u754c" * 2),
    )
    assert text_of(search, scores) == "\u4f60\u597d \u89c6\u754c"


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
        ({"closed_vocabulary": True}, "needs the words"),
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
