"""The old programs keep a network's front end in a file of its own, the feature transform."""

from tnet.base.errors import TnetError, located
from tnet.components.network import Network


def joined(transform: Network, transform_name: str, network: Network, name: str) -> Network:
    """Put a transform before a network. If the network has that front end already, say how to take it off."""
    with located(f"{transform_name} followed by {name}"):
        if transform.input_width == network.input_width != transform.output_width:
            layers = zip(network.names, network.layers, strict=True)
            for first, layer in layers:
                if layer.input_width == transform.output_width and layer.rate_factor:
                    raise TnetError(
                        f"the network has a front end of its own, and takes {network.input_width} values; "
                        f"leave out the transform, or take the front end off with tnet-convert --from {first}"
                    )
        return network.after(transform)
