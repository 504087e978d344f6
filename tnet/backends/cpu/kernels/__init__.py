"""Holds the CPU kernels, one file for each family of ops.

A public function implements the op of its name, which `backends/ops` documents. It returns the tasks that do
the work or, if it is written in NumPy, does the work itself.
"""
