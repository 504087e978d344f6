"""Networks that give back their input, so that a test chooses their answers."""

from pathlib import Path

import numpy as np

from tests.helpers import make_network
from tnet.formats.networks import write_network


def numbers(letters):
    return np.array(["abcd".find(each) for each in letters], int)


def logits(letters, width=3):
    return 8 * np.eye(width)[numbers(letters)]


def echo(entry="softmax", width=3, classes="abc"):
    """A network whose logits are its input."""
    network = make_network(width, [entry])
    network.classes = list(classes) or None
    write_network(network, Path("net.h5"))
