"""A card played by the host: the real kernels, built by g++, behind stand-ins for CuPy and cuBLAS."""

from tests.host_card import cublas, cupy
from tnet.backends.cuda.card import Card


def host_card():
    return Card(cupy, cublas.Library(), 0)
