"""Comparing runs, and scoring any program's text."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import toy_archive, train
from tests.inference.decoding.tones import recognizer, speech
from tests.sounds import record, write
from tnet.formats.networks import write_network

pytestmark = pytest.mark.usefixtures("folder")
REFERENCES = "a The cat sat.\nb a dog\nc\n"


@pytest.fixture
def run(recipe):
    def trained(name, *overrides):
        return train(open_ops("cpu"), recipe, Path(name), *overrides)[1]

    return trained


def test_the_table_has_the_differing_keys_and_the_kept_epoch(run, command):
    metrics = (
        run("runs/a", "schedule.epochs=6", "sgd.learning_rate=9"),
        run("runs/b", "schedule.epochs=6", "seed=2"),
    )
    write("runs/notes.txt", "")
    status, text, log = command("info", "runs/a", "runs/*")
    head, *rows = (line.split() for line in text.splitlines())
    assert status == 0 and "notes.txt is left out" in log
    assert head[:4] == ["run", "sgd.learning_rate", "seed", "valid"]
    assert [row[1:3] for row in rows] == [["9.0", "1"], ["0.5", "2"]]
    for facts, row, lines in zip(tnet.info("runs/*").runs, rows, metrics, strict=True):
        assert facts["best"] in lines and facts["finished"]
        assert facts["best"]["valid_accuracy"] == max(line["valid_accuracy"] for line in lines)
        assert f"{facts['best']['valid_accuracy']:.2%}" in row
        assert facts["seconds"] == sum(line["seconds"] for line in lines)
    best = tnet.info("runs/a").runs[0]["best"]
    Path("runs/a/checkpoint.h5").unlink()
    assert json.loads(command("info", "runs/a", "--json")[1])["runs"][0]["best"] == best


def test_files_are_compared_by_content_and_networks_by_their_layers(run):
    run("first")
    Path("elsewhere").mkdir()
    shutil.copy("train.h5", "elsewhere")
    run("copy", "data.train=elsewhere/train.h5", "network.0.units=7")
    toy_archive("train.h5", seed=3)
    run("repacked", "network.1=tanh")
    shutil.rmtree("elsewhere")
    Path("copy").rename("moved")
    assert tnet.info(["first", "moved"]).keys == ["network.0.units"]
    table = tnet.info(["first", "repacked"])
    assert table.keys == ["data.train", "network"]
    assert "(checksum" in str(table) and "[linear:6,tanh,linear:3,softmax]" in str(table)


def test_unfinished_and_damaged_runs(run, refusal):
    lines = run("stopped", "data.valid=0")
    Path("stopped/checkpoint.h5").unlink()
    shutil.copytree("stopped", "begun")
    write("stopped/metrics.jsonl", json.dumps(lines[0]) + "\n")
    write("begun/metrics.jsonl", "")
    head, stopped, begun = str(tnet.info(["stopped", "begun"])).splitlines()
    assert "train loss" in head and f"{lines[0]['train_loss']:.4f}" in stopped
    assert "1 of 3, unfinished" in stopped and "0 of 3, unfinished" in begun
    assert "absent: No such file" in refusal("info", "begun", "absent")
    assert "one file at a time" in refusal("info", "train.h5", "valid.h5")
    write("begun/metrics.jsonl", "{}\n")
    assert "not as tnet wrote it" in refusal("info", "begun")


@pytest.mark.parametrize(
    "files",
    [
        {"h.txt": "\ufeffb A DOG\r\n\r\na.wav the hat sat down\r\nc\r\nd more\r\n"},
        {"h.csv": 'id;text\na;"The hat sat, down"\nb;a dog\n'},
        {"h.jsonl": '{"name": "a", "text": "the hat sat down"}\n{"name": "b", "text": "a dog"}\n'},
        {"h.csv": "path,text,pred_text\nx/a.wav,The cat sat.,the hat sat down\nx/b.wav,a dog,a dog\n"},
        {"h.hyp": "<s> the hat sat down </s> (a -301)\na dog (b -77)\n(c -5)\n"},
        {
            "h.ctm": "".join(
                f"{w[0]} 1 {t} 1 {w[1:]} 0.9\n"
                for t, w in enumerate(["athe", "ba", "ahat", "asat", "adown", "bdog"])
            )
        },
        {"h/a.txt": "the hat\nsat down\n", "h/b.txt": "a dog\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_hypotheses_in_any_form(command, files):
    for name, text in {"data/text": REFERENCES, "data/utt2spk": "a ann\nb ben\nc ben\n", **files}.items():
        write(name, text)
    source = Path(next(iter(files))).parts[0]
    figures = json.loads(command("score", "--text", "data/text", "--hypotheses", source, "--json")[1])
    assert [figures[key] for key in ("words", "substitutions", "insertions", "deletions")] == [5, 1, 1, 0]
    assert [(who["name"], who["word_error_rate"]) for who in figures["speakers"]] == [
        ("ann", 2 / 3),
        ("ben", 0),
    ]


def test_details_and_missing_hypotheses(command):
    write("text", REFERENCES), write("one", "a the hat sat down\nc\n"), write("two", REFERENCES)
    _, text, log = command("score", "--text", "text", "--hypotheses", "one", "--details", "words")
    assert text.startswith("word error rate 80.00%") and "count as deleted: 'b'" in log
    assert Path("words").read_text().splitlines()[:8] == [
        "a ref    the cat sat ***",
        "a hyp    the hat sat down",
        "a op     C   S   C   I",
        "a #csid  2 1 1 0",
        "b ref    a   dog",
        "b hyp    *** ***",
        "b op     D   D",
        "b #csid  0 0 0 2",
    ]
    both = tnet.score(text="text", hypotheses=["one", "two"], details="words.json")
    assert [(own["name"], own["word_error_rate"]) for own in both.hypotheses] == [("one", 0.8), ("two", 0)]
    assert str(both).endswith("within chance (p = 0.5)") and "two has 0 word errors" in str(both)
    assert json.loads(Path("words.json").read_text())[2:4] == [
        {"name": "b", "system": 1, "words": [["a", None], ["dog", None]]},
        {"name": "b", "system": 2, "words": [["a", "a"], ["dog", "dog"]]},
    ]


def test_first_words_that_pass_for_names_are_pointed_out(command):
    write("ref", "the cat sat\n"), write("hyp", "the hat sat\n")
    assert "'the' are taken as names" in command("score", "--text", "ref", "--hypotheses", "hyp")[2]


def test_a_model_gives_the_details_and_figures_of_its_text():
    write_network(recognizer(), Path("final.h5"))
    record("clips/a.wav", speech("AB BAD")), write("clips/a.txt", "ab cab")
    model, corpus = tnet.load("final.h5", device="cpu"), tnet.read_corpus("clips", text="clips")
    direct = tnet.score(model, corpus, details="direct")
    assert direct == tnet.score(text=corpus, hypotheses=model.recognize(corpus), details="by text")
    assert Path("direct").read_text() == Path("by text").read_text()
    assert "a hyp    ab bad\n" in Path("direct").read_text()


def p_value(errors):
    """Score two systems that make so many errors in each utterance."""
    texts = [{f"u{index}": "x " * (9 - count) for index, count in enumerate(own)} for own in errors]
    return tnet.score(text=dict.fromkeys(texts[0], "x " * 9), hypotheses=texts).p_value


@pytest.mark.parametrize("seed", range(6))
def test_the_p_value_is_that_of_all_swaps(seed):
    errors = np.random.default_rng(seed).integers(0, [[4], [4 + seed]], (2, 11))
    differences = errors[0] - errors[1]
    swapped = np.array(list(product([1, -1], repeat=11))) @ differences
    assert p_value(errors) == pytest.approx(np.mean(abs(swapped) >= abs(differences.sum())), abs=1e-12)


def test_the_p_value_at_its_ends():
    assert p_value([[1, 2], [1, 2]]) == 1
    assert p_value([[0] * 500, [1] * 500]) == 1e-12


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--hypotheses one", "give the references with --text"),
        ("--text text --hypotheses one one one", "one or two files"),
        ("--text text", "either a network and its data"),
        ("final.h5 --text text --hypotheses one", "either a network and its data"),
        ("--text text --hypotheses one --lm text", "--lm"),
        ("--text text --hypotheses nameless", "start each line with the utterance's name"),
        ("--text text --hypotheses twice", "line 2: 'a' has another transcript"),
        ("--text text --hypotheses cut.trn", "line 2: it does not end in (NAME)"),
        ("--text empty --hypotheses one", "texts are missing"),
        ("--text text --hypotheses one --details one", "would overwrite an input"),
    ],
)
def test_mistakes(refusal, line, message):
    files = {"text": REFERENCES, "one": "a cat\n", "nameless": "the cat sat\n", "twice": "a cat\na dog\n"}
    for name, text in (files | {"empty": "", "cut.trn": "the cat (a)\na do\n"}).items():
        write(name, text)
    assert message in refusal("score", *line.split())
