"""Sparing work on large arrays the cost of fresh pages."""

import numpy as np

#: About the largest array whose memory glibc will keep for the next. Streams hand on smaller ones.
REUSED_BYTES = 31 << 20


def reuse_freed_memory() -> None:
    """Once glibc has freed a block, it keeps smaller ones, where it would return them to the system."""
    np.empty(REUSED_BYTES, np.uint8)
