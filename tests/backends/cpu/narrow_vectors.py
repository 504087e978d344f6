"""Run in a process that knows no AVX-512. It checks products, and prints a tile's loop for ARM."""

import re

import llvmlite.binding as llvm
import numpy as np

from tests.backends.cpu.products import check_integer_products, check_products
from tnet.backends.cpu.matmul.tiles import multiply_tile
from tnet.base.native.compiler import optimized
from tnet.base.native.simd import WIDTH


def tile(first, second, left, down, across, words, out, stride, rows, columns):
    keep, patches = np.float32(1), ((left, down, words),)
    multiply_tile((first, second), left, down, across, words, keep, out, stride, rows, columns, patches)


def for_arm(code):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine("neoverse-n1", opt=3)
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_assembly(module)


if __name__ == "__main__":
    assert WIDTH == 16
    for shape in ((5, 1, 33), (97, 259, 7), (55, 30, 531)):
        check_products(*shape)
    check_integer_products(101, 512, 384)
    blocks = re.split(r"\n\.LBB\w+:", for_arm(str(optimized("tile", tile, (int,) * 8))))
    loop = max(blocks, key=lambda block: block.count("fmla"))
    print(loop[: loop.index("b.")])
