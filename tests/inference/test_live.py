"""Attention with a window, and convolutions, run from their caches."""

import copy
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import forward, layer, make_network
from tnet.components.sequence.caches import with_caches
from tnet.engine.weights import Weights
from tnet.formats.networks import write_network
from tnet.inference.live import LiveUtterance

pytestmark = pytest.mark.usefixtures("spoilt_scratch")

BLOCK = layer("conformer", heads=2, hidden=8, size=4, ahead=1, window=[5, 0])
NETWORKS = {
    "conformer": [layer("splice", context=3), layer("subsample", factor=4), layer("linear", units=4), BLOCK],
    "ahead": [layer("attention", heads=1, window=[3, 2]), layer("attention", heads=2, window=[0, 1])],
    "below others": [
        layer("attention", heads=2, window=[20, 1], rotary=False, distances=2),
        layer("depthwise_conv", size=3),
        layer("splice", context=2),
        layer("subsample", factor=2),
        layer("lstm", cells=2),
    ],
}


@pytest.mark.parametrize("name", NETWORKS)
def test_pieces_add_up_to_the_whole_for_one_utterance_after_another(ops, name):
    network, random = make_network(4, NETWORKS[name]), np.random.default_rng(0)
    live = LiveUtterance(network, Weights(ops, network), longest_step=8)
    for length, cuts in ((61, [0, 1, 1, 2, 5, 12, 13, 14, 15, 55]), (1, []), (30, [29])):
        features = random.normal(size=(length, 4)).astype(np.float32)
        pieces = [*map(live.feed, np.split(features, cuts)), live.finish()]
        np.testing.assert_allclose(np.vstack(pieces), forward(ops, network, features, [length]), atol=2e-5)


@pytest.mark.parametrize("device", ["host", "cuda"])
def test_the_caches_hold_bf16(device):
    ops, network = open_ops(f"{device}-bf16"), make_network(4, NETWORKS["conformer"])
    live = LiveUtterance(network, Weights(ops, network), longest_step=2)
    features = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)
    pieces = np.vstack([live.feed(features), live.finish()])
    np.testing.assert_allclose(pieces, forward(open_ops("cpu"), network, features), atol=0.1)


def test_an_output_comes_with_the_last_frame_that_it_needs_and_a_copy_goes_on_alike(folder):
    network = make_network(4, NETWORKS["conformer"])
    assert with_caches(network).timing.context == (3, 7)
    write_network(network, Path("net.h5"))
    model, features = tnet.load("net.h5", device="cpu"), np.random.default_rng(0).normal(size=(40, 4))
    stream = model.stream()
    assert [len(stream.forward(frame[None])) for frame in features[:12]] == [0] * 7 + [1, 0, 0, 0, 1]
    other = copy.deepcopy(stream)
    rest = np.vstack([other.forward(features[12:]), other.finish()])
    np.testing.assert_allclose(rest, model.forward(features)[2:], atol=2e-5)


def test_a_convolution_cannot_look_further_ahead_than_it_is_long():
    with pytest.raises(tnet.TnetError, match="'ahead' must be less than 'size'"):
        make_network(4, [layer("depthwise_conv", size=3, ahead=3)])
