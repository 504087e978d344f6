"""Back ends as fixtures. `host` runs the CUDA code without a GPU; `cuda` runs wherever there is one."""

import gc
import importlib
import shutil
import signal
from functools import cache

import numpy as np
import pytest

import tnet.backends
from tests.host_gpu import host_gpu, memory
from tests.runs import toy_recipe
from tnet.backends.arena import Arena
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.cuda.ops import CudaOps


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_ledger(tmp_path_factory):
    """The tests' outputs stay out of the user's ledger."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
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


@cache
def open_ops(name):
    device, _, precision = name.partition("-")
    if device == "cpu":
        return CpuOps()
    if device == "host":
        if not shutil.which("g++"):
            pytest.fail("running the kernels on the host needs g++")
        return CudaOps(host_gpu(), precision or "fp32")
    if not tnet.backends.count_gpus():
        pytest.skip("no CUDA GPU")
    return tnet.backends.open_device("cuda", precision or "fp32")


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
def command(capsys):
    """Runs a command in this process, by default on the CPU, and gives (status, stdout, stderr)."""

    def run(name, *arguments):
        arguments = [str(argument) for argument in arguments]
        if name in ("train", "forward", "transcribe", "score", "align") and "--device" not in arguments:
            arguments += ["--device", "cpu"]
        status = importlib.import_module(f"tnet.cli.{name}").main(arguments)
        return status, *capsys.readouterr()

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
