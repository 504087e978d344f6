"""The commands: each parses its flags, makes one call of `api`, and prints."""

import atexit
import gc
import os

from tnet.base.exit_message import spare_tracebacks

# NumPy's products are small here. BLAS's threads would spin between them, on cores that other work needs.
os.environ.setdefault("OPENBLAS_DEFAULT_NUM_THREADS", "1")
spare_tracebacks()  # here, since a command's own imports take long enough to be interrupted
gc.set_threshold(*gc.get_threshold()[:2], 100)  # or the imports set off full collections that find nothing
atexit.register(gc.freeze)  # or Python spends half a second collecting objects before it ends
