"""Sparing work on large arrays the cost of fresh pages."""

from functools import cache

import numpy as np

#: About the largest array whose memory glibc will keep for the next. Streams hand on smaller ones.
REUSED_BYTES = 31 << 20


@cache  # the effect lasts as long as the process
def reuse_freed_memory() -> None:
    """Make glibc keep freed blocks for reuse. It does so for those smaller than one that it has freed."""
    np.empty(REUSED_BYTES, np.uint8)
