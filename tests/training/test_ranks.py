"""Several real MPI processes against one."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import toy_archive, train, values
from tests.host_gpu import graph_of, host_gpu, nccl
from tests.runs import (
    DEEP,
    RBM,
    STREAMED,
    VARIANTS,
    assert_like,
    mpiexec,
    outcome,
    same_bits,
    spoken,
    toy_recipe,
    write_recipe,
)
from tnet import TnetError
from tnet.backends import open_device
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.cuda.ops import CudaOps
from tnet.backends.ranks import Ranks
from tnet.formats.networks import read_network
from tnet.training.assembly import assemble
from tnet.training.data.checksums import joined_crc32
from tnet.training.mpi import joined, share_of_cores
from tnet.training.recipe.building import draw_weights
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import Trainer

PROGRAMS = Path(sys.executable).parent
WORDS = [
    "data={train: words.h5, valid: 0.2}",
    "network=[{type: embedding, vocabulary: 30, units: 5, combine: mean}, tanh, linear, softmax]",
]
AVERAGING = ["parallel={type: bmuf, block_steps: 1, block_momentum: 0}", "sgd.momentum=0"]
BMUF = ["parallel={type: bmuf, block_steps: 2}"]
LIKE_ONE = VARIANTS | {
    "words": WORDS,
    "sampled words": [*WORDS, *VARIANTS["sampled"]],
    "rbm": [*RBM, "sgd.learning_rate=0.05"],
    "streamed": STREAMED,
    "fewer chunks than ranks": ["sgd.batch_size=8", "schedule.epochs=1"],
    "rejecting": [
        "schedule={type: newbob, epochs: 3, start_halving: 0}",
        "network=[linear, softmax]",
        "sgd.learning_rate=9",
    ],
    "averaging each step": AVERAGING,
    "ctc": [
        "data={train: spoken.h5, valid: 0.25}",
        "objective=ctc",
        "network=[{type: linear, units: 5}, tanh, linear, softmax]",
        "sgd={batch_frames: 256, learning_rate: 1}",
        "augment={speed: true}",
        "schedule.epochs=3",
    ],
}
ON_GPUS = {
    f"GPU {name}": LIKE_ONE[name] + ["schedule.epochs=1"] for name in ("conv", "words", "averaging each step")
}
STOPPED = {"lstm": VARIANTS["lstm"], "bmuf": BMUF + VARIANTS["lstm"]}


def prepare():
    recipe = toy_recipe() | {"network": ["tanh" if each == "relu" else each for each in DEEP]}
    recipe["sgd"]["batch_size"], recipe["schedule"]["epochs"] = 25, 2
    toy_archive("train.h5", frames=203)
    spoken("spoken.h5", 12)
    ids = np.random.default_rng(0).integers(-1, 30, (101, 2))
    toy_archive("words.h5", frames=101, features=ids, labels=ids[:, 0] % 3)
    return write_recipe(Path("r.yaml"), recipe)


@pytest.fixture(scope="module", params=[2, 3])
def launched(request, tmp_path_factory):
    """A folder with each run on that many ranks."""
    folder = tmp_path_factory.mktemp("ranks")
    runs = LIKE_ONE | {"bmuf": STOPPED["bmuf"]} | {f"stopped {name}": each for name, each in STOPPED.items()}
    runs |= {
        "blocks": [
            *BMUF,
            "schedule.epochs=1",
            "sgd.shuffle=no",
            "network=[linear, softmax]",
            "sgd.batch_size=24",
        ]
    }
    with pytest.MonkeyPatch.context() as changes:
        changes.chdir(folder)
        prepare()
        runs |= ON_GPUS if request.param == 2 else {}
        result = mpiexec(request.param, sys.executable, "-m", "tests.on_ranks", json.dumps(runs))
        assert result.returncode == 0, result.stderr
        yield folder, request.param, runs


def test_ranks_learn_what_one_process_learns(launched):
    folder, _, runs = launched
    for name in (name for name in runs if name in LIKE_ONE | ON_GPUS):
        alone, metrics = train(open_ops("cpu"), folder / "r.yaml", folder / f"alone {name}", *runs[name])
        for ours, theirs in zip(outcome(folder / name)[0], metrics, strict=True):
            assert_like(ours, theirs, 1e-4)
        for ours, theirs in zip(values(read_network(folder / name / "final.h5")), values(alone), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5, err_msg=name)
    assert not all(each["accepted"] for each in outcome(folder / "rejecting")[0])


def test_checksums_of_parts_join_to_that_of_the_whole():
    whole = np.random.default_rng(0).bytes(70_001)
    for cut in (0, 1, 4096, 70_000, 70_001):
        parts = zlib.crc32(whole[:cut]), zlib.crc32(whole[cut:])
        assert joined_crc32(*parts, len(whole) - cut) == zlib.crc32(whole)


@pytest.mark.parametrize(
    ("others", "quota", "expected"),
    [([range(8)] * 3, 8, 2), ([range(8, 16)], 8, 8), ([range(8, 16)], 4, 2), ([range(8)] * 9, 8, 1)],
)
def test_ranks_share_the_cores_that_they_have_in_common(monkeypatch, others, quota, expected):
    monkeypatch.setattr("tnet.training.mpi.own_cores", lambda: set(range(8)))
    monkeypatch.setattr("tnet.training.mpi.allowed_cores", lambda: quota)
    assert share_of_cores([set(range(8)), *map(set, others)]) == expected


@pytest.mark.parametrize("name", STOPPED)
def test_a_signal_to_one_rank_stops_all_and_changes_no_bit(launched, name):
    assert outcome(launched[0] / f"stopped {name}") == outcome(launched[0] / name)


def test_block_averaging_follows_its_equations(launched):
    folder, ranks, runs = launched
    recipe = load_recipe(folder / "r.yaml", runs["blocks"])
    assembly = assemble(recipe)
    draw_weights(recipe, assembly.network, None)
    data, (weights, bias) = assembly.train.sample(203), values(assembly.network)
    x, wanted = np.c_[data.features, np.ones(203)], np.eye(3)[data.columns["labels"]]
    model, change, momentum = np.c_[weights, bias].astype(float), 0, 1 - 1 / ranks
    for block in range(0, 203, 2 * 24):
        ends = []
        for rank in range(ranks):
            own, velocity = model + momentum * change, 0
            for step in range(block, min(203, block + 2 * 24), 24):
                rows = slice(step + rank * 24 // ranks, step + (rank + 1) * 24 // ranks)
                y = np.exp(x[rows] @ own.T)
                velocity = 0.5 * velocity + (y / y.sum(axis=1, keepdims=True) - wanted[rows]).T @ x[rows]
                own = own - 0.5 * (1 - 0.5) / 24 * velocity
                own[:, :-1] *= 1 - 0.5 * 1e-3 * (1 - momentum)
            ends.append(own)
        model, change = np.mean(ends, axis=0), np.mean(ends, axis=0) - model
    np.testing.assert_allclose(np.c_[*values(read_network(folder / "blocks/final.h5"))], model, atol=1e-5)


def test_the_command_logs_once_and_a_mistake_is_one_message(folder):
    recipe, command = prepare(), [PROGRAMS / "tnet-train", "--device", "cpu"]
    result = mpiexec(2, *command, recipe)
    assert result.returncode == 0 and result.stderr.count("epoch 1 |") == result.stderr.count("device: ") == 1
    assert [each.name for each in (folder / "runs").iterdir()] == ["r"]
    result = mpiexec(2, *command, recipe, *WORDS, *BMUF)
    assert (
        result.returncode == 1
        and result.stderr.count("error: ") == 1
        and "whole word tables" in result.stderr
    )
    toy_archive("train.h5", frames=203, labels=np.arange(203) // 202 * -5)  # in the last rank's share
    result = mpiexec(2, *command, recipe)
    assert result.stderr.count("error: ") == 1 and "the label is -5" in result.stderr


def test_one_rank_that_fails_stops_all(folder):
    recipe, command = prepare(), [PROGRAMS / "tnet-train", "--device", "cpu"]
    result = mpiexec(1, *command, recipe, ":", "-n", "1", *command, recipe, "seed=2")
    assert result.returncode and "rank 1: error: seed was 1 and is 2" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_launcher_that_mpi_does_not_know_is_named(folder):
    command = [PROGRAMS / "tnet-train", prepare(), "--device", "cpu"]
    result = subprocess.run(
        command, env=os.environ | {"OMPI_COMM_WORLD_SIZE": "4"}, capture_output=True, text=True
    )
    assert result.returncode == 1 and "4 processes were started but MPI joined 1" in result.stderr


def test_a_missing_mpi4py_names_its_pip_line(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(TnetError, match="pip install mpi4py"), joined():
        pass


def test_a_command_in_the_shell_of_srun_runs_alone_but_a_task_started_from_there_does_not(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with joined() as ranks:
        assert ranks.size == 1
    monkeypatch.setenv("SLURM_TASK_PID", str(os.getpid()))
    with pytest.raises(TnetError, match="unset SLURM_STEP_NUM_TASKS"), joined():
        pass


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["conv", "words"])
def test_nccl_with_one_rank_on_a_cuda_gpu(folder, name):
    alone, joined = open_ops("cuda"), open_device("cuda")
    joined.join(Ranks())
    recipe = prepare()
    assert same_bits(
        *(train(ops, recipe, folder / str(id(ops)), *LIKE_ONE[name])[0] for ops in (alone, joined))
    )


def test_sums_run_beside_the_backward_pass(recipe):
    ops, ranks, loaded = CudaOps(host_gpu(), "fp32"), Ranks(), load_recipe(recipe)
    ops.join(ranks, nccl.Library(ranks))
    graph = graph_of(Trainer(assemble(loaded), ops).plans[0][1])
    assert [node.stream.priority for node in graph.nodes if node.work.kernel == "allReduce"] == [0] * 4


def test_embeddings_exchange_rows_and_not_tables(folder):
    sizes, ops = [], CpuOps()

    class Counting(Ranks):
        def all_sum(self, values):
            sizes.append(values.size)

        def all_gather(self, values, out):
            sizes.append(values.size)
            super().all_gather(values, out)

    ops.join(Counting())
    train(ops, prepare(), folder / "run", *WORDS, "network.0.vocabulary=50000")
    assert max(sizes) == 25 * 2 * 5
