"""Detects what the processor can do, as Numba sees it."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
WIDE = "+avx512f" in _FEATURES
HAS_BF16 = {"+avx512f", "+avx512vl", "+avx512bf16"} <= set(_FEATURES)
HAS_AMX = HAS_BF16 and {"+amx-tile", "+amx-bf16"} <= set(_FEATURES)
HAS_VNNI = "+avx512vnni" in _FEATURES or (not WIDE and "+avxvnni" in _FEATURES)
HAS_INT8 = ("+avx512bw" if WIDE else "+avx2") in _FEATURES
IS_AMD = "+sse4a" in _FEATURES  # which Intel never adopted
