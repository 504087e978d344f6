"""Implements each family of ops by launching the kernels in `kernels/`, or cuBLAS."""
