"""Scripts that put no spaces between words."""

import numpy as np
import pytest

from tests.inference.decoding.scores import scores_of
from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.scoring.error_rates import ErrorCounts
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units


@pytest.mark.parametrize(
    ("sentences", "spoken"),
    [
        (["今天天气很好", "我们明天去北京", "ok"], "我们今天去北京 ok很好"),
        (["วันนี้อากาศดีมาก", "พรุ่งนี้ฉันไปตลาด"], "วันนี้ฉันไปตลาด"),
        (["ང་སློབ་གྲྭར་འགྲོ་གི་ཡིན", "ཁོང་ཁྲོམ་ལ་འགྲོ་གི་རེད"], "ང་ཁྲོམ་ལ་འགྲོ་གི་ཡིན"),
    ],
)
def test_a_language_model_lets_new_sentences_through(tmp_path, sentences, spoken):
    (tmp_path / "lm.txt").write_text("\n".join(sentences), "utf-8")
    units = build_units(UnitOptions(), sentences)
    search = choose_search(units, SearchOptions(lm=tmp_path / "lm.txt"))
    search.feed(np.float32(scores_of(Tokenizer(units), spoken)))
    assert " ".join(word.label for word in search.finish()["words"]) == spoken


def test_spaces_within_such_a_script_are_no_character_errors():
    counts = ErrorCounts.of("今天。天气 ok", "今 天天汽 ok")
    assert (counts.characters, counts.character_errors) == (7, 1)
