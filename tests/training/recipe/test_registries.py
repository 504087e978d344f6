"""An optimiser or an objective brings its own recipe keys."""

import subprocess
import sys

import pytest

from tnet.base.errors import TnetError
from tnet.training.recipe.settings import load_recipe

SMALLEST = {"data": {"train": "train.h5"}, "network": ["linear", "softmax"]}
NEW_OPTIMIZER = '''
from tnet.base.options import Positive, options
from tnet.engine.optimizers import OPTIMIZERS, AdamW

@options
class Eager(AdamW):
    """Hurries."""

    haste: Positive = 2.0
    """How much it hurries."""

OPTIMIZERS["eager"] = Eager

from tnet.training.recipe.registries import chosen_options
from tnet.training.recipe.schema import recipe_schema
from tnet.training.recipe.settings import load_recipe

recipe = {"data": {"train": "a.h5"}, "network": ["linear"], "optimizer": {"type": "eager", "haste": 3}}
print(chosen_options(Eager, load_recipe(recipe, ["optimizer.epsilon=0.5"]).settings))
for key in recipe_schema()["$defs"]["OptimizerOptions"]["properties"].values():
    print(key["description"])
'''


def test_a_new_optimiser_is_one_class_and_one_line(folder):
    (folder / "eager.py").write_text(NEW_OPTIMIZER)
    printed = subprocess.check_output([sys.executable, "eager.py"], text=True)
    assert "{'betas': (0.9, 0.98), 'epsilon': 0.5, 'haste': 3.0}" in printed
    for words in (
        "`eager`: Hurries.",
        "`muon`, `eager`: the shares",
        "For `eager`: how much it hurries.",
    ):
        assert words in printed


def test_options_of_other_choices_are_ignored_unless_they_turn_something_on():
    others = ["objective=mse", "aligned_loss=2", "sgd.samples=5", "optimizer.epsilon=1", "label_smoothing=0"]
    assert vars(load_recipe(SMALLEST, others).settings.make_objective()) == {}
    with pytest.raises(TnetError, match="label_smoothing is for 'objective: xent', not sampled_softmax"):
        load_recipe(SMALLEST, ["objective=sampled_softmax", "label_smoothing=0.1"]).settings.make_objective()
