"""Ranks that each hold their share of large data. Threads stand in for them; test_ranks.py has real ones."""

import copy
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import layer, make_network, toy_archive, train, values
from tests.runs import DEEP, VARIANTS, assert_like, outcome
from tests.sounds import noise
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.ranks import Ranks
from tnet.engine.batching import Batching
from tnet.training import assembly, normalization
from tnet.training.budget import make_loaders
from tnet.training.checkpointer import Checkpointer
from tnet.training.data.source import OpenSource
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

RANKS = 4
FRAMES = ["data={train: long.h5, valid: 0.2}", "sgd.batch_size=400", "sgd.learning_rate=0.1"]
SPEECH = [
    "data={train: speech.h5, valid: 0.2}",
    "objective=ctc",
    "aligned_loss=0",
    "network=[normalize, {type: subsample, factor: 2}, {type: dropout, rate: 0.1}, linear, softmax]",
    "sgd={batch_frames: 768, learning_rate: 0.1, accumulate: 2}",
    "augment={speed: true, spec_augment: {time_masks: 9}, equalizer: 2}",
    "schedule={type: constant, epochs: 1, validate_every: 5}",
]
RUNS = {
    "frames": [*FRAMES, *VARIANTS["conv"]],
    "shards": [*FRAMES, f"network={DEEP}", "data.memory=300kB", "data.valid=0", "schedule.type=newbob"],
    "strides": [*VARIANTS["adamw"], *FRAMES, "sgd.learning_rate=0.001", "augment={speed: true}"],
    "streams": [*FRAMES, *VARIANTS["lstm"], "sgd.streams=8", "sgd.steps=50"],
    "utterances": SPEECH,
}


class Threads(Ranks):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def allgather(self, value):
        self._slots[self.rank] = value
        self._barrier.wait()
        gathered = list(self._slots)
        self._barrier.wait()
        return gathered

    def all_sum(self, values):
        values[...] = sum(self.allgather(values.copy()))

    def all_gather(self, values, out):
        out[...] = np.reshape(self.allgather(values.copy()), out.shape)

    def each(self, make):
        return self.allgather(make())

    def broadcast(self, make):
        return copy.deepcopy(self.allgather(None if self.rank else make())[0])


def on_threads(work):
    """What `work(ops)` gives on each rank."""
    slots, barrier = [None] * RANKS, threading.Barrier(RANKS)

    def run(rank):
        ops = CpuOps()
        ops.join(Threads(rank, slots, barrier))
        try:
            return work(ops)
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(RANKS) as pool:
        return list(pool.map(run, range(RANKS)))


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("shares"), np.random.default_rng(0)
    offsets = np.r_[0, np.sort(random.choice(8000, 200, replace=False)) + 1, 8001]
    toy_archive(folder / "long.h5", frames=8001, offsets=offsets, names=None)
    audio = {str(number): noise(random.uniform(0.3, 0.4)) for number in range(400)}
    (folder / "text").write_text("".join(f"{name} {'ab'[int(name) % 2]}\n" for name in audio), "utf-8")
    corpus = tnet.read_corpus(audio, text=folder / "text", sample_rate=16_000)
    tnet.pack(folder / "speech.h5", corpus, extractor="fbank,num-mel-bins=5")
    return folder


@pytest.fixture
def large(recipe, archives, monkeypatch):
    """The recipe, for which any data is large."""
    monkeypatch.setattr(assembly, "LARGE_BYTES", 0)
    for path in archives.glob("*.h5"):
        Path(path.name).write_bytes(path.read_bytes())
    recipe["schedule"]["epochs"] = 2
    return recipe


def assert_as_alone(recipe, overrides):
    alone, metrics = train(open_ops("cpu"), recipe, Path("alone"), *overrides)
    for network in on_threads(lambda ops: run_recipe(load_recipe(recipe, overrides), Path("run"), ops)):
        for ours, theirs in zip(values(network), values(alone), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-5)
    for ours, theirs in zip(outcome(Path("run"))[0], metrics, strict=True):
        assert_like(ours, theirs, 1e-4)


def held_shares(recipe, overrides):
    def held(ops):
        loader = make_loaders(assembly.assemble(load_recipe(recipe, overrides), ops.ranks), ops)[0][0]
        return loader.rows / loader.shards.capacity

    return on_threads(held)


@pytest.mark.parametrize("name", RUNS)
def test_ranks_that_hold_their_share_learn_what_one_process_learns(large, name):
    assert_as_alone(large, RUNS[name])
    assert max(held_shares(large, RUNS[name])) < 0.5  # the margins are wide beside so little data


def test_joined_utterances_and_noise_alone_follow_their_ranks(large, monkeypatch):
    monkeypatch.setattr(normalization, "SAMPLED_FRAMES", 2000)
    large["data"]["train"] = ["speech.h5"] * 2
    overrides = [
        *SPEECH[1:],
        "data.valid=0.1",
        "augment.join=0.5",
        "augment.silence=0.1",
        "augment.noise=[10, 30]",
        "augment.noise_alone=0.05",
    ]
    assert_as_alone(large, overrides)
    assert max(held_shares(large, overrides)) < 0.25


@pytest.mark.parametrize("memory", ["9MB", "300kB"])
def test_the_ranks_together_read_what_one_process_reads(large, monkeypatch, memory):
    rows, columns = Counter(), OpenSource.columns
    overrides = ["data.train=long.h5", "sgd.batch_size=400", f"data.memory={memory}"]

    def counting(self, start, end, *names):
        rows[counted] += 0 if names else end - start  # labels alone are read by all
        return columns(self, start, end, *names)

    monkeypatch.setattr(OpenSource, "columns", counting)
    counted = "alone"
    train(open_ops("cpu"), large, Path("alone"), *overrides)
    counted = "together"
    on_threads(lambda ops: run_recipe(load_recipe(large, overrides), Path("run"), ops))
    assert rows["together"] < 1.2 * rows["alone"]


def test_a_run_that_is_stopped_within_a_window_ends_with_the_same_bits(large, monkeypatch):
    def run(folder):
        on_threads(lambda ops: run_recipe(load_recipe(large, SPEECH), Path(folder), ops, resume=True))

    run("unbroken")
    publish = Checkpointer.publish

    def dying(checkpointer, learner, progress, best):
        if progress.updates == 5:
            raise InterruptedError
        publish(checkpointer, learner, progress, best)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpointer, "publish", dying)
        run("run")
    run("run")
    assert outcome(Path("run")) == outcome(Path("unbroken"))


@pytest.mark.parametrize("chunks", [1, 7, 130])
@pytest.mark.parametrize("kind", ["linear", layer("subsample", factor=3)])
def test_lanes_take_each_frame_once_in_a_new_order_whatever_the_ranks(chunks, kind):
    network = make_network(1, [layer("linear", units=1) if kind == "linear" else kind])
    batching, offsets = (
        Batching((chunks, 2), timing=network.timing, lanes=True),
        np.array([0, 5, 6, 700, 2003]),
    )

    def table(seed, ranks=Ranks()):  # noqa: B008
        group = batching.arrange(offsets, np.random.default_rng(seed), ranks).groups[0]
        return np.array([group.frames(step) for step in range(group.steps)])

    whole = table(0)
    assert np.sort(whole[(whole >= 0) & (whole < 2003)]).tolist() == list(range(2003))
    assert (whole != table(1)).mean() > 0.3
    parts = np.concatenate([table(0, Threads(rank, [None] * 3, None)) for rank in range(3)], axis=1)
    np.testing.assert_array_equal(parts[:, :chunks], whole)
