"""The old programs count on one output for each frame."""

from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.components.timing import Timing


def check_frame_rate(network: Network, source: str, remedy: str = "train it with a recipe") -> None:
    """Refuse a network that subsamples or pools its frames."""
    for name, layer in zip(network.names, network.layers, strict=True):
        if Timing.of([layer]).thins:
            raise TnetError(
                f"{source}: layer '{name}' leaves fewer outputs than frames, which this program does not "
                f"allow for; {remedy}"
            )
