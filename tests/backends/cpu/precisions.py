"""Marks for the precisions that only some processors have."""

import pytest

from tnet.backends.cpu.matmul import amx
from tnet.backends.cpu.ops import CpuOps

needs_bf16 = pytest.mark.skipif("bf16" not in CpuOps.precisions, reason="the processor has no bf16")
needs_amx = pytest.mark.skipif(not amx.is_granted(), reason="the processor has no matrix units")
BF16 = [pytest.param("bf16", marks=needs_bf16), pytest.param("amx", marks=needs_amx)]
