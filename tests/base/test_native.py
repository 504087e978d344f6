"""Compiling kernels, keeping their code, and loading it."""

import os
import subprocess
import sys
import threading
from functools import cache

import llvmlite
import numba
import numpy as np
import pytest

from tests.helpers import ROOT
from tnet import TnetError
from tnet.backends.cpu.ops import CpuOps
from tnet.base.native import code, versions, workers

X = np.random.default_rng(0).standard_normal((6, 6), np.float32)
DAMAGES = [lambda _: b"", lambda old: old[:4], lambda old: old[:300], lambda old: old[:-200] + bytes(200)]


def several_kernels():
    """Run a step that has a kernel which is made at run time, and two that are not."""
    ops, y = CpuOps(1), np.zeros_like(X)
    ops.record(lambda: (ops.activate("relu", X, None, y), ops.add(y, X, y), ops.softmax(y, [6], y)))()
    wanted = np.exp(X.clip(0) + X)
    np.testing.assert_allclose(y, wanted / wanted.sum(axis=1, keepdims=True), rtol=1e-5)


def plain_sum():
    ops, y = CpuOps(1), np.zeros_like(X)
    ops.record(lambda: ops.add(X, X, y))()
    np.testing.assert_array_equal(y, X + X)


@pytest.fixture
def anew(folder, monkeypatch):
    """Give an empty cache, and a call that makes the process forget the kernels that it has loaded."""

    def forget():
        monkeypatch.setattr(code, "_code", cache(code._code.__wrapped__))
        monkeypatch.setattr(code, "_wanted", [])

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
    forget()
    return forget


@pytest.fixture
def compiled_here(monkeypatch):
    names, compiled = [], workers._compiled
    monkeypatch.setattr(workers, "_compiled", lambda own: names.append(own.loop.__name__) or compiled(own))
    return names


@pytest.fixture
def eager_workers(monkeypatch):
    """This process waits with its first kernel until a worker has taken all the others, or has died."""
    monkeypatch.setattr(workers, "thread_count", lambda: 2)
    monkeypatch.setattr(workers, "_KERNELS_A_PROCESS", 1)
    hand_out, compiled, done = workers._hand_out, workers._compiled, threading.Event()

    def watched(pool, waiting, handed, last):
        hand_out(pool, waiting, handed, last)
        if not waiting or last.exception():
            done.set()

    monkeypatch.setattr(workers, "_hand_out", watched)
    monkeypatch.setattr(workers, "_compiled", lambda own: done.wait(120) and compiled(own))


@pytest.mark.parametrize(
    ("package", "version"), [(numba, "0.61.2"), (numba, "0.69.0rc1"), (numba, "1.0"), (llvmlite, "0.51.0")]
)
def test_an_untried_compiler_is_refused(monkeypatch, package, version):
    monkeypatch.setattr(package, "__version__", version)
    with pytest.raises(TnetError, match=f'{package.__name__} {version}; run: pip install "numba>='):
        versions.check_compilers()
    assert all(f'"{each}"' in (ROOT / "pyproject.toml").read_text() for each in versions.REQUIREMENTS)


def test_kept_kernels_run_without_numba(folder, command):
    words = ["train", "recognizer", "schedule.updates=2", "schedule.min_epochs=1", "--device", "cpu"]
    assert command(*words, "--output", "first")[0] == 0
    words += ["--output", "second"]
    check = f"import sys; from tnet.__main__ import main; print(main({words}), 'numba' in sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", check], env=environment, capture_output=True, text=True)
    assert done.stdout == "0 False\n", done.stderr


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_code_is_made_again(folder, anew, compiled_here, damage):
    plain_sum()
    (path,) = folder.rglob("_combine*")
    path.write_bytes(damage(path.read_bytes()))
    compiled_here.clear()
    for _ in range(2):
        anew()
        plain_sum()
        assert compiled_here == ["_combine"]


def test_code_for_another_processor_is_not_taken(anew, compiled_here, monkeypatch):
    plain_sum()
    anew()
    monkeypatch.setattr(code.processor, "FEATURES", code.processor.FEATURES + ",")
    plain_sum()
    assert compiled_here.count("_combine") == 2


def test_a_worker_compiles_what_it_can_find_by_name(anew, compiled_here, eager_workers):
    several_kernels()
    assert "_softmax" not in compiled_here and any(name.startswith("activate") for name in compiled_here)


def test_what_a_dying_worker_leaves_is_compiled_here(anew, compiled_here, eager_workers, monkeypatch):
    monkeypatch.setattr(workers, "_compiled_by_name", lambda *_: os._exit(1))
    several_kernels()
    assert "_softmax" in compiled_here
