"""Implements `Ops` on the CPU, with kernels that Numba compiles and threads that run them."""

from tnet.backends.cpu.versions import check_compilers

check_compilers()
