"""The CPU back end: kernels compiled by Numba and shared among threads, and NumPy for the rarer ops."""
