"""A GPU played by the host: the real kernels, built by g++, behind stand-ins for CuPy and cuBLAS.

They check every index, barriers, cuBLAS's alignment and the rules of capture, and trap undefined behaviour.
Blocks, warps and lanes run in shuffled orders, and a graph's nodes in two opposite orders that its edges
allow. Shared memory starts as NaN, device memory has a limit, and launches and copies from pinned memory are
done only when the host waits for them. Every launch checks its arguments' types.
"""

from unittest.mock import patch

from tests.host_gpu import cublas, cupy, driver, memory
from tnet.backends.cuda.gpu import Gpu


def host_gpu(index=0, library=None):
    return Gpu(cupy, library or cublas.Library(), driver, index)


def graph_of(program):
    """The graph that a recorded program launches. It is not run."""
    launched = []
    with patch.object(cupy.Graph, "launch", lambda graph: launched.append(graph)):
        program()
        memory.stream.synchronize()
    return launched[0]
