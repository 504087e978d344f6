"""The JSON schema agrees with the reader of recipes, and the reference with the schema."""

import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.components.cases import CASES
from tests.helpers import ROOT
from tnet.base.errors import TnetError
from tnet.training.recipe.bundled import BUNDLED, STAGES, recipes_in
from tnet.training.recipe.schema import recipe_schema
from tnet.training.recipe.settings import load_recipe

SMALLEST = {"data": {"train": "train.h5"}, "network": ["linear", "softmax"]}


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := recipe_schema())
    return Draft202012Validator(schema)


@pytest.mark.parametrize("path", recipes_in(BUNDLED, STAGES).values(), ids=lambda path: path.stem)
def test_bundled_recipes(validator, path):
    validator.validate(yaml.safe_load(path.read_text()))


def test_a_written_recipe(validator, command, folder):
    assert command("train", "lstm", "schedule.epochs=0", "data.memory=200MB", "--output", "run")[0] == 0
    validator.validate(yaml.safe_load((folder / "run/recipe.yaml").read_text()))


def test_every_kind_of_layer_as_given_and_resolved(validator):
    recipe = SMALLEST | {"network": [layer for layers in CASES.values() for layer in layers]}
    validator.validate(recipe)
    validator.validate(load_recipe(recipe).resolved())


@pytest.mark.parametrize(
    "text",
    [
        "network: old.nnet",
        "data: {train: [a.h5, b.h5], valid: 0, memory: 1GB}",
        "sgd:",
        "sgd: {weight_decay: 1e-6, clip_norm: null}",
        "export: onnx",
        "network: [{type: linear, init: zeros}, {type: linear, init: {bias: [-4.1, -3.9]}}]",
        "network: [{type: max_pool, size: 3}, {type: linear, init: {bias: 1}}]",
    ],
)
def test_short_forms(validator, text):
    recipe = SMALLEST | yaml.safe_load(text)
    load_recipe(recipe)
    validator.validate(recipe)


@pytest.mark.parametrize(
    "text",
    [
        "sead: 1",
        "data: {train: a.h5, vaild: 0}",
        "sgd: {momentun: 0.5}",
        "sgd: {momentum: 1}",
        "sgd: {momentum: high}",
        "schedule: {type: newbop}",
        "parallel: {block_step: 5}",
        "export: [onyx]",
        "network: []",
        "network: [sigmod]",
        "network: [lstm]",
        "network: [{units: 3}]",
        "network: [{type: linear, unit: 3}]",
        "network: [{type: relu, units: 3}]",
        "network: [{type: linear, init: {scal: 3}}]",
        "network: [{type: file}]",
    ],
)
def test_mistakes(validator, text):
    recipe = SMALLEST | yaml.safe_load(text)
    assert not validator.is_valid(recipe)
    with pytest.raises(TnetError):
        load_recipe(recipe)


def test_a_mistake_in_a_branch(validator):
    layer = {"type": "parallel", "inputs": [2], "branches": [[{"type": "linear", "unit": 3}]]}
    (error,) = validator.iter_errors(SMALLEST | {"network": [layer]})
    assert any("'unit' was unexpected" in each.message for each in error.context)


def test_the_reference_is_current():
    # In a process of its own, since other tests register layers. An option without a description fails it.
    page = subprocess.check_output([sys.executable, "-X", "utf8", ROOT / "scripts/make_reference.py"])
    assert page.splitlines() == (ROOT / "docs/recipe-reference.md").read_bytes().splitlines(), (
        "run scripts/make_reference.py > docs/recipe-reference.md"
    )
