"""NVRTC, the compiler that CuPy uses, builds every kernel for the oldest and a recent architecture."""

import ctypes
import re
from itertools import product
from unittest.mock import patch

import pytest
from cuda.pathfinder import load_nvidia_dynamic_lib

from tests.helpers import ROOT
from tests.host_gpu import cupy, host_gpu
from tnet.backends.cuda.launchers.images import window_constants
from tnet.backends.cuda.ops import CudaOps
from tnet.backends.cuda.sources import source
from tnet.backends.geometry import Pooling, Windowing
from tnet.training import self_test

FILES = sorted(path.stem for path in (ROOT / "tnet/backends/cuda/kernels").glob("*.cu"))
FLOATS = ("float", "bfloat16")
WINDOWS = window_constants(Pooling(Windowing((5, 7, 3), (2, 3, 3), (3, 2, 1), (2, 1, 0)), rectified=True))
#: What CuPy 14 adds to the architecture when it compiles a `RawModule`.
CUPY_OPTIONS = (b"--std=c++17", b"-ftz=true", b"--device-as-default-execution-space")
TYPES = {
    "copy": [
        *product(FLOATS, FLOATS),
        *((each, each) for each in ("double", "int", "Index")),
        ("int", "float"),
    ],
    "sums": [*product(FLOATS, ("float", "double")), *product(["double"], ("float", "double"))],
}


def compiled(code, architecture, *options):
    """NVRTC's complaints, warnings included, and the PTX."""
    nvrtc, program = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path), ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"kernels.cu", 0, None, None) == 0
    words = [f"--gpu-architecture={architecture}".encode(), *CUPY_OPTIONS, *options]
    status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))

    def result(kind):
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
        getattr(nvrtc, f"nvrtcGet{kind}")(program, text := ctypes.create_string_buffer(size.value + 1))
        return text.value.decode()

    log, ptx = result("ProgramLog"), "" if status else result("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return log or (f"status {status}" if status else ""), ptx


def compile_log(code, architecture):
    return compiled(code, architecture)[0]


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile_cleanly(file, architecture):
    """Each pair of types is built for the older of the two that can run it. No code asks which that is."""
    for types in TYPES.get(file, product(FLOATS, FLOATS)):
        code = source(file, *types, WINDOWS if file in ("patches", "pooling") else "")
        assert "__CUDA_ARCH" not in code
        if ("bfloat16" in types) == (architecture == "sm_90"):
            assert compile_log(code, architecture) == "", types


def test_the_fused_kernels_of_a_conformer_compile_cleanly():
    with patch.object(cupy, "RawModule", wraps=cupy.RawModule) as made:
        self_test.figures(self_test.families()["encoders"], CudaOps(host_gpu(), "bf16"))
    fused = [call.kwargs["code"] for call in made.call_args_list if "namespace" in call.kwargs["code"]]
    assert fused and [compile_log(code, "sm_90") for code in fused] == [""] * len(fused)


def test_a_broken_kernel_is_noticed():
    assert "undefined" in compile_log("__global__ void broken() { missing(); }", "sm_75")


def test_a_function_without_an_execution_space_is_for_the_device_as_under_cupy():
    assert compile_log("int one() { return 1; } __global__ void use(int* x) { *x = one(); }", "sm_75") == ""


@pytest.mark.parametrize("second", FLOATS)
@pytest.mark.parametrize(
    "kernel",
    [
        "update.update_jobs",
        "activations.activate",
        "softmax.softmax",
        "objectives.cross_entropy",
        "frames.gather",
        "patches.unfold",
    ],
)
def test_kernels_bound_by_memory_move_16_bytes_and_do_not_spill(kernel, second):
    file, name = kernel.split(".")
    deep = window_constants(Pooling(Windowing((7, 12, 64), (3, 3, 64), (1, 1, 1))))
    code = source(file, "float", second, deep if file == "patches" else "")
    log, ptx = compiled(code, "sm_90", b"--ptxas-options=-v", b"--no-cache")
    body = ptx.partition(f".entry {name}(")[2].partition(".entry")[0]
    assert re.search(r"\bld\S*\.v4\.\w32", body) and re.search(r"\bst\S*\.v4\.\w32", body)
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}
