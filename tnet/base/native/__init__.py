"""Runs Python loops as machine code, for the CPU back end, the filterbanks and the decoders.

Numba compiles a kernel when it is first needed, and the code is kept in a file. From then on llvmlite alone
loads it, because importing Numba would take longer than a short job does. So the modules that hold kernels
only declare them, and import Numba at most inside a function that emits instructions.

- `declaring.py` has the decorators, and `intrinsics.py`, `simd.py` and `lanes.py` what kernels may call.
- `code.py` gives the address of a kernel. It asks `store.py`, and else has the missing ones compiled.
- `compiler.py`, `extensions.py` and `linking.py` are the part that imports Numba.
"""
