"""Kaldi's global CMVN statistics, as the network that normalises with them."""

from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.formats.kaldi.primitives import read_file

_VARIANCE_FLOOR = 1e-10  # that of cmvn-to-nnet


def read(path: Path) -> Network:
    sums = read_file(path, lambda reader: reader.matrix(np.float64))
    if len(sums) != 2 or sums.shape[1] < 2 or not (np.abs(sums) < 1e38).all() or sums[0, -1] < 1:
        raise TnetError(
            f"{path}: this is not a network but a Kaldi matrix ({len(sums)} x {sums.shape[1]}), and it holds "
            "no CMVN statistics; give a network, or the output of compute-cmvn-stats"
        )
    mean, square = sums[:, :-1] / sums[0, -1]
    layer = Normalize().connect(len(mean))
    layer.parameters["shift"].value[:] = -mean
    layer.parameters["scale"].value[:] = np.maximum(square - mean**2, _VARIANCE_FLOOR) ** -0.5
    return Network([layer])
