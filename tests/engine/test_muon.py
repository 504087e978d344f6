"""Muon against PyTorch's."""

import numpy as np
import pytest

from tests.helpers import layer, make_network, one_pass, utterances, values
from tnet.engine.optimizers.base import Rule
from tnet.engine.optimizers.muon import Muon

WIDTHS = [5, 12, 7, 12, 7, 4]  # two hidden matrices are wide and of one shape, and one is tall


@pytest.mark.parametrize("clip", [None, 0.2])
def test_ten_steps_follow_pytorch(ops, clip, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(
        torch.Tensor, "bfloat16", lambda tensor: tensor.clone()
    )  # to which it rounds for its products
    entries = [entry for units in WIDTHS[1:] for entry in ("tanh", layer("linear", units=units))]
    network, random = make_network(5, [*entries, "softmax"]), np.random.default_rng(0)
    data = utterances([320], features=random.normal(size=(320, 5)), labels=random.integers(4, size=320))
    theirs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in values(network)]
    matrices, biases, shared = theirs[::2], theirs[1::2], {"lr": 0.01, "weight_decay": 0.1}
    groups = [{"params": [matrices[0], matrices[-1]]}, {"params": biases, "weight_decay": 0}]
    optimizers = (
        torch.optim.AdamW(groups, betas=(0.9, 0.98), **shared),
        torch.optim.Muon(matrices[1:-1], adjust_lr_fn="match_rms_adamw", **shared),
    )
    for first in range(0, 320, 32):
        x, labels = (torch.tensor(column[first : first + 32]) for column in data.columns.values())
        for matrix, bias in zip(matrices, biases, strict=True):
            matrix.grad = bias.grad = None
            x = x.double().tanh() @ matrix.T + bias
        torch.nn.functional.cross_entropy(x, labels.long()).backward()
        torch.nn.utils.clip_grad_norm_(theirs, clip or np.inf)
        for optimizer in optimizers:
            optimizer.step()

    one_pass(ops, network, data, (32, 1), Rule(32, weight_decay=0.1, clip_norm=clip), 0.01, optimizer=Muon)
    for ours, expected in zip(values(network), theirs, strict=True):
        np.testing.assert_allclose(ours, expected.detach(), atol=2e-5)
