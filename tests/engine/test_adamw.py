"""AdamW against PyTorch's."""

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import layer, make_network, train, utterances, values
from tnet.base.errors import TnetError
from tnet.corpus.frames import host_targets, place
from tnet.engine.batching import Batching
from tnet.engine.objectives.cross_entropy import CrossEntropy
from tnet.engine.optimizers.adamw import AdamW
from tnet.engine.optimizers.base import Rule
from tnet.engine.weights import Weights
from tnet.training.loop.runner import Runner
from tnet.training.recipe.settings import load_recipe


@pytest.mark.parametrize("clip", [None, 0.2])
def test_twenty_steps_follow_pytorch(ops, clip):
    torch = pytest.importorskip("torch")
    entries = [layer("embedding", vocabulary=40, units=5), layer("linear", units=6), "gelu"]
    network = make_network(1, [*entries, layer("linear", units=4), "softmax"])
    random = np.random.default_rng(0)
    data = utterances([160], features=random.integers(40, size=(160, 1)), labels=random.integers(4, size=160))
    table, first, first_bias, last, last_bias = theirs = [
        torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in values(network)
    ]
    groups = [{"params": [table, first, last]}, {"params": [first_bias, last_bias], "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, lr=0.01, betas=(0.8, 0.98), eps=1e-6, weight_decay=0.1)
    batches = (torch.tensor(each).reshape(20, 8) for each in data.columns.values())
    for ids, labels in zip(*batches, strict=True):
        adam.zero_grad()
        logits = torch.nn.functional.gelu(table[ids] @ first.T + first_bias) @ last.T + last_bias
        torch.nn.functional.cross_entropy(logits, labels).backward()
        torch.nn.utils.clip_grad_norm_(theirs, clip or np.inf)
        adam.step()

    weights, frames = Weights(ops, network), place(ops, data, host_targets(data, [4]))
    optimizer = AdamW(weights, Rule(8, weight_decay=0.1, clip_norm=clip), betas=(0.8, 0.98), epsilon=1e-6)
    Runner(network, weights, frames, CrossEntropy(), Batching((8, 1)), optimizer).run("test", rates=0.01)
    weights.pull()
    for ours, expected in zip(values(network), theirs, strict=True):
        np.testing.assert_allclose(ours, expected.detach(), atol=1e-5)


def test_its_rate_has_a_default_of_its_own(recipe, folder):
    del recipe["sgd"]["learning_rate"]
    _, metrics = train(open_ops("cpu"), recipe, folder / "run", "optimizer=AdamW")
    assert metrics[0]["learning_rate"] == 1e-3 and metrics[-1]["train_loss"] < metrics[0]["train_loss"]


def test_settings_cannot_be_changed_and_names_are_checked(recipe):
    with pytest.raises(AttributeError):
        load_recipe(recipe).settings.sgd.momentum = 0.1
    with pytest.raises(TnetError, match="'adamw' or 'muon'"):
        load_recipe(recipe, ["optimizer.type=adam"])
