"""The calls that `import tnet` offers."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.engine.weights import Weights
from tnet.errors import TnetError
from tnet.formats.networks import read_network, write_network
from tnet.inference import Forwarder
from tnet.network import Network
from tnet.training.recipe import load_recipe
from tnet.training.trainer import run_recipe


class Model:
    """A network ready to run, as `load` and `train` return it. Use it from one thread at a time."""

    def __init__(self, network: Network, device: str, precision: str) -> None:
        self._network, self._device, self._precision = network, device, precision
        self._devices: dict[str, Ops] = {}
        self._forwarders: dict[tuple[str, str | None], Forwarder] = {}

    @property
    def input_width(self) -> int:
        return self._network.input_width

    @property
    def output_width(self) -> int:
        return self._network.output_width

    @property
    def layer_names(self) -> list[str]:
        return self._network.names

    @property
    def classes(self) -> list[str] | None:
        """The name of each output, if known."""
        return self._network.classes

    @property
    def priors(self) -> NDArray[np.float64] | None:
        """Each class's share of the training frames, if known."""
        return self._network.priors

    def save(self, path: str | PathLike[str], *, format: str | None = None) -> None:
        """Write the network in `format` (`tnet` or `hdf5`), by default the one that the suffix names."""
        write_network(self._network, Path(path), format)

    def forward(self, features: Any, *, layer: str | None = None) -> Any:
        """Run one utterance of shape (frames, input_width), up to `layer` if that is given.

        NumPy in gives NumPy out. A CuPy array is worked on its own card, and gives a CuPy array.
        """
        on_card = hasattr(features, "__cuda_array_interface__")
        features = features if on_card else np.asarray(features)
        if features.ndim != 2 or features.dtype.kind not in "fiu":
            raise TnetError(
                f"the features are {features.dtype} of shape {features.shape}; "
                f"give numbers of shape (frames, {self.input_width})"
            )
        self._network.check_input(features.shape[1])
        finite = np.isfinite(features).all(axis=1)
        if not finite.all():
            raise TnetError(f"frame {int(finite.argmin())} holds NaN or infinity; correct the features")
        device = f"cuda:{features.device.id}" if on_card else self._device
        if device not in self._devices:
            self._devices[device] = open_device(device, self._precision)
        if (device, layer) not in self._forwarders:
            network = (self._network if layer is None else self._network.up_to(layer)).for_inference()
            self._forwarders[device, layer] = Forwarder(network, Weights(self._devices[device], network))
        return self._forwarders[device, layer](features, np.array([0, len(features)]))


def load(path: str | PathLike[str], *, device: str = "auto", precision: str = "fp32") -> Model:
    """Read a network in any format. The device is opened when it is first needed."""
    return Model(read_network(Path(path)), device, precision)


def train(
    recipe: str | PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    output: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "tf32",
) -> Model:
    """Do what `tnet-train` does, and return the best network.

    `recipe` is a YAML file, a bundled recipe's name, or a dictionary; `overrides` are `KEY=VALUE` strings.
    """
    folder = None if output is None else Path(output)
    network = run_recipe(load_recipe(recipe, overrides), folder, open_device(device, precision))
    return Model(network, device, "fp32")
