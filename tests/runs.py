"""Small recipes that between them use every kind of training."""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.helpers import ROOT, layer, toy_archive, values, write_archive
from tnet.formats.networks import read_network
from tnet.training.checkpointer import Checkpointer
from tnet.training.loop.runner import Runner

DEEP = [
    layer("splice", context=1),
    "normalize",
    layer("discrete_linear", blocks=3, units=9),
    "tanh",
    layer("splice", offsets=[-1, 1]),
    layer("shared_linear", instances=2, units=10),
    "relu",
    layer("discrete_linear", inputs=[3, 7], outputs=[4, 5]),
    "sigmoid",
    "linear",
    "softmax",
]


CONVOLUTIONAL = (
    "network=[{type: splice, context: 2}, {type: reshape, shape: [5, 4]}, "
    "{type: conv, filters: 6, size: [2, 2]}, "
    "batch_norm, tanh, {type: avg_pool, size: [2, 1, 2]}, {type: dropout, rate: 0.1}, linear, softmax]"
)


RECURRENT = (
    "network=[{type: lstm, cells: 7, projection: 3}, "
    "{type: lstm, cells: 3, bidirectional: BOTH}, linear, softmax]"
)
STREAMS = ["sgd.batch_size=", "sgd.streams=3", "sgd.steps=7"]
VARIANTS = {
    "plain": [],
    "clipped": ["sgd.clip_norm=0.3"],
    "conv": [CONVOLUTIONAL],
    "lstm": [RECURRENT.replace("BOTH", "no"), *STREAMS],
    "bidirectional": [RECURRENT.replace("BOTH", "yes"), *STREAMS],
    "adamw": [
        "optimizer=adamw",
        "sgd.learning_rate=0.01",
        "network=[{type: linear, units: 8}, {type: subsample, factor: 2}, {type: residual, layers: ["
        "layer_norm, {type: splice, offsets: [0, 1]}, glu, {type: dropout, rate: 0.1}]}, linear, softmax]",
        "sgd.batch_size=12",
    ],
    "muon": [
        "optimizer=muon",
        "sgd.learning_rate=0.01",
        "network=[{type: linear, units: 3}, tanh, {type: linear, units: 8}, tanh, linear, softmax]",
    ],
    "sampled": ["objective=sampled_softmax", "sgd.samples=5", "sgd.clip_norm=0.5"],
}


def toy_recipe():
    """Its archives are written to the working folder."""
    return {
        "data": {"train": toy_archive("train.h5"), "valid": toy_archive("valid.h5", seed=1)},
        "network": [layer("linear", units=6), "sigmoid", "linear", "softmax"],
        "sgd": {"learning_rate": 0.5, "momentum": 0.5, "weight_decay": 1e-3, "batch_size": 24},
        "schedule": {"type": "constant", "epochs": 3},
    }


def same_bits(first, second):
    return [each.tobytes() for each in values(first)] == [each.tobytes() for each in values(second)]


def write_recipe(path, recipe):
    path.write_text(yaml.safe_dump(recipe))
    return path


def assert_like(ours, theirs, tolerance):
    """Two sets of figures, apart from their seconds."""
    ours, theirs = (
        {key: each for key, each in line.items() if key != "seconds" and each is not None}
        for line in (ours, theirs)
    )
    assert ours == pytest.approx(theirs, rel=tolerance)


def outcome(folder):
    """All of a run that does not depend on the clock."""
    lines = [
        json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()
    ]
    networks = [read_network(folder / name) for name in ("final.h5", "checkpoint.h5")]
    return lines, [each.tobytes() for network in networks for each in values(network)]


def spoken(path, count=24):
    """Each letter and the pause have a column of their own."""
    random, texts, rows = np.random.default_rng(1), [], []
    for _ in range(count):
        words = random.choice(["ab", "ba", "cab", "bc"], random.integers(1, 4))
        sounds = np.repeat([" abc".index(each) for each in " ".join(words)], 6)
        texts.append(" ".join(words))
        rows.append((3 * np.eye(4)[sounds] + random.normal(0, 0.3, (len(sounds), 4))).astype(np.float32))
    offsets = np.cumsum([0, *map(len, rows)])
    return str(write_archive(path, features=np.concatenate(rows), offsets=offsets, transcripts=texts))


STREAMED = ["data.memory=12kB"]
RBM = ["network=[normalize, {type: rbm, units: 5, visible: gauss, sparsity_cost: 0.1}]", "objective=rbm"]


def limit(name, most):
    """Limit this process's file size (`FSIZE`) or seconds (`CPU`), and give the former limit."""
    import resource  # which Windows lacks

    kind = getattr(resource, f"RLIMIT_{name}")
    before, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, hard))
    return before


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def before_each_pause(monkeypatch, act):
    """Call `act(runner)` wherever the trainer pauses between steps."""
    follow = Runner.follow

    def following(runner, title, steps, pause=object):
        return follow(runner, title, steps, pause if pause is object else lambda: (act(runner), pause()))

    monkeypatch.setattr(Runner, "follow", following)


def signal_at(monkeypatch, pauses, number=signal.SIGTERM):
    """The signal arrives just before that many pauses."""
    left = itertools.count(pauses - 1, -1)
    before_each_pause(monkeypatch, lambda _: next(left) or signal.raise_signal(number))


def after_each_epoch(monkeypatch, act):
    """Call `act()` once an epoch's files are written."""
    publish = Checkpointer.publish

    def publishing(checkpointer, learner, progress, best):
        publish(checkpointer, learner, progress, best)
        if progress.metrics:
            act()

    monkeypatch.setattr(Checkpointer, "publish", publishing)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def mpiexec(processes, *command):
    # Ranks that wait must sleep, as they may be more than the cores.
    variables = {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1", "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    launch = [Path(sys.executable).with_name("mpiexec"), "-n", str(processes), *command]
    return subprocess.run(
        launch, env=os.environ | variables, capture_output=True, text=True, timeout=300, check=False
    )
