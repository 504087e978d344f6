import gzip
import math
from pathlib import Path

import numpy as np
import pytest

from tests.inference.decoding.scores import speller_of, torn
from tests.inference.decoding.searches import search_of, text_of
from tnet.base.errors import TnetError
from tnet.inference.decoding.ngrams import estimate, read_language_model

pytestmark = pytest.mark.usefixtures("folder")

ARPA = """
\\data\\
ngram 1=6
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<unk>
-0.5\tCAT\t-0.25
-1.5\tCOT
-3\ta\u00a0

\\2-grams:
-0.1\t<s> COT
-0.2\tCAT </s>

\\end\\
"""
SAME = {
    "an empty order": ARPA.replace("2=2", "2=2\nngram 3=0").replace("\\end", "\\3-grams:\n\n\\end").encode(),
    "spaces on blank lines": ARPA.replace("\n\n", "\n \t \n").encode(),
    "no blank lines": ARPA.replace("\n\n", "\n").strip().encode(),
    "spaces for tabs": ARPA.replace("\t", "  ").replace("=", " = ").encode(),
    "a preamble": b"Made on a Monday.\n" + ARPA.encode(),
    "Windows": ARPA.lstrip().replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": ARPA.encode("utf-16"),
    "gzip": gzip.compress(ARPA.encode()),
}


def read(content):
    Path("lm").write_bytes(content)
    return read_language_model(Path("lm"))


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_layout_gives_the_same_scores(content):
    model = read(content)
    assert model == read(ARPA.encode())
    assert np.divide(model["CAT",], math.log(10)) == pytest.approx((-0.5, -0.25))
    assert len(model) == 8 and ("a\u00a0",) in model


@pytest.mark.parametrize(("lead", "expected"), [(-0.05, "cot"), (0.05, "cat")])
def test_the_search_adds_up_the_models_scores(lead, expected):
    """CAT backs off at the start, for 10^-1.2 in all, and COT at the end, for 10^-1.1."""
    tokenizer = speller_of("characters")
    scores = torn(tokenizer, "cat", "cot", 2 * 0.1 * math.log(10) + lead)
    assert text_of(search_of(tokenizer, lm=ARPA, lm_weight=2), scores) == expected


def test_a_back_off_weight_above_1_cannot_trap_the_search():
    tokenizer = speller_of("characters")
    search = search_of(tokenizer, lm=ARPA.replace("<s>\t-0.5", "<s>\t3"))
    assert text_of(search, torn(tokenizer, "cat", "cot", 9)) == "cat"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARPA[:-10].encode(), "stops before"),
        (ARPA.replace("-1.5\tCOT\n", "").encode(), "does not count"),
        (ARPA.replace("-1.5", "nan").encode(), "line 11: .* is no 1-gram"),
        (ARPA.replace("<s> COT", "COT").encode(), "line 15: .* is no 2-gram"),
        (ARPA.replace("2=2", "2=90000000").encode(), "prune the model"),
        (SAME["gzip"][:-20], "compressed file is damaged"),
        (b"mmap lm http\0\0\xff", "not UTF-8"),
    ],
)
def test_damage_is_refused(content, message):
    with pytest.raises(TnetError, match=message):
        read(content)


@pytest.mark.parametrize("lines", [1, 3, 200])
def test_an_estimated_model_sums_to_one_after_every_history(lines):
    random = np.random.default_rng(lines)
    model = estimate(random.choice(list("abcdef"), random.integers(1, 6)).tolist() for _ in range(lines))

    def score(ngram):
        return model[ngram][0] if ngram in model else model.get(ngram[:-1], (0, 0))[1] + score(ngram[1:])

    words = [each for each in model if len(each) == 1]
    for history in {each[:-1] for each in model}:
        assert sum(math.exp(score(history + word)) for word in words) == pytest.approx(1)
