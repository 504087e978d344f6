"""Attention, convolution over time and the blocks made of them."""

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import forward, gradients, layer, make_network, reference_forward, utterances
from tnet.base.errors import TnetError

pytestmark = pytest.mark.usefixtures("spoilt_scratch")


class Peer:
    """The layers in PyTorch, on a list of utterances. It takes the parameters in the order of the file."""

    def __init__(self, network):
        self.torch = torch = pytest.importorskip("torch")
        self.f = torch.nn.functional
        self.given = {
            each: torch.tensor(each.value, dtype=torch.float64, requires_grad=each.learns)
            for each in network.parameters()
        }
        self._waiting = iter(self.given.values())

    def take(self, count=2):
        return [next(self._waiting) for _ in range(count)]

    def linear(self, x):
        return self.f.linear(x, *self.take())

    def norm(self, x):
        return self.f.layer_norm(x, x.shape[1:], *self.take())

    def each(self, function, x, lengths):
        return self.torch.cat([function(utterance) for utterance in x.split(lengths)])

    def attention(self, x, lengths, heads, rotary=True, window=(999, 999), distances=None):
        torch, projected, output = self.torch, self.linear(x), self.take()
        (table,) = self.take(1) if distances else [None]

        def attend(own):
            q, k, v = own.unflatten(1, (3, heads, -1)).permute(1, 2, 0, 3)
            half, times = q.shape[2] // 2, torch.arange(len(own))
            angles = times[:, None] * 1e4 ** (-torch.arange(half, dtype=torch.float64) / half)
            cos, sin = angles.cos(), angles.sin()
            if rotary:
                halves = (each.chunk(2, 2) for each in (q, k))
                q, k = (torch.cat([a * cos - b * sin, a * sin + b * cos], 2) for a, b in halves)
            seen = torch.ones(len(own), len(own), dtype=bool).triu(-window[0]).tril(window[1])
            if distances:
                vectors = table[(times - times[:, None] + distances[0]).clamp(0, sum(distances))]
                biases = torch.einsum("hqd,qkd->hqk", q, vectors) / q.shape[2] ** 0.5
                seen = biases.masked_fill(~seen, -torch.inf)
            return self.f.scaled_dot_product_attention(q, k, v, seen).transpose(0, 1).flatten(1)

        return self.f.linear(self.each(attend, projected, lengths), *output)

    def conformer(self, x, lengths, heads):
        f = self.f
        x = x + self.linear(f.silu(self.linear(self.norm(x)))) / 2
        x = x + self.attention(self.norm(x), lengths, heads)
        gated, (taps, bias) = f.glu(self.linear(self.norm(x))), self.take()
        y = self.each(
            lambda own: f.conv1d(own.T, taps.T[:, None], bias, 1, 7, 1, len(bias)).T, gated, lengths
        )
        x = x + self.linear(f.silu(self.norm(y)))
        return self.norm(x + self.linear(f.silu(self.linear(self.norm(x)))) / 2)

    def tdnnf(self, x, lengths):
        def convolved(y, ends):
            weights, bias = self.take()
            filters = weights.unflatten(1, (2, -1)).mT
            return self.each(
                lambda own: self.f.conv1d(self.f.pad(own.T, ends, "replicate"), filters, bias).T, y, lengths
            )

        y, (gain, bias, *_) = convolved(convolved(x, (1, 0)), (0, 1)).relu(), self.take(4)
        return 0.66 * x + self.f.batch_norm(y, None, None, gain, bias, training=True)


def assert_agrees(ops, width, entry, lengths, shape, compute):
    """The gradients of a squared error hold the outputs too."""
    random = np.random.default_rng(0)
    network = make_network(3, [layer("linear", units=width), entry])
    for parameter in network.layers[1].parameters.values():
        parameter.value *= min(1, 4 / parameter.value.shape[-1] ** 0.5)
    features, targets = (random.normal(size=(sum(lengths), each)) for each in (3, width))
    peer = Peer(network)
    y = compute(peer, peer.linear(peer.torch.tensor(features)))
    ((y - peer.torch.tensor(targets)) ** 2 / 2).sum().backward()
    found = gradients(ops, network, utterances(lengths, features=features, targets=targets), shape, "mse")
    wanted = {key: value.grad.numpy() for key, value in peer.given.items() if key.learns}
    largest = max(abs(each).max() for each in wanted.values())
    assert set(found) == set(wanted)
    for key, gradient in wanted.items():
        np.testing.assert_allclose(found[key], gradient, atol=1e-4 * abs(gradient).max() + 1e-6 * largest)


