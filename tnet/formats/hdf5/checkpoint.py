"""A checkpoint: an HDF5 network, which opens as any other, with a group `training` beside its layers.

The group has its own `version`. Its `contents` is JSON stored as bytes, in which `state` has the recipe,
the checksums of its files, the schedule and the position, and `arrays` names the datasets `0`, `1` and so
on, such as the momentum.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.kinds import FileKind
from tnet.base.replacing import overwriting
from tnet.components.network import Network
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5 import network as hdf5_network
from tnet.speech.units import Units

_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    parameters: list[NDArray[np.float32]]
    state: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    units: Units | None

    def under(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Give the arrays whose names start with `prefix`, under the rest of their names."""
        return {
            name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)
        }


def write(
    path: Path, network: Network, state: dict[str, Any], arrays: Iterable[tuple[str, NDArray[Any]]]
) -> None:
    with overwriting(), hdf5.creating(path, FileKind.CHECKPOINT) as file:
        hdf5_network.fill(file, network, path)
        group, names = file.create_group("training"), list[str]()
        group.attrs["version"] = _VERSION
        for name, values in arrays:
            group.create_dataset(str(len(names)), data=values, fletcher32=True)
            names.append(name)
        hdf5.store_text(group, "contents", json.dumps({"state": state, "arrays": names}))


def _contents(file: h5py.File) -> tuple[h5py.Group, dict[str, Any]]:
    group = hdf5.member(file, "training", h5py.Group)
    if group is None:
        raise TnetError("this is a network but no checkpoint; start a new run from it, with 'network: PATH'")
    if group.attrs["version"] > _VERSION:
        raise TnetError(
            f"a later tnet wrote this checkpoint (version {group.attrs['version']}); upgrade tnet"
        )
    return group, json.loads(hdf5.member(group, "contents")[()].tobytes())


def read_state(path: Path) -> dict[str, Any]:
    """Read a checkpoint's state without its arrays."""
    with hdf5.reading(path) as file:
        return dict(_contents(file)[1]["state"])


def read(path: Path) -> Checkpoint:
    network = hdf5_network.read(path)
    parameters = [parameter.value for parameter in network.parameters()]
    with hdf5.reading(path) as file:
        group, contents = _contents(file)
        arrays = {name: hdf5.member(group, str(index))[()] for index, name in enumerate(contents["arrays"])}
        return Checkpoint(parameters, contents["state"], arrays, network.units)
