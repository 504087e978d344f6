"""Back ends as fixtures. `host` runs the CUDA code without a GPU; `cuda` runs wherever there is one."""

import gc
import importlib
import logging
import os
import re
import signal
import sys

import numpy as np
import pytest

from tests.devices import open_ops
from tests.host_gpu import memory
from tests.runs import toy_recipe
from tnet.backends import count_gpus
from tnet.backends.arena import Arena

#: The stand-in for a GPU, MPI, and what is run by a POSIX shell.
collect_ignore = ["backends/cuda", "benchmarks", "scripts", "test_docs.py", "training/test_ranks.py"] * (
    sys.platform == "win32"
)


#: A parameter can stand for a mark: it names a device, or for `posix` a shell's pipe.
_IMPLIED = {"gpu": r"^cuda(-|$)", "posix": r"^host(-|$)|:/dev/|:\| |\w \|$"}


def _needs(item, mark):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    is_implied = any(re.search(_IMPLIED[mark], value, re.M) for value in parameters if isinstance(value, str))
    return is_implied or item.get_closest_marker(mark) is not None


def pytest_collection_modifyitems(config, items):
    """Tests that cannot run here are deselected, so that they do not hide the few that are skipped."""
    for mark, is_there in (("gpu", count_gpus()), ("posix", sys.platform != "win32")):
        if not is_there:
            config.hook.pytest_deselected(items=[item for item in items if _needs(item, mark)])
            items[:] = [item for item in items if not _needs(item, mark)]


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_ledger(tmp_path_factory):
    """The tests' outputs stay out of the user's ledger and cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path_factory.mktemp("local")))
        yield


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """What Numba and PyTorch leave in memory would otherwise be walked by every full collection."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def finished_launches():
    """A kernel's fault belongs to the test that launched it."""
    yield
    memory.stream.synchronize()


@pytest.fixture(params=["cpu", "host", "cuda"])
def ops(request):
    """Every back end, in true float32."""
    return open_ops(request.param)


@pytest.fixture(
    params=[f"{device}-{precision}" for device in ("host", "cuda") for precision in ("fp32", "tf32", "bf16")]
)
def cuda_ops(request):
    return open_ops(request.param)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def recipe(folder):
    return toy_recipe()


@pytest.fixture
def pause_after_every_step(monkeypatch):
    monkeypatch.setattr("tnet.training.loop.runner.SECONDS_BETWEEN_PAUSES", 0)


def _with_slashes(text):
    """Write the relative paths in a message from Windows as the other systems do."""
    path = r"(?<![\w:\\.-])[\w.-]+(\\(?![xu][\da-f]{2})[\w.-]+)+"
    return re.sub(path, lambda found: found[0].replace(os.sep, "/"), text) if os.sep != "/" else text


@pytest.fixture
def command(capsys):
    """Runs a command in this process, by default on the CPU, and gives (status, stdout, stderr)."""

    def run(name, *arguments):
        arguments = [str(argument) for argument in arguments]
        if name in ("train", "forward", "transcribe", "score", "align") and "--device" not in arguments:
            arguments += ["--device", "cpu"]
        status = importlib.import_module(f"tnet.cli.{name}").main(arguments)
        return status, *map(_with_slashes, capsys.readouterr())

    return run


@pytest.fixture
def refusal(command):
    """Runs a command that must fail, and gives its one message."""

    def run(name, *arguments):
        status, _, log = command(name, *arguments)
        assert status == 1, log
        assert log.count(f"tnet-{name}: error: ") == 1 and "epoch 1 |" not in log
        return log.partition(f"tnet-{name}: error: ")[2]

    return run


@pytest.fixture
def spoilt_scratch(monkeypatch):
    """Scratch space starts as NaN, as another plan may leave it."""
    take = Arena.take

    def spoilt(self, *arguments):
        count, buffer = len(self.taken), take(self, *arguments)
        if len(self.taken) > count and buffer.dtype.kind in "fu":
            self._ops.write(np.full(buffer.shape, np.nan, np.float32), buffer)
        return buffer

    monkeypatch.setattr(Arena, "take", spoilt)


@pytest.fixture(scope="session", autouse=True)
def same_log_on_any_run():
    """Whichever test comes first to a kernel would otherwise find a line about compiling in its log."""
    logging.getLogger("tnet.base.native.workers").setLevel(logging.WARNING)
