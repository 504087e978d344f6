"""The CPU back end's own products."""

import os
import platform
import re
import shutil
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from tests.backends.cpu.precisions import BF16, needs_amx
from tests.backends.cpu.products import check_products
from tests.helpers import ROOT
from tnet import TnetError
from tnet.backends import open_device
from tnet.backends.cpu.ops import CpuOps


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 515, 1), (5, 1, 33), (97, 259, 7), (55, 30, 831), (2, 9001, 17)], ids=str
)
def test_products_are_exact_on_whole_numbers_and_stay_within_their_views(shape, precision):
    check_products(*shape, precision)


def test_rows_that_lie_a_whole_page_apart():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 150, 1024)).astype(np.float32)
    ops, out = CpuOps(), np.zeros((150, 150), np.float32)
    ops.record(lambda: ops.matmul(a[:, :-3], b[:, :-3].T, out))()
    np.testing.assert_array_equal(out, a[:, :-3] @ b[:, :-3].T)


@pytest.mark.parametrize("inner", [1, 34, 35, 64, 65])
def test_what_an_earlier_product_packed_does_not_reach_a_later_one(precision, inner):
    ops, spoilt = CpuOps(1, precision), np.full((512, 512), np.nan, np.float32)
    ones, out = np.ones((40, inner), np.float32), np.zeros((512, 512), np.float32)
    lying = (ones, np.asfortranarray(ones))
    for a, b, prepacked in product(lying, lying, (False, True)):
        right = ops.prepack(b.T, lambda shape: np.full(shape, np.nan, np.float32)) if prepacked else b.T
        products = [(spoilt, spoilt, out), (spoilt.T, spoilt, out), (a, right, out[:40, :40])]
        ops.record(lambda: [ops.matmul(*each) for each in products])()  # noqa: B023
        np.testing.assert_array_equal(out[:40, :40], inner)


@needs_amx
def test_bf16_stays_off_the_matrix_units_if_the_system_denies_them():
    """Linux does so while a thread has a stack for signals that is too small for their registers."""
    check = (
        "import ctypes as c; from tnet.backends.cpu.matmul import amx; room = c.create_string_buffer(8192);"
    )
    check += "assert not c.CDLL(None).sigaltstack((c.c_long * 3)(c.addressof(room), 0, 8192), None);"
    check += "print(amx.is_granted()); from tests.backends.cpu.products import check_products;"
    check += "check_products(5, 40, 33, 'bf16')"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True) == "False\n"


@pytest.mark.parametrize("precision", BF16, indirect=True)
@pytest.mark.parametrize("flip", [False, True])
def test_bf16_rounds_each_operand_to_nearest_even_and_sums_in_fp32(flip, precision):
    a, b = np.random.default_rng(0).standard_normal((2, 45, 45), np.float32)
    a[0, :2], a[1, 7] = [1 + 2**-8, 1 + 3 * 2**-8], np.nan
    a, b = (a.T, b.T) if flip else (a, b)
    ops, out = CpuOps(precision=precision), np.zeros((45, 45), np.float32)
    ops.record(lambda: ops.matmul(a, b, out))()
    bits = [each.view(np.uint32) for each in (a, b)]
    left, right = (((each + 0x7FFF + (each >> 16 & 1)) >> 16 << 16).view(np.float32) for each in bits)
    np.testing.assert_allclose(out, left.astype(float) @ right, atol=2e-5)


def test_bf16_is_refused_where_the_processor_lacks_it_and_is_never_the_default(monkeypatch):
    assert open_device("cpu", "tf32").description == "cpu (fp32)"
    monkeypatch.setattr(CpuOps, "precisions", ("fp32",))
    with pytest.raises(TnetError, match=r"no bf16 instructions .*; use --precision fp32"):
        open_device("cpu", "bf16")


def test_weights_that_are_steady_for_a_step_are_packed_anew_in_the_next():
    ops, x, out = CpuOps(), np.eye(3, dtype=np.float32), np.zeros((2, 3, 3), np.float32)
    weights = np.zeros((3, 3), np.float32)
    prepacked = ops.prepack(weights, ops.zeros)
    step = ops.record(lambda: (ops.matmul(x, prepacked, out[0]), ops.matmul(x, prepacked.mT, out[1])))
    for start in (0, 5):
        weights[:] = np.arange(start, start + 9).reshape(3, 3)
        step()
        np.testing.assert_array_equal(out, [weights, weights.T])


def test_a_long_sum_is_shared_out_and_joined():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 9001, 19)).astype(np.float32)
    ops, out = CpuOps(3), np.full((19, 19), 4, np.float32)
    ops.record(lambda: ops.matmul(a.T, b, out, 0.5))()
    np.testing.assert_array_equal(out, a.T @ b + 2)


@pytest.mark.posix
def test_the_widest_tiles_run_where_no_cache_can_be_written(folder):
    """Files stand where the folders would be, which stops even root. LLVM splits the wide vectors up."""
    shutil.copytree(ROOT / "tnet", folder / "tnet", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("home", "tnet/base/native/__pycache__"):
        (folder / blocked).touch()
    for sizes in (folder / "tnet/backends/cpu/matmul/tiles.py", folder / "tnet/base/native/simd.py"):
        sizes.write_text(sizes.read_text().replace(" if WIDE else ", " if True else "))
    check = (
        "from tnet.backends.cpu.matmul import tiles;"
        "from tests.backends.cpu import test_cpu_products as products;"
        "products.check_products(55, 261, 45); print(tiles.WIDTH)"
    )
    environment = {"HOME": str(folder / "home"), "PYTHONPATH": f"{folder}:{ROOT}"}
    result = subprocess.run([sys.executable, "-c", check], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("32\n", "")
    assert not list(folder.rglob("_multiply*"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it limits an x86 processor")
def test_narrow_vectors_multiply_exactly_and_fill_an_arm_processor_s_registers():
    narrow = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-m", "tests.backends.cpu.narrow_vectors"]
    loop = subprocess.check_output(command, cwd=ROOT, env=narrow, text=True)
    assert len(re.findall(r"fmla\s+v\d+\.4s", loop)) == 6 * 16 // 4
    assert "[sp" not in loop and len(loop.splitlines()) < 45  # nothing spills, and no load is masked
