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


def integer_product(a, weights, out, keep=0.0):
    ops = CpuOps(precision="int8")
    ops.record(lambda: ops.matmul(a, ops.prepack(weights).T, out, keep))()
    return out


def check_integer_products(rows, inner, width):
    """Whole numbers that span all levels in each run lose nothing, even at both ends of the range."""
    random = np.random.default_rng(0)
    a = random.integers(-54, 201, (rows, inner)).astype(np.float32)
    weights = random.integers(-127, 128, (width, inner)).astype(np.float32)
    a[-1], weights[-1] = 200, 127
    a[:, ::128], a[:, 1::128], weights[:, ::128] = -54, 200, -127
    for keep in (0.0, 0.5):
        around = np.full((rows + 2, width + 2), 8, np.float32)
        out = integer_product(a, weights, around[1:-1, 1:-1], keep)
        np.testing.assert_array_equal(out, a.astype(float) @ weights.T + 8 * keep)
        out[...] = 8
        assert (around == 8).all()
