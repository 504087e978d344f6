"""Copies between the host and a GPU, which are made long after they are asked for."""

import numpy as np
import pytest

from tests.devices import open_ops
from tests.host_gpu import memory


@pytest.mark.parametrize("shape", [(3,), (5, 3), (64, 8), (1 << 15, 8)])
def test_pinned_memory_may_change_right_after_it_is_written(cuda_ops, shape):
    staging, buffer = cuda_ops.staging(shape, np.float32), cuda_ops.zeros(shape, np.float32)
    staging[...] = 1
    cuda_ops.write(staging, buffer)
    staging[...] = 2
    assert (cuda_ops.read(buffer) == 1).all()


def test_so_may_an_array_that_is_too_large_for_the_pool():
    ops, length = open_ops("host"), 40 << 20
    staging, buffer = ops.staging((length,), np.float32), ops.zeros((length,))
    staging[-1] = 1
    ops.write(staging, buffer)
    staging[-1] = 2
    assert ops.read(buffer[-1:]) == 1


def test_a_fetch_gives_the_values_of_its_own_moment(ops):
    buffer, fetched = ops.zeros((5, 3)), []
    for value in range(3):
        ops.write(np.full((5, 3), value, np.float32), buffer)
        fetched.append(ops.fetch(buffer, like=np.zeros(1)))
    assert [finish().mean() for finish in fetched] == [0, 1, 2]


def test_writing_and_fetching_leave_the_gpu_running():
    ops = open_ops("host")
    buffer, stalls = ops.zeros((1 << 15, 8)), memory.stream.stalls
    ops.write(np.ones(buffer.shape, np.float32), buffer)
    finish = ops.fetch(buffer, like=np.zeros(1))
    ops.write(np.zeros(buffer.shape, np.float32), buffer)
    outputs = finish()
    assert outputs.all() and memory.is_pinned(outputs.ctypes.data) and memory.stream.stalls == stalls


def test_copies_that_wait_their_turn_hold_bounded_memory():
    ops = open_ops("host")
    buffer, before = ops.zeros((16 << 20,)), memory.pinned_bytes()
    for _ in range(6):
        ops.write(np.zeros(buffer.shape, np.float32), buffer)
    assert memory.pinned_bytes() - before <= 256 << 20
