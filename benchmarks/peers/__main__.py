"""Run a peer as a whole command: `MODULE.FUNCTION ARGUMENT...`. It prints its seconds without the imports."""

import sys
import time
from pkgutil import resolve_name

job = resolve_name(f"benchmarks.peers.{sys.argv[1]}")
start = time.perf_counter()
job(*sys.argv[2:])
print(time.perf_counter() - start)
