"""The CUDA back end: kernels in `kernels/` run through CuPy, and cuBLAS for the products."""
