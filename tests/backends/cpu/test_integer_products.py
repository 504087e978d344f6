"""Products by frozen weights in 8-bit integers."""

import numpy as np
import pytest

from tests.backends.cpu.products import check_integer_products, integer_product
from tnet.backends.cpu.ops import is_faster

pytestmark = pytest.mark.skipif(not is_faster("int8"), reason="the processor has no integer products")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def multiplied(a, weights):
    return integer_product(a, weights, np.zeros((len(a), len(weights)), np.float32))


@pytest.mark.parametrize("shape", [(1, 384, 384), (7, 640, 512), (199, 512, 384)], ids=str)
def test_they_are_exact_where_rounding_loses_nothing(shape):
    check_integer_products(*shape)


def test_a_huge_channel_coarsens_only_its_own_run():
    a, weights = normal(20, 1024), normal(384, 1024)
    a[:, 5], weights[:, :128] = 1000, 0
    wanted = a @ weights.T
    assert 1e-3 < np.std(multiplied(a, weights) - wanted) / wanted.std() < 0.01


def test_a_row_does_not_depend_on_the_others():
    a, weights = normal(9, 384), normal(384, 384)
    a[0], a[1], a[2, 3], a[3, 3], a[4, 3] = 0, 1e6, np.nan, -np.nan, np.inf
    out = multiplied(a, weights)
    assert not out[0].any() and not np.isfinite(out[2:5]).any()
    np.testing.assert_array_equal(out[5:], multiplied(a[5:], weights))


@pytest.mark.parametrize(("inner", "width"), [(256, 384), (384, 96), (400, 384)])
def test_small_and_uneven_matrices_stay_in_float32(inner, width):
    a, weights = normal(3, inner), normal(width, inner)
    np.testing.assert_allclose(multiplied(a, weights), a @ weights.T, atol=1e-4)
