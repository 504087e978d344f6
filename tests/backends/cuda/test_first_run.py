"""What a real GPU and its libraries would hold against tnet, as far as the stand-ins can show it."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.backends.cuda.stubs import write_driver, write_library
from tests.devices import open_ops
from tests.helpers import ROOT, layer, make_network, toy_archive
from tests.host_gpu import cublas, cupy, graph_of, host_gpu
from tnet import TnetError
from tnet.backends.cuda import libraries
from tnet.backends.cuda.ops import CudaOps
from tnet.backends.cuda.scheduling.lanes import LANES
from tnet.formats.networks import write_network


def python(code, **variables):
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path} | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_cuda_12_driver_gets_cuda_12s_libraries(folder):
    """CUDA 13's NVRTC is installed for the tests, and NVIDIA's real search is asked."""
    library = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    write_library(Path(library))
    code = """
from cuda.pathfinder import load_nvidia_dynamic_lib
from tnet.backends.cuda.libraries import prefer_cuda_12
prefer_cuda_12(12)
print(load_nvidia_dynamic_lib("nvrtc").abs_path)"""
    assert python(code).strip().endswith(library)


@pytest.mark.parametrize(
    ("driver", "capabilities", "cuda"),
    [(13000, [61], 12), (13000, [90, 70], 12), (13000, [75], 13), (14000, [100], 13), (12040, [90], 12)],
)
def test_the_advice_names_the_cuda_that_suits_the_gpus(folder, driver, capabilities, cuda):
    write_driver(folder, driver, capabilities)
    Path("cupy.py").write_text("raise ImportError('invalid value for --gpu-architecture')")
    Path("cupy_cuda13x-14.0.dist-info").mkdir()
    advice = python(
        "from tnet.__main__ import main; main(['info', '--devices'])", LD_LIBRARY_PATH=str(folder)
    )
    assert advice.rstrip().endswith(f'pip install "cupy-cuda{cuda}x[ctk]"')
    assert ("pip uninstall -y cupy-cuda13x" in advice) == (cuda == 12)


def test_another_gpu_is_used_without_touching_the_first(monkeypatch):
    monkeypatch.setattr(cupy, "contexts", set())
    with ThreadPoolExecutor(1) as opening, ThreadPoolExecutor(1) as reading:  # each thread starts on GPU 0
        ops = opening.submit(lambda: CudaOps(host_gpu(2), "fp32")).result()
        reading.submit(lambda: ops.read(ops.zeros((3,)))).result()
    assert cupy.contexts == {2}


def test_a_graph_keeps_the_priorities_of_its_streams():
    ops = open_ops("host")
    x, y, z = (ops.zeros((2, 2)) for _ in range(3))

    def step():
        ops.copy(x, y)
        with ops.background():
            ops.copy(x, z)

    graph = graph_of(ops.record(step))
    assert graph.flags == 8  # CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
    assert [node.stream.priority for node in graph.nodes] == [-1, 0]


def test_a_collected_cublas_handle_is_used_again_and_not_destroyed():
    library = cublas.Library()
    for _ in range(3):
        CudaOps(host_gpu(library=library), "fp32")
        gc.collect()
    assert len(library._handles) == len(LANES)


def test_a_gpu_without_tf32_says_fp32(monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda _: {"name": b"T4", "major": 7})
    ops = CudaOps(host_gpu(), "tf32")
    assert (ops.description, ops.precisions) == ("cuda:0, T4 (fp32)", ("fp32",))
    with pytest.raises(TnetError, match="no bf16"):
        CudaOps(host_gpu(), "bf16")


@pytest.mark.parametrize(("place", "in_memory"), [("new/cache", False), ("file/cache", True)])
def test_cupy_keeps_kernels_in_memory_where_it_cannot_write(folder, monkeypatch, place, in_memory):
    Path("file").touch()
    monkeypatch.setattr(libraries, "os", SimpleNamespace(environ=(variables := {"CUPY_CACHE_DIR": place})))
    libraries.allow_for_no_cache()
    assert ("CUPY_CACHE_IN_MEMORY" in variables) == in_memory and Path(variables["CUPY_CACHE_DIR"]).is_dir()


def test_running_and_scoring_on_a_gpu_need_no_numba_or_scipy(folder, command):
    write_network(make_network(4, [layer("linear", units=3), "softmax"]), Path("net.h5"))
    toy_archive("in.h5")
    code = """
import sys
import tnet.backends
from tests.host_gpu import host_gpu
from tnet.__main__ import main
from tnet.backends.cuda.scheduling.lanes import LANES
from tnet.backends.cuda.ops import CudaOps
tnet.backends._open_gpu = lambda index, precision: CudaOps(host_gpu(), precision)
for words in ("forward net.h5 in.h5 gpu.ctm", "score net.h5 in.h5"):
    assert main([*words.split(), "--device", "cuda", "--penalty", "1"]) == 0
assert not {"numba", "scipy"} & set(sys.modules)"""
    command("forward", "net.h5", "in.h5", "cpu.ctm", "--penalty", 1)  # which compiles the decoder
    assert python(code) == command("score", "net.h5", "in.h5", "--penalty", 1)[1]
    assert Path("gpu.ctm").read_text() == Path("cpu.ctm").read_text()
