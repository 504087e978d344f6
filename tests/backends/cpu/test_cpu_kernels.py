"""The CPU back end's kernels and its threads."""

import itertools
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import numpy as np
import pytest
from numba.core.bytecode import FunctionIdentity

from tests.helpers import layer, toy_archive, train, values
from tnet.backends.cpu import threads
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.functions import FUNCTIONS, Elementwise
from tnet.base import limits
from tnet.base.native import code


@pytest.mark.parametrize("shape", [(256, 300), (3, 40_000), (4096, 12)], ids=str)
def test_sums_are_rounded_once_so_that_tuning_their_order_leaves_the_bits_of_a_run(shape):
    ops, x = CpuOps(2), np.random.default_rng(0).standard_normal(shape, np.float32)
    for (axis, op), times in product(enumerate((ops.column_sums, ops.row_sums)), (None, x)):
        out = ops.zeros((shape[1 - axis],))
        ops.record(lambda: op(x, out, times=times))()  # noqa: B023
        exact = (x.astype(float) ** (1 if times is None else 2)).sum(axis)
        np.testing.assert_array_equal(out, exact.astype(np.float32))


def test_tanh_keeps_its_digits_near_zero():
    x = (np.geomspace(1e-30, 50, 999) * [[1], [-1]]).astype(np.float32)
    ops, y = CpuOps(), np.empty_like(x)
    ops.record(lambda: ops.activate("tanh", x, None, y))()
    np.testing.assert_allclose(y, np.tanh(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("function", ["identity", "sigmoid", "tanh", "relu"])
def test_nan_passes_through_an_activation_and_fills_its_softmax(function, nan):
    ops, x = CpuOps(), np.ones((2, 40), np.float32)
    x[1, 7] = nan
    ops.record(lambda: (ops.activate(function, x, None, x), ops.softmax(x, [40], x)))()
    assert np.isnan(x[1]).all() and np.allclose(x[0], 1 / 40)


NETWORKS = {
    "images": [
        *(layer("reshape", shape=[4, 8, 2]), layer("conv", filters=12, size=[2, 3]), "relu"),
        *(layer("max_pool", size=[2, 2, 2], step=[1, 2, 2]), layer("dropout", rate=0.2)),
        *(layer("discrete_linear", inputs=[30, 6], outputs=[50, 9]), "tanh"),
    ],
    "encoders": [layer("linear", units=12), layer("conformer", heads=2, size=3), "tdnnf"],
    "words": [layer("embedding", vocabulary=30, units=20), layer("lstm", cells=24, projection=10)],
}


@pytest.mark.parametrize("name", NETWORKS)
def test_any_number_of_threads_gives_the_same_bits(folder, monkeypatch, name, precision):
    monkeypatch.setattr(threads, "_LEAST_COST", 1)  # so that every kernel is shared out
    ids = {"features": np.random.default_rng(0).integers(30, size=(900, 3))} if name == "words" else {}
    sizes = {"streams": 7, "steps": 9} if ids else {"batch_size": 300}
    sizes = {"batch_frames": 300} if name == "encoders" else sizes
    recipe = {
        "data": {"train": toy_archive(folder / "data.h5", 900, 64, **ids), "valid": 0},
        "network": [*NETWORKS[name], "linear", "softmax"],
        "sgd": {"learning_rate": 0.1, "momentum": 0.5, "clip_norm": 1, **sizes},
        "optimizer": "adamw" if name == "encoders" else "sgd",
        "schedule": {"type": "constant", "epochs": 2},
    }
    first, *others = (
        values(train(CpuOps(count, precision), recipe, folder / str(count))[0]) for count in (1, 2, 7)
    )
    for other in others:
        np.testing.assert_equal(other, first)


def counting(count=3):
    """A program of 50 dependent steps, each shared among threads, and the buffer in which it adds 50."""
    ops = CpuOps(count)
    x, y, one = ops.zeros((256, 256)), ops.zeros((256, 256)), np.ones(256, np.float32)
    flip = np.eye(256, dtype=np.float32)
    return ops.record(
        lambda: [(ops.shift_scale(x, one, None, y), ops.matmul(flip, y.T, x)) for _ in range(50)]
    ), x


def test_python_threads_each_run_their_own_programs():
    def count(times):
        program, x = counting()
        for _ in range(times):
            program()
        return np.unique(x).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, (1, 2, 3, 4))) == [[50], [100], [150], [200]]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.posix
def test_a_forked_child_starts_helpers_of_its_own():
    program, x = counting()
    program()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            program()
            os._exit(int((x != 100).any() or threads.threading.active_count() != 3))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_program_keeps_its_buffers_until_it_is_dropped():
    program, x = counting(1)
    buffer = weakref.ref(x.base)
    del x
    assert buffer() is not None
    del program
    assert buffer() is None


@pytest.mark.parametrize(
    ("omp", "openblas", "quota", "expected"),
    [
        ("", "", "max 100", 6),
        ("2,1", "", "", 2),
        ("4", "3", "", 3),
        ("99", "0", "", 6),
        ("many", "", "450 100", 5),
        ("", "", "-1", 6),
        ("", "", "150", 2),
    ],
)
def test_the_number_of_threads_obeys_every_limit(folder, monkeypatch, omp, openblas, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", openblas)
    monkeypatch.setattr(limits, "_GROUPS", folder)
    monkeypatch.setattr(limits, "_OWN_GROUP", folder / "own")
    limits._OWN_GROUP.write_text("3:cpu,cpuacct:/job/step\n0::/job/step\n")
    older = {"cpu/job/cpu.cfs_quota_us": quota, "cpu/job/cpu.cfs_period_us": "100"}
    for name, text in ({"job/cpu.max": quota} if " " in quota else older).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert CpuOps().threads == expected


def test_activations_that_were_compiled_by_different_processes_stay_apart(monkeypatch):
    """Numba tells functions of one name apart by a number, which each process counts for itself."""
    ops, x, y = CpuOps(), np.ones((1, 3), np.float32), np.zeros((1, 3), np.float32)
    for shift in (1.0, 2.0, 1.0, 2.0):  # compiled, and then read from the cache
        monkeypatch.setattr(code, "_code", cache(code._code.__wrapped__))
        monkeypatch.setattr(FunctionIdentity, "_unique_ids", itertools.count(10**9))
        monkeypatch.setitem(FUNCTIONS, "shifted", Elementwise(f"sigmoid(x) + {shift}", "1.0"))
        ops.record(lambda: ops.activate("shifted", x, None, y))()
        np.testing.assert_allclose(y, 1 / (1 + np.exp(-1)) + shift, rtol=1e-5)
