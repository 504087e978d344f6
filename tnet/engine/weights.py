"""A network's parameters on a device. Plans of any batch shape share them."""

from tnet.backends.ops import Ops
from tnet.components.base import Buffers, Parameter
from tnet.network import Network


class Weights:
    def __init__(self, ops: Ops, network: Network) -> None:
        self.ops = ops
        self.buffers: dict[Parameter, Buffers] = {}
        for parameter in network.parameters():
            value = ops.zeros(parameter.value.shape, ops.master_dtype)
            operand = value if ops.dtype == ops.master_dtype else ops.zeros(parameter.value.shape)
            self.buffers[parameter] = Buffers(value, operand)
        self.push()

    def push(self) -> None:
        """Make the device hold the host's values."""
        for parameter, buffers in self.buffers.items():
            self.ops.write(parameter.value, buffers.value)
            if buffers.operand is not buffers.value:
                self.ops.write(parameter.value, buffers.operand)

    def pull(self) -> None:
        """Make the host hold the device's values."""
        for parameter, buffers in self.buffers.items():
            parameter.value[...] = self.ops.read(buffers.value)
