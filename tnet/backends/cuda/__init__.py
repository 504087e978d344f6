"""Implements `Ops` on NVIDIA GPUs: CuPy runs the kernels in `kernels/`, and cuBLAS the products."""
