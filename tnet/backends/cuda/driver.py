"""Binds the calls to NVIDIA's driver that CuPy does not offer. Values and prototypes are those of cuda.h."""

from ctypes import byref, c_int, c_uint, c_ulonglong, c_void_p
from typing import Any

_USE_NODE_PRIORITY = 8


class Driver:
    """Calls the driver's library, and raises on an error."""

    def __init__(self, library: Any) -> None:
        self._library = library

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def has_context(self, index: int) -> bool:
        """Tell whether this process uses that GPU already."""
        device, active = c_int(), c_int()
        self._call("cuDeviceGet", byref(device), index)
        self._call("cuDevicePrimaryCtxGetState", device, byref(c_uint()), byref(active))
        return bool(active.value)

    def instantiate(self, graph: int) -> int:
        """Make a graph ready to launch. Its kernels keep the priorities of the streams that captured them."""
        ready = c_void_p()
        self._call(
            "cuGraphInstantiateWithFlags", byref(ready), c_void_p(graph), c_ulonglong(_USE_NODE_PRIORITY)
        )
        return ready.value or 0
