"""Detects what the processor can do, as Numba sees it."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
WIDE = "+avx512f" in _FEATURES
HAS_BF16 = {"+avx512f", "+avx512vl", "+avx512bf16"} <= set(_FEATURES)
HAS_AMX = HAS_BF16 and {"+amx-tile", "+amx-bf16"} <= set(_FEATURES)
