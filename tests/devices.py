"""The back ends that tests run on, by name."""

import shutil
import sys
from functools import cache

import pytest

import tnet.backends
from tests.host_gpu import host_gpu
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.cuda.ops import CudaOps


@cache
def open_ops(name):
    device, _, precision = name.partition("-")
    if device == "cpu":
        return CpuOps()
    if device == "host":
        if sys.platform == "win32":
            pytest.skip("the stand-in for a GPU needs POSIX")
        if not shutil.which("g++"):
            pytest.fail("running the kernels on the host needs g++")
        return CudaOps(host_gpu(), precision or "fp32")
    if not tnet.backends.count_gpus():
        pytest.skip("no CUDA GPU")
    return tnet.backends.open_device("cuda", precision or "fp32")
