"""What a GPU is spared when it runs one batch of utterances after another."""

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import layer, make_network
from tests.host_gpu import cupy, memory
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder


def forwarder(device, *entries):
    network = make_network(8, [*entries, layer("linear", units=3)])
    return Forwarder(network, Weights(open_ops(device), network))


def test_the_host_waits_for_the_last_step_alone(monkeypatch):
    monkeypatch.setattr(open_ops("host"), "inference_rows", 16)
    features, offsets = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32), np.array([0, 300])
    on_gpu, stalls = forwarder("host"), memory.stream.stalls
    np.testing.assert_allclose(on_gpu(features, offsets), forwarder("cpu")(features, offsets), atol=1e-5)
    assert memory.stream.stalls == stalls + 1


def test_batches_may_be_started_before_earlier_ones_are_read(ops):
    network = make_network(8, [layer("splice", context=1), layer("linear", units=3)])
    running, random = Forwarder(network, Weights(ops, network)), np.random.default_rng(0)
    batches = [(random.normal(size=(n, 8)).astype(np.float32), np.array([0, 2, n])) for n in (9, 30, 9)]
    started = [running.start(*batch) for batch in batches]
    for batch, finish in zip(batches, started, strict=True):
        np.testing.assert_array_equal(finish(), running(*batch))


@pytest.mark.parametrize("entries", [[], [layer("attention", heads=1)]])
def test_a_shape_is_captured_once_however_many_come_between(monkeypatch, entries):
    running, captures, end_capture = forwarder("host", *entries), [], cupy.Stream.end_capture
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph: None)
    monkeypatch.setattr(cupy.Stream, "end_capture", lambda stream: captures.append(1) or end_capture(stream))
    counts = []
    for _ in range(2):
        for length in [*(1 << np.arange(12)), *range(24, 120, 8)]:
            running(np.zeros((length, 8), np.float32), np.array([0, length]))
        counts.append(len(captures))
    assert counts[0] == counts[1] > 11


def test_a_gpu_takes_more_rows_in_a_step_than_the_cpu(monkeypatch):
    launches = []
    running = forwarder("host")
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph: launches.append(graph))
    running(np.zeros((1 << 15, 8), np.float32), np.array([0, 1 << 15]))
    assert len(launches) == 2
