import gzip
import math
from itertools import product
from pathlib import Path

import numpy as np
import platformdirs
import pytest

import tnet
from tests.inference.decoding.scores import speller_of, torn
from tests.inference.decoding.searches import search_of, text_of
from tnet.base.errors import TnetError
from tnet.formats import arpa
from tnet.inference.decoding.language_model import read_language_model
from tnet.speech.ngrams import BEGIN, OTHER, estimate

pytestmark = pytest.mark.usefixtures("folder")

STORED = Path(__file__).parents[2] / "stored"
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
    "gzip": gzip.compress(ARPA.encode(), mtime=0),
}


def read(content):
    Path("lm").write_bytes(content)
    return read_language_model(Path("lm"))


def text(model):
    return "".join(arpa.arpa_text(model))


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_layout_gives_the_same_scores(content):
    model = read(content)
    assert text(model) == text(read(ARPA.encode()))
    assert "ngram 1=6\nngram 2=2\n\n" in text(model) and "\n-0.50000\tCAT\t-0.25000\n" in text(model)
    assert "a\u00a0" in model.words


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
        (ARPA.replace("2=2", "2=900000000").encode(), "prune the model"),
        (SAME["gzip"][:-20], "compressed file is damaged"),
        (b"mmap lm http\0\0\xff", "not UTF-8"),
    ],
)
def test_damage_is_refused(content, message):
    with pytest.raises(TnetError, match=message):
        read(content)


def sentences(lines, words="abcdef"):
    random = np.random.default_rng(lines)
    return [random.choice(list(words), random.integers(1, 6)).tolist() for _ in range(lines)]


@pytest.mark.parametrize("lines", [1, 3, 200])
def test_an_estimated_model_sums_to_one_after_every_history(lines):
    model = estimate(sentences(lines))
    numbers = [number for number, word in enumerate(model.words) if word != BEGIN]
    histories = {(), model.begin}
    for _ in range(3):
        histories |= {model.score(history, number)[1] for history in histories for number in numbers}
    for history in histories:
        assert sum(10 ** model.score(history, number)[0] for number in numbers) == pytest.approx(1, 1e-4)


def test_an_estimate_is_kneser_and_neys():
    """Two of six kinds of pairs end in `b`. The discounts are 1/2, and 2/3 for pairs."""
    model = estimate([["a", "b"], ["a", "b"], ["b"], ["a", "c"]])
    assert 10 ** model.score((), model.words.index("b"))[0] == pytest.approx(
        (2 - 0.5) / 6 + 0.5 * 4 / 6 / 4, 1e-4
    )
    after = model.score(model.begin, model.words.index("a"))[1]
    pair = (1 - 2 / 3) / 2 + 2 / 3 * 2 / 6
    assert 10 ** model.score(after, model.words.index("b"))[0] == pytest.approx(
        (2 - 0.5) / 3 + 0.5 * 2 / 3 * pair, 1e-4
    )


def test_an_arpa_file_of_any_order_and_sorting_is_scored_by_its_rule():
    random = np.random.default_rng(0)
    ngrams = [ngram for order in (1, 2, 3, 4) for ngram in product("abc", repeat=order)]
    values = {ngram: -random.random(2) for ngram in ngrams if len(ngram) == 1 or random.random() < 0.7}
    content = "\\data\\\nngram 1=3\n"
    for order in (1, 2, 3, 4):
        rows = [
            f"{own} {' '.join(ngram)} {backoff}\n"
            for ngram, (own, backoff) in values.items()
            if len(ngram) == order
        ]
        content += f"\\{order}-grams:\n" + "".join(random.permutation(rows))
    model, history, said = read((content + "\\end\\").encode()), (), ()
    values = {
        ngram: own
        for ngram, own in values.items()
        if all(ngram[:end] in values for end in range(1, len(ngram)))
    }

    def expected(ngram):
        return (
            values[ngram][0] if ngram in values else values.get(ngram[:-1], (0, 0))[1] + expected(ngram[1:])
        )

    for word in random.choice(list("abc"), 300).tolist():
        said = (*said[-3:], word)
        score, history = model.score(history, model.words.index(word))
        assert score == pytest.approx(expected(said), abs=1e-5)
    assert model.end == OTHER


def test_tnet_convert_writes_the_model_that_the_search_estimates(command, refusal):
    Path("text").write_text(
        "".join(" ".join(words) + ".\n" for words in sentences(300, "aBc\u00e9efgh")), "utf-8"
    )
    assert command("convert", "text", "lm.arpa")[0] == 0
    written, own = read_language_model(Path("lm.arpa")), read_language_model(Path("text"))
    assert written.words == own.words and "b" in own.words
    for name in ("keys", "probabilities", "backoffs"):
        assert np.array_equal(getattr(written, name), getattr(own, name))
    assert "is an ARPA file already" in refusal("convert", "lm.arpa", "other", "--to", "arpa")
    assert "made from sentences" in refusal("convert", "text", "other.arpa", "--int8")
    assert "made from sentences" in refusal("convert", STORED / "network_v1.nnet", "other.arpa")


def test_a_large_model_is_prepared_once_and_again_when_it_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    words = [letter * 100_000 for letter in "abcdef"]
    Path("text").write_text("\n".join(words))
    tnet.convert("text", "lm.arpa")
    with monkeypatch.context() as patch:
        patch.setattr(arpa, "read_arpa", lambda _: pytest.fail("it is read again"))
        prepared = text(read_language_model(Path("lm.arpa")))
    assert prepared == Path("lm.arpa").read_text()
    for entry in (tmp_path / "cache").glob("*/*/1.npy"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert text(read_language_model(Path("lm.arpa"))) == prepared
    Path("text").write_text("\n".join([*words, "z"]))
    assert read_language_model(Path("text")).words[2:] == [*words, "z"]
