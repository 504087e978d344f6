"""Reductions at extreme shapes, and indices beyond 32 bits."""

import numpy as np
import pytest

from tests.devices import open_ops
from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import over_sums
from tnet.backends.geometry import Pooling, Windowing


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("shape", [(100_003, 3), (3, 100_003), (1, 1), (257, 509), (4104, 5)], ids=str)
def test_sums_keep_the_precision_of_their_type(ops, shape, dtype, tolerance):
    a, b = np.random.default_rng(0).random((2, *shape)).astype(dtype)
    x, times = ops.constant(a), ops.constant(b)
    for axis, op in enumerate((ops.column_sums, ops.row_sums)):
        out = ops.zeros((shape[1 - axis],), dtype)
        ops.record(lambda op=op, out=out: (op(x, out), op(x, out, 0.1, x, 0.7), op(x, out, 1, times, 0.3)))()
        expected = (0.1 * a.astype(float) + 0.7 * a.astype(float) ** 2 + 0.3 * a.astype(float) * b).sum(axis)
        np.testing.assert_allclose(ops.read(out), expected, rtol=tolerance)


@pytest.mark.parametrize(("out", "times"), [((4,), None), ((3,), (3, 4)), ((1, 3), None)])
def test_mismatched_sizes_are_refused(ops, out, times):
    for op, x in ((ops.column_sums, (4, 3)), (ops.row_sums, (3, 5))):
        with pytest.raises(ValueError, match="cannot sum"):
            ops.record(lambda op=op, x=x: op(ops.zeros(x), ops.zeros(out), times=times and ops.zeros(times)))


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("power", range(5, 21))
def test_every_large_shape_fills_the_gpu_with_whole_warps_on_contiguous_memory(power, by_rows):
    geometry = over_sums((1 << power, 1 << 25 - power), by_rows)
    assert np.prod(geometry.grid) >= 1024 and np.prod(geometry.block) == 256 and geometry.block[0] >= 8


@pytest.mark.parametrize("device", ["host", "cuda"])
def test_elements_more_than_two_to_the_31_apart(device):
    """The host maps only the pages that are touched."""
    ops, pitch = open_ops(f"{device}-bf16"), (1 << 30) + 8
    x = DeviceArray.over(ops.zeros((3 * pitch,)).memory).reshape((3, pitch))[:, :4]
    ops.write(np.float32([[1, 2, 3, 4], [5, 6, 7, 8], [-9, 10, 11, 12]]), x)
    columns, rows, pooled = ops.zeros((4,), np.float32), ops.zeros((3,), np.float32), ops.zeros((3, 2))

    def work():
        ops.activate("relu", x, None, x)
        ops.column_sums(x, columns)
        ops.row_sums(x, rows)
        ops.pool(x, Pooling(Windowing((1, 1, 4), (1, 1, 2), (1, 1, 2))), None, pooled)

    ops.record(work)()
    assert [ops.read(each).tolist() for each in (columns, rows, pooled)] == [
        [6, 18, 21, 24],
        [10, 26, 33],
        [[2, 4], [6, 8], [10, 12]],
    ]


@pytest.mark.gpu
def test_a_cuda_gpu_works_through_more_than_two_to_the_31_elements():
    ops, rows = open_ops("cuda-bf16"), (1 << 26) + 1
    x, ones, sums = ops.zeros((rows, 32)), ops.constant(np.ones(32, np.float32)), ops.zeros((32,), np.float64)
    ops.record(lambda: (ops.activate("identity", x, ones, x), ops.column_sums(x, sums)))()
    assert (ops.read(sums) == rows).all()
