"""A model and its streams in Python's ordinary hands: copies, pickles, processes and threads."""

import copy
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tnet
import tnet.api.runtime
from tests.components.cases import CASES, build, inputs
from tests.helpers import layer, make_network, reference_forward

LSTM = layer("lstm", cells=3)
NETWORK = make_network(
    2, [layer("splice", context=2), LSTM, layer("parallel", inputs=[3], branches=[[LSTM]])]
)
FRAMES = np.random.default_rng(0).normal(size=(2, 40, 2)).astype(np.float32)
WANTED = [reference_forward(NETWORK, each, [40]) for each in FRAMES]
COPIERS = [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]


def used_model():
    model = tnet.Model(NETWORK, "cpu", "fp32")
    model.forward(FRAMES[0])
    return model


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_used_model(copier):
    np.testing.assert_allclose(copier(used_model()).forward(FRAMES[1]), WANTED[1], atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_every_layer_can_be_pickled_after_use(name):
    model = tnet.Model(build(name), "cpu", "fp32")
    features = inputs(name)
    wanted = model.forward(features)
    np.testing.assert_array_equal(COPIERS[-1](model).forward(features), wanted)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_stream_goes_its_own_way(ops, monkeypatch, copier):
    monkeypatch.setattr(tnet.api.runtime, "open_device", lambda *_: ops)
    stream = tnet.Model(NETWORK, "cpu", "fp32").stream()
    first = stream.forward(FRAMES[0, :4])
    twin, ended = copier(copier(stream)), copier(stream)
    stream.forward(FRAMES[1, :2])
    found = np.vstack([first, twin.forward(FRAMES[0, 4:8]), twin.finish()])
    np.testing.assert_allclose(found, reference_forward(NETWORK, FRAMES[0, :8], [8]), atol=1e-5)
    found = np.vstack([first, ended.finish()])
    np.testing.assert_allclose(found, reference_forward(NETWORK, FRAMES[0, :4], [4]), atol=1e-5)


def test_threads_share_a_model():
    model = used_model()

    def work(index):
        stream, frames = model.stream(), FRAMES[index % 2]
        found = [model.forward(frames) for _ in range(50)]
        found.append(np.vstack([*map(stream.forward, np.split(frames, 10)), stream.finish()]))
        return np.abs(np.array(found) - WANTED[index % 2]).max()

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(work, range(8))) < 1e-5


@pytest.mark.posix
def test_a_fork_while_another_thread_uses_the_model():
    model, busy, done = used_model(), threading.Event(), threading.Event()

    class Slow:
        def __array__(self, *_, **__):
            busy.set(), done.wait()
            return FRAMES[0]

    def work():
        np.testing.assert_allclose(model.forward(FRAMES[1]), WANTED[1], atol=1e-5)

    threading.Thread(target=model.forward, args=[Slow()]).start()
    busy.wait()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start(), child.join(60), done.set()
    assert child.exitcode == 0
