import pytest

from tests.backends.cpu.precisions import BF16
from tnet.backends.cpu.matmul import amx


@pytest.fixture(params=["fp32", *BF16])
def precision(request, monkeypatch):
    """bf16 comes twice: in vectors, and on the matrix units."""
    monkeypatch.setattr(amx, "is_granted", lambda: request.param == "amx")
    return request.param.replace("amx", "bf16")
