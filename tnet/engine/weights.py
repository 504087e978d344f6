"""Keeps a network's parameters on a device. Plans of any batch shape share them."""

from collections.abc import Collection, Iterable

from tnet.backends.ops import Ops
from tnet.components.base import Buffers, Parameter
from tnet.components.network import Network


class Weights:
    """Holds the device buffers of each parameter, and copies values between them and the host."""

    def __init__(self, ops: Ops, network: Network) -> None:
        self.ops, self.layers = ops, network.layers
        self.buffers: dict[Parameter, Buffers] = {}
        for parameter in network.parameters():
            shape = parameter.value.shape
            # On the CPU there is one copy of the weights, not two.
            value = (
                ops.constant(parameter.value)
                if ops.shares_host_memory
                else ops.zeros(shape, ops.master_dtype)
            )
            narrower = ops.dtype != ops.master_dtype and parameter.in_products
            self.buffers[parameter] = Buffers(value, ops.zeros(shape) if narrower else value)
        self.push()

    @classmethod
    def frozen(cls, ops: Ops, network: Network, but: Collection[Parameter] = ()) -> "Weights":
        """Return weights for inference, which the device may prepack.

        Neither they nor the network's may change from now on, except for the parameters in `but`.
        """
        weights, room = cls(ops, network), ops.most_prepacked
        for parameter, buffers in weights.buffers.items():
            if parameter not in but and parameter.value.nbytes <= room:
                buffers.operand, room = ops.prepack(buffers.operand), room - parameter.value.nbytes
        return weights

    def push(self, changed: Iterable[Parameter] | None = None) -> None:
        """Make the device hold the host's values, by default of all parameters."""
        for parameter in self.buffers if changed is None else changed:
            buffers = self.buffers[parameter]
            if buffers.value is not parameter.value:
                self.ops.write(parameter.value, buffers.value)
            if buffers.operand is not buffers.value:
                self.ops.write(parameter.value, buffers.operand)

    def pull(self) -> None:
        """Make the host hold the device's values."""
        for parameter, buffers in self.buffers.items():
            if buffers.value is not parameter.value:
                parameter.value[...] = self.ops.read(buffers.value)
