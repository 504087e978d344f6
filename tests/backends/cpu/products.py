"""Checks the CPU's matrix products."""

from itertools import product

import numpy as np

from tnet.backends.cpu.ops import CpuOps

SHARING = ((1, False), (3, False), (3, True))  # threads, and whether the right operand is packed ahead


def in_frame(values):
    """A view with NaN all around, which would show if it were read and vanish if it were written."""
    frame = np.full(np.add(values.shape, 2), np.nan, np.float32)
    frame[1:-1, 1:-1] = values
    return frame[1:-1, 1:-1]


def check_products(rows, inner, columns, precision="fp32"):
    random = np.random.default_rng(0)
    a, b, old = (
        random.integers(-3, 4, shape) for shape in ((rows, inner), (inner, columns), (rows, columns))
    )
    for flip_a, flip_b, keep, (count, prepacked) in product((False, True), (False, True), (0, 0.5), SHARING):
        left, right = (
            in_frame(each.T).T if flip else in_frame(each) for each, flip in ((a, flip_a), (b, flip_b))
        )
        ops, out = CpuOps(count, precision), in_frame(old if keep else old * np.nan)
        right = ops.prepack(right) if prepacked else right
        ops.record(lambda: ops.matmul(left, right, out, keep))()  # noqa: B023
        np.testing.assert_array_equal(out.base, in_frame(a @ b + keep * old).base)
