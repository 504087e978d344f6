"""Planning takes work in proportion to the layers. The work is counted in lines of Python, not timed."""

import sys

import pytest

from tests.devices import open_ops
from tests.helpers import layer
from tnet.training.assembly import assemble
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import Trainer

BLOCK = [
    layer("linear", units=8),
    "tanh",
    layer("residual", layers=["layer_norm", layer("linear", units=8)]),
    layer("dropout", rate=0.1),
]


def lines_run(work):
    count, before = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("device", ["cpu", "host"])
def test_each_further_layer_costs_the_same(recipe, device):
    def plan(blocks):
        loaded = load_recipe(recipe | {"network": [*BLOCK * blocks, "linear", "softmax"]})
        Trainer(assemble(loaded), open_ops(device))

    plan(2)  # which compiles the kernels
    few, more, most = (lines_run(lambda blocks=blocks: plan(blocks)) for blocks in (4, 16, 64))
    assert (most - more) / 48 < 1.05 * (more - few) / 12