@pytest.mark.parametrize(
    ("width", "lengths", "options"),
    [
        (8, [261, 33], {"heads": 1}),  # more keys than a panel holds
        (70, [35, 1, 20], {"heads": 2, "rotary": False}),  # a head is wider than a tile, and odd
        (12, [75, 40], {"heads": 2, "window": (3, 0)}),
        (4, [70], {"heads": 1, "window": (9, 33)}),
        (8, [261, 5], {"heads": 1, "rotary": False, "distances": (64, 8)}),
        (70, [35, 1, 20], {"heads": 2, "rotary": False, "distances": (0, 3)}),
        (12, [75, 40], {"heads": 2, "rotary": False, "window": (9, 33), "distances": (127, 127)}),
    ],
)
def test_attention_agrees_with_pytorch(ops, width, lengths, options, monkeypatch):
    monkeypatch.setattr(ops, "slice_bytes", 16_000)  # a GPU then takes a long utterance's queries in runs
    entry = layer("attention", **options)
    assert_agrees(ops, width, entry, lengths, 600, lambda peer, x: peer.attention(x, lengths, **options))


def test_conformer_agrees_with_pytorch(ops):
    lengths, entry = [19, 1, 6], layer("conformer", blocks=2, heads=2, dropout=0)
    assert_agrees(
        ops, 8, entry, lengths, 96, lambda peer, x: peer.conformer(peer.conformer(x, lengths, 2), lengths, 2)
    )


def test_tdnnf_agrees_with_pytorch(ops):
    lengths, entry = [19, 1, 6], layer("tdnnf", blocks=2, dropout=0)
    assert_agrees(ops, 16, entry, lengths, 96, lambda peer, x: peer.tdnnf(peer.tdnnf(x, lengths), lengths))


@pytest.mark.parametrize("options", [{}, {"window": 5}, {"rotary": False, "distances": [6, 2]}])
def test_attention_at_every_precision_of_a_gpu(cuda_ops, options):
    """Its four products each round to the precision's bits, which leaves some 1% in bfloat16."""
    network, random = (
        make_network(8, ["shift", layer("attention", heads=2, **options)]),
        np.random.default_rng(0),
    )
    data = utterances([21, 4], features=random.normal(size=(25, 8)), targets=random.normal(size=(25, 8)))
    wanted, found = (gradients(ops, network, data, 48, "mse") for ops in (open_ops("cpu"), cuda_ops))
    for key, gradient in wanted.items():
        # A query's slopes add up to 0, and the table's ends collect many, so their rounding shows more.
        share = 0.05 if key is network.layers[1].parameters.get("distance_table") else 0.02
        assert np.linalg.norm(found[key] - gradient) < share * np.linalg.norm(gradient)


def test_a_branch_drops_the_same_values_when_it_is_fused(ops):
    entries = [
        layer("linear", units=8),
        layer("conformer", heads=2, dropout=0.3),
        layer("tdnnf", dropout=0.3),
    ]
    random = np.random.default_rng(0)
    data = utterances([9, 4], features=random.normal(size=(13, 3)), targets=random.normal(size=(13, 8)))
    fused, plain = (gradients(ops, make_network(3, entries), data, 32, "mse", each) for each in (True, False))
    for first, second in zip(fused.values(), plain.values(), strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-4)


ENCODER = [
    layer("splice", context=1),
    layer("linear", units=8),
    layer("subsample", factor=3),
    layer("conformer", heads=2, size=5),
    "tdnnf",
]


def test_an_utterance_does_not_depend_on_its_batch(ops):
    """Padding rows are filled from the first frame, which is NaN here."""
    network, lengths = make_network(2, ENCODER), [40, 10, 1, 29]
    features = np.random.default_rng(0).normal(size=(sum(lengths), 2))
    wanted = reference_forward(network, features[40:], lengths[1:])
    features[:40] = np.nan
    found = forward(ops, network, features, lengths)
    assert np.isnan(found[:14]).all()
    np.testing.assert_allclose(found[14:], wanted, atol=1e-5)
    np.testing.assert_allclose(forward(ops, network, features[40:50]), wanted[:4], atol=1e-5)


def test_first_weights_keep_a_deep_stack_in_range():
    for kind in ("conformer", "tdnnf"):
        network = make_network(32, [layer(kind, blocks=12)])
        (block,), random = network.layers, np.random.default_rng(0)
        block.connect(32)
        block.initialize(random, None)
        assert all(each.value.std() > 0 for each in block.parameters.values() if each.value.ndim == 2)
        x = random.normal(size=(50, 32))
        y = reference_forward(network, x, [50])
        assert np.corrcoef(x.ravel(), y.ravel())[0, 1] > 0.2  # the input is not drowned


@pytest.mark.parametrize("kind", ["attention", "conformer"])
@pytest.mark.parametrize(("width", "heads"), [(10, 4), (12, 4), (516, 2)])
def test_heads_that_do_not_fit_are_refused(kind, width, heads):
    with pytest.raises(TnetError, match=rf"^{width} values do not divide into {heads} heads"):
        make_network(width, [layer(kind, heads=heads)])


def test_two_kinds_of_positions_are_refused():
    with pytest.raises(TnetError, match="add 'rotary: false'"):
        make_network(8, [layer("attention", distances=4)])
