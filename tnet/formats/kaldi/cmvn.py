"""Kaldi's global CMVN statistics, as the network that normalises with them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.formats.kaldi.primitives import Reader, read_file

VARIANCE_FLOOR = 1e-10  # that of cmvn-to-nnet


def read_moments(reader: Reader) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Read statistics, and give each column's mean and variance."""
    sums = reader.matrix(np.float64)
    if len(sums) != 2 or sums.shape[1] < 2 or not (np.abs(sums) < 1e38).all() or sums[0, -1] < 1:
        raise TnetError(
            f"{reader.name}: this is not a network but a Kaldi matrix ({len(sums)} x {sums.shape[1]}), and "
            "it holds no CMVN statistics; give the output of compute-cmvn-stats, or use transf-to-nnet"
        )
    mean, square = sums[:, :-1] / sums[0, -1]
    return mean, square - mean**2


def read(path: Path) -> Network:
    mean, variance = read_file(path, read_moments)
    layer = Normalize().connect(len(mean))
    layer.parameters["shift"].value[:] = -mean
    layer.parameters["scale"].value[:] = np.maximum(variance, VARIANCE_FLOOR) ** -0.5
    return Network([layer])
