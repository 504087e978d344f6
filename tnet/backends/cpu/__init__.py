"""The CPU back end: NumPy, and BLAS for the products."""
