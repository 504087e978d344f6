"""The commands: each parses its flags, makes one call of `api`, and prints."""

import atexit
import gc

from tnet.base.exit_message import spare_tracebacks

spare_tracebacks()  # here, since a command's own imports take long enough to be interrupted
gc.set_threshold(*gc.get_threshold()[:2], 100)  # or the imports set off full collections that find nothing
atexit.register(gc.freeze)  # or Python spends half a second collecting Numba's objects before it ends
