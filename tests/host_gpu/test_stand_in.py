"""The stand-in shows the faults that a GPU would show only now and then."""

import numpy as np
import pytest

from tests.host_gpu import cupy, memory

pytestmark = pytest.mark.posix

KERNELS = """
extern "C" __global__ void in_order(int* out) { out[1 + out[0]++] = blockIdx.x * 32 + threadIdx.x; }

extern "C" __global__ void unwritten(float* out) {
  __shared__ float shared[32];
  if (blockIdx.x != 0) shared[threadIdx.x] = 1;
  __syncthreads();
  out[blockIdx.x * 32 + threadIdx.x] = shared[threadIdx.x];
}
"""


def run(name, dtype):
    out = cupy.zeros((257,), dtype)
    cupy.RawModule(KERNELS).get_function(name)((8, 1), (32, 1), (np.int64(out.data.ptr),))
    return out.get()


def test_blocks_and_lanes_run_in_no_fixed_order():
    blocks, lanes = np.divmod(run("in_order", np.int32)[1:].reshape(8, 32), 32)
    for order in (blocks[:, 0], lanes[0]):
        assert (np.diff(order) > 0).any() and (np.diff(order) < 0).any()


def test_shared_memory_holds_nothing_of_an_earlier_block():
    for _ in range(2):
        out = run("unwritten", np.float32)
        assert np.isnan(out[:32]).all() and (out[32:256] == 1).all()


def test_a_copy_from_pinned_memory_reads_its_source_late():
    source, out = np.frombuffer(cupy.cuda.alloc_pinned_memory(4), np.int32), cupy.zeros((1,), np.int32)
    cupy.cuda.runtime.memcpyAsync(
        out.data.ptr, source.ctypes.data, 4, cupy.cuda.runtime.memcpyHostToDevice, 0
    )
    source[0] = 7
    assert out.get() == 7


def test_memory_runs_out(monkeypatch):
    monkeypatch.setattr(memory.device, "total", memory.device.used + (1 << 20))
    cupy.zeros((1 << 20,), np.uint8)  # which is free again at once
    with pytest.raises(MemoryError):
        cupy.zeros((1 << 30,), np.uint8)
