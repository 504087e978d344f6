"""Tells which processor the kernels are made for. Numba's two variables can name a lesser one."""

import os
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm


def _features() -> str:
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        return "" if NAME == "generic" else str(llvm.get_host_cpu_features().flatten())
    return ""


llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
NAME = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", _features())
TRIPLE = llvm.get_process_triple()

_HAS = set(FEATURES.split(","))
WIDE = "+avx512f" in _HAS
HAS_BF16 = {"+avx512f", "+avx512vl", "+avx512bf16"} <= _HAS
HAS_AMX = HAS_BF16 and {"+amx-tile", "+amx-bf16"} <= _HAS
HAS_VNNI = "+avx512vnni" in _HAS or (not WIDE and "+avxvnni" in _HAS)
HAS_INT8 = ("+avx512bw" if WIDE else "+avx2") in _HAS
IS_AMD = "+sse4a" in _HAS  # which Intel never adopted


def target_machine() -> Any:
    """Make LLVM's description of this processor, for code that is loaded into the running program."""
    relocation = "static" if TRIPLE.startswith("x86") else "default"
    return llvm.Target.from_triple(TRIPLE).create_target_machine(NAME, FEATURES, 3, relocation, jit=True)
