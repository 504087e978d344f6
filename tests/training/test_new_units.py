"""A recogniser that trains on gains outputs for new letters and phones."""

from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.helpers import write_archive
from tnet.formats.hdf5.checkpoint import Checkpoint
from tnet.formats.networks import read_network
from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units, extend_units
from tnet.training.assembly import assemble
from tnet.training.recipe.settings import load_recipe

SOUNDS = " abc\u00e9\u014b"
OLD, NEW = ["ab", "ba", "cab", "bc"], ["ab", "b\u00e9", "\u014b\u00e9c", "\u014ba"]
UNITS = {
    "characters": lambda lexicon: "characters",
    "bpe": lambda lexicon: {"type": "bpe", "size": 7},
    "lexicon": lambda lexicon: {"type": "lexicon", "path": lexicon},
}


def said(name, words):
    """Write an archive in which each letter has a column of its own, and the lexicon of its words."""
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(words, 2)) for _ in range(24)]
    rows = [3 * np.eye(6, dtype="f4")[np.repeat(list(map(SOUNDS.index, f" {text}")), 4)] for text in texts]
    offsets = np.cumsum([0, *map(len, rows)])
    write_archive(f"{name}.h5", features=np.concatenate(rows), offsets=offsets, transcripts=texts)
    Path(f"{name}.dict").write_text("".join(f"{word} {' '.join(word)}\n" for word in words), "utf-8")


def recipe_for(name, kind, network, epochs):
    return {
        "data": {"train": f"{name}.h5", "valid": 0},
        "objective": "ctc",
        "units": UNITS[kind](f"{name}.dict"),
        "network": network,
        "optimizer": "adamw",
        "sgd": {"learning_rate": 0.1, "batch_frames": 200},
        "schedule": {"type": "constant", "epochs": epochs},
    }


@pytest.fixture(params=UNITS)
def kind(request, folder):
    """The kind of units of the recogniser first/final.h5, which knows the old words."""
    said("old", OLD)
    said("new", NEW)
    layers = [{"type": "splice", "context": 2}, "linear", "softmax"]
    tnet.train(recipe_for("old", request.param, layers, 1), output="first", device="cpu")
    return request.param


def test_it_keeps_its_outputs_and_drops_no_utterance(kind):
    before = read_network(Path("first/final.h5"))
    assembly = assemble(load_recipe(recipe_for("new", kind, "first/final.h5", 1)))
    after, known = assembly.network, before.output_width
    assert after.units.symbols == [*before.units.symbols, "\u00e9", "\u014b"]
    assert all(ids is not None for ids in assembly.train.spelling.ids)
    for old, new in zip(before.parameters(), after.parameters(), strict=True):
        np.testing.assert_array_equal(new.value[:known], old.value)
    for word in OLD:
        assert Tokenizer(after.units).by_word(word) == Tokenizer(before.units).by_word(word)


def test_it_learns_the_new_letters_and_resumes_and_exports(kind):
    tnet.train(recipe_for("new", kind, "first/final.h5", 2), output="next", device="cpu")
    model = tnet.train(
        recipe_for("new", kind, "first/final.h5", 20), output="next", resume=True, device="cpu"
    )
    assert tnet.score(model, "new.h5").word_error_rate < 0.05
    model.save("model.onnx")


def test_a_stopped_run_resumes_with_the_units_that_it_had(kind):
    units = read_network(Path("first/final.h5")).units
    network = assemble(
        load_recipe(recipe_for("new", kind, "first/final.h5", 1)), saved=Checkpoint([], {}, {}, units)
    ).network
    assert network.units.as_json() == units.as_json() and network.output_width == len(units.symbols)


@pytest.mark.parametrize(
    ("units", "text", "added"),
    [
        (build_units(UnitOptions(), ["ta"]), "ta:ta ta:t", [":"]),
        (build_units(UnitOptions(), ["ta"]), "\uac00", ["\uac00"]),
        (build_units(UnitOptions(), ["ta"]), "TA, [noise] at.", []),
        (units_of_vocabulary({"<pad>": 0, "|": 1, "\u1100": 2, "\u1161": 3}, 0), "\uac00\ub098", ["\u1102"]),
        (units_of_vocabulary({"<pad>": 0, "\u4e00": 1}, 0), "\u4e00\u4e8c", ["\u2581\u4e8c"]),
    ],
)
def test_new_letters_take_the_form_of_the_old(units, text, added):
    extended = extend_units(units, UnitOptions(), [text])
    assert extended.symbols == units.symbols + added and not Tokenizer(extended).unknown(text)
